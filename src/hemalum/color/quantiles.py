"""Quantile normalization of each RGB channel, worked out on histograms."""

from typing import Literal, TypeAlias

import numpy as np

from hemalum.color.lookup import ColorCounts
from hemalum.core.arrays import RGB, Array
from hemalum.core.compiled import kernel

Ranking: TypeAlias = Literal["none", "all-pixels", "color-map", "common-colors"]

COMMON_SHARE = 4e-4  # a color with this share of the pixels counts in full
FULL_WEIGHT = 1000


def rank_weights(counts: Array, ranking: Ranking) -> Array:
    """How many times each distinct color is ranked.

    `all-pixels` ranks every pixel and `color-map` each color once, as published. The color map
    widens with every stray pixel, so with image size and noise. `common-colors` does not: a rare
    color counts by its share of the image.
    """
    if ranking == "color-map":
        return np.ones_like(counts)
    if ranking == "common-colors":
        share = counts / max(counts.sum(), 1)
        return np.rint(FULL_WEIGHT * np.minimum(share / COMMON_SHARE, 1)).astype(np.int64)
    return counts


def channel_histograms(counted: ColorCounts, ranking: Ranking) -> Array:
    """The ranked values of each channel, as 3 x 256 whole counts."""
    weights = rank_weights(counted.counts, ranking)
    histograms = [np.bincount(channel, weights, 256) for channel in counted.colors.T]
    return np.array(histograms).astype(np.int64)


def match_quantiles(source: Array, reference: Array) -> Array:
    """The level that each level of `source` takes in `reference`; all three are 3 x 256.

    A value of rank `r` among `N` takes the reference's value of rank `floor(r / N * M + 1/2)` among
    `M`. Equal values share their mid-rank, and the rank is clamped to the reference.
    """
    # One compiled form serves every caller.
    return _matched(np.array(source, np.float64), np.array(reference, np.float64))


def map_channels(colors: RGB, levels: Array) -> Array:
    """Replace each channel of N x 3 colors by its entry in a 3 x 256 table."""
    return np.stack([levels[c].take(colors[:, c]) for c in range(3)], axis=1)


@kernel
def _matched(source: Array, reference: Array) -> Array:
    levels = np.empty((3, 256), np.uint8)
    for channel in range(3):
        ours, theirs = source[channel], reference[channel]
        size, reference_size = ours.sum(), theirs.sum()
        below, match, reached = 0.0, 0, theirs[0]
        for level in range(256):
            mid_rank = below + (ours[level] + 1) / 2
            rank = min(max(np.floor(mid_rank / size * reference_size + 0.5), 1), reference_size)
            while reached < rank and match < 255:
                match += 1
                reached += theirs[match]
            levels[channel, level] = match
            below += ours[level]
    return levels

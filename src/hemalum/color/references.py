"""Batch-invariant color segmentation as published, on distinct colors instead of pixels.

Kothari, Phan, Moffitt, Stokes, Hassberger, Chaudry, Young and Wang, "Automatic batch-invariant
color segmentation of histological cancer images", ISBI 2011, doi:10.1109/ISBI.2011.5872492.

Nothing here guards against blank glass, a missing class or ink; `segmentation` does.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hemalum.color.discriminant import best_class, fit_discriminant
from hemalum.color.lookup import ColorCounts, ColorTable, as_pixels, count_colors
from hemalum.color.quantiles import Ranking, channel_histograms, match_quantiles
from hemalum.core.arrays import RGB, Array
from hemalum.core.compiled import kernel

UNLABELLED = 255
SAME_LEVELS = np.tile(np.arange(256, dtype=np.uint8), (3, 1))


class Reference(NamedTuple):
    """All that is kept of a labelled image: its ranked values (3 x 256) and its LDA (K x 4)."""

    histograms: Array
    discriminant: Array


class LabelledColors(NamedTuple):
    """An image's ranked values (3 x 256), and its distinct pairs of color and class (from 0)."""

    histograms: Array
    colors: RGB
    labels: Array
    counts: Array


def count_labelled(rgb: RGB, labels: Array, ranking: Ranking, *, bits: int = 8) -> LabelledColors:
    """Count an image's colors by class. Labels run from 1; 0 and 255 are ranked but not learned."""
    numbers = [k for k in np.flatnonzero(np.bincount(labels.ravel())) if 0 < k < UNLABELLED]
    counted = [count_colors(rgb, labels == k, bits=bits) for k in numbers]
    return LabelledColors(
        channel_histograms(count_colors(rgb, bits=bits), ranking),
        np.concatenate([part.colors for part in counted]),
        np.repeat(np.array(numbers) - 1, [len(part.colors) for part in counted]),
        np.concatenate([part.counts for part in counted]),
    )


def make_reference(image: LabelledColors, classes: int) -> Reference:
    """Reduce a labelled image to a reference for `classes` classes."""
    discriminant = fit_discriminant(image.colors, image.labels, image.counts, classes)
    return Reference(image.histograms, discriminant)


def vote(
    colors: RGB, histograms: Array, references: Sequence[Reference], ranking: Ranking
) -> Array:
    """Labels L1, from 0: normalize to each reference, classify, and take the majority.

    `histograms` are the ranked values of the image that `colors` come from. A tied vote goes to
    the first class.
    """
    levels = [
        SAME_LEVELS if ranking == "none" else match_quantiles(histograms, reference.histograms)
        for reference in references
    ]
    discriminants = np.array([reference.discriminant for reference in references])
    return _majority(as_pixels(colors), np.array(levels), discriminants)


def refit(counted: ColorCounts, votes: Array, classes: int) -> Array:
    """The LDA of an image's original colors under L1. Its classes are L2."""
    return fit_discriminant(counted.colors, votes, counted.counts, classes)


def segment_as_published(
    rgb: RGB, references: Sequence[Reference], *, ranking: Ranking = "color-map"
) -> tuple[Array, Array]:
    """Segment an image by the literal method, with no guards.

    Parameters
    ----------
    rgb
        An 8-bit RGB image.
    references
        From `make_reference`, counted with the same `ranking`.
    ranking
        The quantile normalization: `color-map`, `all-pixels` or `none`.

    Returns
    -------
    The label images L1 (the vote) and L2 (the refit, and the method's result); uint8, from 1.
    """
    counted = count_colors(rgb)
    histograms = channel_histograms(counted, ranking)
    votes = vote(counted.colors, histograms, references, ranking)
    discriminant = refit(counted, votes, len(references[0].discriminant))
    first = ColorTable(lambda colors: vote(colors, histograms, references, ranking), channels=1)
    second = ColorTable(lambda colors: best_class(colors, discriminant), channels=1)
    return first(rgb) + 1, second(rgb) + 1


def reference_accuracies(
    references: Sequence[Reference], images: Sequence[LabelledColors], ranking: Ranking
) -> Array:
    """Pixel accuracy of each reference alone (rows) on each labelled image (columns)."""
    accuracies = np.empty((len(references), len(images)))
    for row, reference in enumerate(references):
        for column, image in enumerate(images):
            votes = vote(image.colors, image.histograms, [reference], ranking)
            accuracies[row, column] = image.counts[votes == image.labels].sum() / image.counts.sum()
    return accuracies


def select_references(
    references: Sequence[Reference],
    images: Sequence[LabelledColors],
    ranking: Ranking,
    *,
    keep: int = 10,
) -> list[Reference]:
    """Try each image's reference alone on all the other images; keep the best, best first."""
    accuracies = reference_accuracies(references, images, ranking)
    np.fill_diagonal(accuracies, 0)
    return [references[i] for i in np.argsort(-accuracies.sum(axis=1), kind="stable")[:keep]]


@kernel
def _majority(colors: RGB, levels: Array, discriminants: Array) -> Array:
    labels = np.empty(len(colors), np.uint8)
    votes = np.empty(discriminants.shape[1], np.int64)
    for i in range(len(colors)):
        votes[:] = 0
        for j in range(len(levels)):
            best, best_score = 0, -np.inf
            for k in range(len(votes)):
                score = discriminants[j, k, 3]
                for c in range(3):
                    score += discriminants[j, k, c] * levels[j, c, colors[i, c]]
                if score > best_score:
                    best, best_score = k, score
            votes[best] += 1
        labels[i] = votes.argmax()
    return labels

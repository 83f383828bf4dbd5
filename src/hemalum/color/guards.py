"""What keeps a trained color segmentation, of any stain, from inventing a class.

Quantile normalization gives every image the same spread of colors, so the vote finds every class
in any image, even in blank glass. These guards check its labels against the densities of the
training images. They are ours, not the published method's. The H&E model has the `referee` instead.
"""

import itertools

import numpy as np

from hemalum.color.discriminant import class_means
from hemalum.core.arrays import Array, Mask
from hemalum.core.compiled import kernel

HUE_SHOWS = 0.6  # density summed over the channels; the hue of anything paler is mostly noise
SAME_CLASS = 0.25  # of their contrast in the training images
FAINT = 0.1  # density; two colors that are both this pale hardly differ


@kernel
def is_foreign(densities: Array, hues: Array) -> Mask:
    """Which of N x 3 densities have a hue far from any in the training images.

    `hues` is 2 x 3: the least and the most of a stain's density that each channel may hold.
    """
    foreign = np.zeros(len(densities), np.bool_)
    for i in range(len(densities)):
        total = densities[i, 0] + densities[i, 1] + densities[i, 2]
        if total > HUE_SHOWS:
            for c in range(3):
                if not hues[0, c] <= densities[i, c] / total <= hues[1, c]:
                    foreign[i] = True
    return foreign


def merge_alike(densities: Array, labels: Array, counts: Array, typical: Array) -> Array:
    """For any stain: join classes whose colors hardly differ, which is one class cut in two.

    `typical` holds each class's density in the training images. The joined class is the one whose
    typical density is nearest.
    """
    totals, means = class_means(densities, labels, counts, len(typical))
    group = np.arange(len(typical))
    for a, b in itertools.combinations(np.flatnonzero(totals), 2):
        if _contrast(means[a], means[b]) < SAME_CLASS * _contrast(typical[a], typical[b]):
            group[group == group[b]] = group[a]
    joined = np.arange(len(typical), dtype=np.uint8)
    for members in (np.flatnonzero(group == g) for g in np.unique(group[totals > 0])):
        # An image of one color may have been given any class, so all of them compete for it.
        rivals = members if len(members) < np.count_nonzero(totals) else np.arange(len(typical))
        mean = np.average(means[members], axis=0, weights=totals[members])
        joined[members] = rivals[np.linalg.norm(typical[rivals] - mean, axis=1).argmin()]
    return joined[labels]


def _contrast(first: Array, second: Array) -> float:
    """How far apart two densities are for their size, which a paler batch hardly changes."""
    size = np.linalg.norm(first) + np.linalg.norm(second) + FAINT
    return float(np.linalg.norm(first - second) / size)

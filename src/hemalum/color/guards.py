"""What keeps the color segmentation from inventing a class.

Quantile normalization gives every image the same spread of colors, so the vote finds every class
in any image, even in blank glass. These guards check its labels against optical density, which
normalization throws away. They are ours, not the published method's.
"""

import itertools

import numpy as np

from hemalum.color.discriminant import class_means
from hemalum.core.arrays import Array, Mask
from hemalum.core.compiled import kernel

HE_CLASSES = ("nuclei", "eosinophilic", "lumen", "blood")
NUCLEI, EOSINOPHILIC, LUMEN, BLOOD = range(4)

# In optical density against the glass.
ALWAYS_LUMEN, NEVER_LUMEN = 0.05, 0.25
LUMEN_PALENESS = 0.8  # between the two, lumen is at most this share of the eosin class's density
HUE_SHOWS = 0.6  # summed over the channels; the hue of anything paler is mostly noise
EOSIN_RED = (0.35, 0.45)  # range of the red that thicker eosin adds, for each unit of green
NUCLEUS_CONTRAST = (0.03, 0.1)  # least extra red: fixed, and times the eosin class's red
DEEP_PURPLE = (0.15, 1.5)  # least red where hue tells nothing: fixed, and times the eosin class's
BLOOD_CONTRAST = (0.11, 1.4)  # least green minus red: fixed, and times the eosin class's
SCARLET = (0.45, 0.35)  # green, and blue, minus red at which a color can only be blood
INDIGO = (0.5, 0.85)  # red, and red over green, at which a purple can only be a nucleus
GRAY = (0.4, 0.8)  # red, and both red and blue over green, at which a color is dirt

SAME_CLASS = 0.25  # of their contrast in the training images


@kernel
def is_foreign(densities: Array, hues: Array, he_only: bool) -> Mask:
    """Which of N x 3 densities are ink or dirt.

    `hues` is 2 x 3: the least and the most of a stain's density that each channel may hold.
    """
    foreign = np.zeros(len(densities), np.bool_)
    for i in range(len(densities)):
        red, green, blue = densities[i, 0], densities[i, 1], densities[i, 2]
        # H&E is never both dark and gray; black ink, dust and green ink over eosin are.
        foreign[i] = he_only and red > GRAY[0] and min(red, blue) > GRAY[1] * green
        total = red + green + blue
        if total > HUE_SHOWS:
            for c in range(3):
                if not hues[0, c] <= densities[i, c] / total <= hues[1, c]:
                    foreign[i] = True
    return foreign


def eosin_density(densities: Array, labels: Array, counts: Array) -> Array:
    """The mean density of an image's eosinophilic class, which the H&E bounds are relative to."""
    pink = (labels == EOSINOPHILIC) & (densities[:, 1] >= ALWAYS_LUMEN)
    return class_means(densities, pink.view(np.uint8), counts, 2)[1][1]


@kernel
def bound_he(densities: Array, labels: Array, eosin: Array) -> Array:
    """Correct the H&E labels (from 0) of N colors whose densities rule them out."""
    lumen_limit = min(LUMEN_PALENESS * eosin.max(), NEVER_LUMEN)
    eosin_hue = max(eosin[0] / max(eosin[1], ALWAYS_LUMEN), EOSIN_RED[0])
    eosin_red = min(eosin_hue, EOSIN_RED[1])
    deep_red = max(DEEP_PURPLE[0], DEEP_PURPLE[1] * eosin[0] + NUCLEUS_CONTRAST[0])
    nucleus_red = eosin[0] + NUCLEUS_CONTRAST[0] + NUCLEUS_CONTRAST[1] * eosin[0]
    blood_chroma = BLOOD_CONTRAST[0] + BLOOD_CONTRAST[1] * (eosin[1] - eosin[0])
    bounded = np.empty_like(labels)
    for i, label in enumerate(labels):
        red, green, blue = densities[i, 0], densities[i, 1], densities[i, 2]
        darkest = max(red, green, blue)
        # Hematoxylin takes red light and passes blue. Thick eosin, gray and brown do not do both.
        purple = red - eosin_red * max(green - eosin[1], 0) >= nucleus_red and blue < green
        # Where the cytoplasm is itself purple, nuclei are that purple or a bluer one, and deeper.
        purple |= red > deep_red and red > eosin_hue * green and blue < green
        indigo = red > INDIGO[0] and red > INDIGO[1] * green and blue < green
        scarlet = green - red > SCARLET[0] and blue - red > SCARLET[1] and red < eosin_red * green
        redder = green - red >= blood_chroma and blue - red > eosin[2] - eosin[0]
        if darkest < ALWAYS_LUMEN or (label == LUMEN and darkest <= lumen_limit):
            bounded[i] = LUMEN
        elif indigo or (label == NUCLEI and purple):
            bounded[i] = NUCLEI
        elif scarlet or (redder and label in (NUCLEI, BLOOD)):
            bounded[i] = BLOOD
        else:
            bounded[i] = EOSINOPHILIC
    return bounded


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
    size = np.linalg.norm(first) + np.linalg.norm(second) + 2 * ALWAYS_LUMEN
    return float(np.linalg.norm(first - second) / size)

"""Learn a color segmentation for any stain from a few labelled images."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeVar

import cv2
import numpy as np

from hemalum.color.discriminant import class_means
from hemalum.color.guards import HUE_SHOWS
from hemalum.color.quantiles import map_channels, match_quantiles
from hemalum.color.references import (
    UNLABELLED,
    LabelledColors,
    count_labelled,
    make_reference,
    select_references,
)
from hemalum.color.segmentation import BITS, RANKING, ComponentModel
from hemalum.core.arrays import RGB, Array, Color
from hemalum.core.errors import HemalumError
from hemalum.stains.density import WHITE, optical_density

T = TypeVar("T")

MAX_CANDIDATES = 64  # selection tries every pair
MAX_LENDERS = 8
PRIOR = 0.33  # a class's prior is its labelled area to this power
HUE_MARGIN = 0.15  # room for another batch's stain, as a share of the summed density


class Example(NamedTuple):
    """An image, its labels (1 to K; 0 or 255 where there is none), and its glass color."""

    rgb: RGB
    labels: Array
    glass: Color = WHITE


def train_components(
    examples: Iterable[Example], classes: Sequence[str], *, references: int = 10
) -> ComponentModel:
    """Learn tissue components from full masks or sparse scribbles.

    Each image is tried as the only reference for the others, and the best are kept (Kothari et
    al. 2011). An image need not hold every class: it borrows those it lacks from the others.

    Parameters
    ----------
    examples
        Labelled images, read one at a time.
    classes
        The names of labels 1 to K.
    references
        The most references to keep.
    """
    if not 2 <= len(classes) < UNLABELLED:
        raise HemalumError(f"2 to {UNLABELLED - 1} classes are needed, not {len(classes)}")
    images, densities = [], []
    for example in examples:
        if (image := _counted(example, len(classes))) is not None:
            images.append(image)
            densities.append(optical_density(image.colors, example.glass))
    lenders = [[image for image in images if k in image.labels] for k in range(len(classes))]
    for name, having in zip(classes, lenders, strict=True):
        if not having:
            raise HemalumError(f"the class {name!r} has no labelled pixels")
    tried = _spread(images, MAX_CANDIDATES)
    candidates = [make_reference(_completed(image, lenders), len(classes)) for image in tried]
    kept = select_references(candidates, tried, RANKING, keep=references)
    density = np.concatenate(densities)
    labels = np.concatenate([image.labels for image in images])
    counts = np.concatenate([image.counts for image in images])
    return ComponentModel(
        tuple(classes),
        np.array([reference.histograms for reference in kept]),
        np.array([reference.discriminant for reference in kept]),
        class_means(density, labels, counts, len(classes))[1],
        _hue_bounds(density),
    )


def _counted(example: Example, classes: int) -> LabelledColors | None:
    rgb, labels, _ = example
    if labels.shape != rgb.shape[:2]:
        raise HemalumError(f"labels of {labels.shape} do not fit an image of {rgb.shape[:2]}")
    labelled = (labels != 0) & (labels != UNLABELLED)
    if not labelled.any():
        return None
    if not 1 <= labels[labelled].min() <= labels[labelled].max() <= classes:
        raise HemalumError(f"labels must be 1 to {classes}, or {UNLABELLED} where there is none")
    # Slides are fitted on averages of 2 x 2 pixels.
    image = count_labelled(cv2.blur(rgb, (2, 2)), labels, RANKING, bits=BITS)
    # Classes are not as common in the next image as in this one, or as in its scribbles.
    weights = image.counts * np.bincount(image.labels, image.counts)[image.labels] ** (PRIOR - 1)
    return image._replace(counts=weights / weights.sum())


def _completed(image: LabelledColors, lenders: list[list[LabelledColors]]) -> LabelledColors:
    """Add each class that an image lacks: other images' examples, normalized to this one."""
    parts = [(image.colors, image.labels, image.counts)]
    for k in np.setdiff1d(range(len(lenders)), image.labels):
        chosen = _spread(lenders[k], MAX_LENDERS)
        for lender in chosen:
            lent = lender.labels == k
            levels = match_quantiles(lender.histograms, image.histograms)
            colors = map_channels(lender.colors[lent], levels)
            parts.append((colors, lender.labels[lent], lender.counts[lent] / len(chosen)))
    return LabelledColors(image.histograms, *map(np.concatenate, zip(*parts, strict=True)))


def _hue_bounds(densities: Array) -> Array:
    total = densities.sum(axis=1, keepdims=True)
    stained = total[:, 0] > HUE_SHOWS / 2
    if not stained.any():
        return np.array([[0.0] * 3, [1.0] * 3])
    shares = (densities[stained] / total[stained]).astype(np.float64)
    return np.array([shares.min(axis=0) - HUE_MARGIN, shares.max(axis=0) + HUE_MARGIN])


def _spread(items: list[T], count: int) -> list[T]:
    return [items[i] for i in np.unique(np.linspace(0, len(items) - 1, count).astype(int))]

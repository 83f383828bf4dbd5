"""Agreement between two labelings, pixel by pixel. A figure that does not exist is NaN."""

import math
from typing import SupportsFloat

import numpy as np

from hemalum.core.arrays import Array


def ratio(part: SupportsFloat, whole: SupportsFloat) -> float:
    """`part / whole`, or NaN where there is no whole."""
    return float(part) / float(whole) if whole else math.nan


def dice(truth: Array, found: Array) -> float:
    """Dice coefficient of the non-zero pixels of two images; NaN if both are empty."""
    require_same_shape(truth, found)
    shared = np.count_nonzero((truth != 0) & (found != 0))
    return ratio(2 * shared, np.count_nonzero(truth) + np.count_nonzero(found))


def confusion(truth: Array, found: Array, classes: int) -> Array:
    """Count each pair of true (row) and found (column) class.

    Parameters
    ----------
    truth, found
        Class numbers from 0. A pixel whose truth is `classes` or more, such as 255, is unlabeled
        and left out.
    classes
        The number of classes.

    Returns
    -------
    Counts of shape `(classes, classes + 1)`. The last column holds labeled pixels that were
    given no class, so leaving a pixel out never raises a score.
    """
    require_same_shape(truth, found)
    labeled = truth < classes
    pairs = truth[labeled].astype(np.int64) * (classes + 1)
    pairs += np.minimum(found[labeled].astype(np.int64), classes)
    return np.bincount(pairs, minlength=classes * (classes + 1)).reshape(classes, classes + 1)


def accuracy(counts: Array) -> float:
    """Share of the labeled pixels that got their class, from a `confusion` matrix."""
    return ratio(np.trace(counts), counts.sum())


def class_dice(counts: Array) -> Array:
    """Dice of each class from a `confusion` matrix; NaN for a class neither true nor found."""
    sizes = counts.sum(axis=1) + counts.sum(axis=0)[: len(counts)]
    return np.array(
        [ratio(2 * hit, size) for hit, size in zip(counts.diagonal(), sizes, strict=True)]
    )


def require_same_shape(truth: Array, found: Array) -> None:
    if truth.shape != found.shape:
        raise ValueError(f"the truth has shape {truth.shape}, but the result has {found.shape}")

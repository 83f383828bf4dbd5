"""Agreement between two sets of outlines, given as label images."""

from typing import NamedTuple

import numpy as np

from hemalum.arrays import Array
from hemalum.metrics.pixels import dice, ratio, require_same_shape


class ObjectScores(NamedTuple):
    """Scores from 0 to 1, NaN where neither image has an object, and the counts behind them."""

    dice: float
    f1: float
    pq: float
    aji: float
    true: int
    found: int
    matched: int


class Overlaps(NamedTuple):
    """Each pair of objects that share a pixel, as indices into the two arrays of areas."""

    true: Array
    found: Array
    shared: Array
    true_areas: Array
    found_areas: Array


def object_scores(truth: Array, found: Array) -> ObjectScores:
    """Dice, F1, panoptic quality and aggregated Jaccard index of two label images.

    Each non-zero number is one object; the numbers need not be consecutive. F1 matches objects at
    an intersection over union (IoU) above 0.5, and PQ is F1 times the matches' mean IoU (Kirillov
    et al. 2019). AJI (Kumar et al. 2017) pairs each true object with the found one of highest IoU,
    which may be used twice. Memory grows with the pixels, not with the pairs of objects.
    """
    return score_overlaps(overlaps(truth, found), dice(truth, found))


def overlaps(truth: Array, found: Array) -> Overlaps:
    """The areas of all objects in two label images, and of their intersections."""
    require_same_shape(truth, found)
    true_ids, true_areas = np.unique(truth[truth != 0], return_counts=True)
    found_ids, found_areas = np.unique(found[found != 0], return_counts=True)
    both = (truth != 0) & (found != 0)
    columns = max(len(found_ids), 1)
    keys = np.searchsorted(true_ids, truth[both]) * columns
    keys, shared = np.unique(keys + np.searchsorted(found_ids, found[both]), return_counts=True)
    return Overlaps(keys // columns, keys % columns, shared, true_areas, found_areas)


def score_overlaps(pairs: Overlaps, pixel_dice: float) -> ObjectScores:
    """The scores of `object_scores` from overlaps that were counted elsewhere."""
    unions = pairs.true_areas[pairs.true] + pairs.found_areas[pairs.found] - pairs.shared
    iou = pairs.shared / unions
    matches = iou[iou > 0.5]  # above a half, an object can match only one other
    objects = len(pairs.true_areas) + len(pairs.found_areas)

    order = np.lexsort((-iou, pairs.true))
    best = order[np.unique(pairs.true[order], return_index=True)[1]]
    unpaired = np.delete(pairs.true_areas, pairs.true[best]).sum()
    unpaired += np.delete(pairs.found_areas, pairs.found[best]).sum()
    return ObjectScores(
        dice=pixel_dice,
        f1=ratio(2 * len(matches), objects),
        pq=ratio(2 * matches.sum(), objects),
        aji=ratio(pairs.shared[best].sum(), unions[best].sum() + unpaired),
        true=len(pairs.true_areas),
        found=len(pairs.found_areas),
        matched=len(matches),
    )

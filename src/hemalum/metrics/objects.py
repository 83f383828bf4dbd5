"""Agreement between two sets of outlines, given as label images."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hemalum.core.arrays import Array
from hemalum.metrics.pixels import ratio, require_same_shape


class ObjectScores(NamedTuple):
    """Scores from 0 to 1, NaN where neither image has an object, and the counts behind them."""

    dice: float
    f1: float
    pq: float
    aji: float
    true: int
    found: int
    matched: int


def object_scores(truth: Array, found: Array) -> ObjectScores:
    """Dice, F1, panoptic quality and aggregated Jaccard index of two label images.

    Each non-zero number is one object; the numbers need not be consecutive. F1 matches objects at
    an intersection over union (IoU) above 0.5, and PQ is F1 times the matches' mean IoU (Kirillov
    et al. 2019). AJI (Kumar et al. 2017) pairs each true object with the found one of highest IoU,
    which may be used twice. Memory grows with the pixels, not with the pairs of objects.
    """
    return score_overlaps([count_overlaps(truth, found)])


def count_overlaps(truth: Array, found: Array) -> Array:
    """A row for each pair of numbers that share pixels: the true one, the found one, the count."""
    require_same_shape(truth, found)
    marked = (truth != 0) | (found != 0)
    true_ids, true = np.unique(truth[marked].astype(np.int64), return_inverse=True)
    found_ids, got = np.unique(found[marked].astype(np.int64), return_inverse=True)
    keys, counts = np.unique(true * len(found_ids) + got, return_counts=True)
    true, got = np.divmod(keys, max(len(found_ids), 1))
    return np.column_stack([true_ids[true], found_ids[got], counts])


def score_overlaps(tiles: Sequence[Array]) -> ObjectScores:
    """`object_scores` of a large image, from the `count_overlaps` of its tiles."""
    rows = np.concatenate([np.zeros((1, 3), np.int64), *tiles])  # so that index 0 is background
    pairs, pair = np.unique(rows[:, :2], axis=0, return_inverse=True)
    shared = np.bincount(pair.ravel(), rows[:, 2])
    true, found = (np.unique(side, return_inverse=True)[1] for side in pairs.T)
    true_areas, found_areas = (np.bincount(side, shared)[1:] for side in (true, found))
    both = (true > 0) & (found > 0)
    true, found, shared = true[both] - 1, found[both] - 1, shared[both]
    unions = true_areas[true] + found_areas[found] - shared
    iou = shared / unions
    matches = iou[iou > 0.5]  # above a half, an object can match only one other
    objects = len(true_areas) + len(found_areas)

    order = np.lexsort((-iou, true))
    best = order[np.unique(true[order], return_index=True)[1]]
    unpaired = np.delete(true_areas, true[best]).sum() + np.delete(found_areas, found[best]).sum()
    return ObjectScores(
        dice=ratio(2 * shared.sum(), true_areas.sum() + found_areas.sum()),
        f1=ratio(2 * len(matches), objects),
        pq=ratio(2 * matches.sum(), objects),
        aji=ratio(shared[best].sum(), unions[best].sum() + unpaired),
        true=len(true_areas),
        found=len(found_areas),
        matched=len(matches),
    )

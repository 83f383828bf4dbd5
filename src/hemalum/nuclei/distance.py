"""The grey-weighted distance transform (GWDT)."""

import math

import cv2
import numpy as np

from hemalum.core.arrays import Array, Mask
from hemalum.core.compiled import kernel

# A weight of zero would make flats with no slope for the flood to follow.
LEAST_WEIGHT = 0.01
_STRAIGHT, _DIAGONAL = np.float32(0.5), np.float32(0.5 * 2**0.5)


def grey_weighted_distance(mask: Mask, weight: Array, *, reach: float = math.inf) -> Array:
    """The cost of the cheapest path from each pixel of `mask` to the background.

    A step from `u` to one of its eight neighbors `v` costs `(weight[u] + weight[v]) / 2` times its
    length in pixels, so a weight of one gives the plain (chamfer) distance. A path may also end at
    any pixel for `reach` times its weight: deep in a sheet of nuclei, where the background is far
    away, the lines between them then still lie low.

    Returns
    -------
    float32, above zero exactly on the mask, with a frame of one background pixel all around.
    """
    framed = np.pad(mask, 1)
    cost = cv2.copyMakeBorder(np.asarray(weight, np.float32), 1, 1, 1, 1, cv2.BORDER_REPLICATE)
    np.maximum(cost, LEAST_WEIGHT, out=cost)
    if reach <= _STRAIGHT:  # No step is cheaper than ending at once.
        return cv2.multiply(cost, framed.view(np.uint8), cost, reach, cv2.CV_32F)
    distance = np.zeros(framed.shape, np.float32)
    _propagate(
        distance.ravel(), cost.ravel(), np.flatnonzero(framed), framed.shape[1], float(reach)
    )
    return distance


@kernel
def _propagate(distance: Array, weight: Array, pixels: Array, width: int, reach: float) -> None:
    """Two raster scans settle most pixels; a queue then follows the paths that turn back."""
    for p in pixels:
        distance[p] = min(reach * weight[p], _cheapest(distance, weight, p, -1, -width))
    queue = np.empty(len(pixels) + 1, np.int32)
    waiting = np.zeros(len(distance), np.bool_)
    head = tail = 0
    for p in pixels[::-1]:
        distance[p] = min(distance[p], _cheapest(distance, weight, p, 1, width))
    for p in pixels:
        best = _cheapest(distance, weight, p, -1, -width)
        if best < distance[p]:
            distance[p], waiting[p], queue[tail] = best, True, p
            tail += 1
    steps = (-1, 1, -width, width, -width - 1, -width + 1, width - 1, width + 1)
    while head != tail:
        p = queue[head]
        head = head + 1 if head < len(pixels) else 0
        waiting[p] = False
        for k in range(8):
            q = p + steps[k]
            cost = distance[p] + (weight[p] + weight[q]) * (_STRAIGHT if k < 4 else _DIAGONAL)
            if cost < distance[q]:
                distance[q] = cost
                if not waiting[q]:
                    waiting[q], queue[tail] = True, q
                    tail = tail + 1 if tail < len(pixels) else 0


@kernel
def _cheapest(distance: Array, weight: Array, p: int, across: int, down: int) -> float:
    """The best way to `p` from the four neighbors that a scan has passed."""
    # Unsigned indices spare the test for negative ones.
    beside, behind = np.uint64(p + across), np.uint64(p + down)
    left, right = np.uint64(p + down - 1), np.uint64(p + down + 1)
    own = weight[np.uint64(p)]
    best = min(
        distance[left] + (own + weight[left]) * _DIAGONAL,
        distance[right] + (own + weight[right]) * _DIAGONAL,
    )
    best = min(best, distance[behind] + (own + weight[behind]) * _STRAIGHT)
    return min(best, distance[beside] + (own + weight[beside]) * _STRAIGHT)

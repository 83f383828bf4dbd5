"""Area averaging at any ratio, in whole numbers, so that a pixel is the same in every box."""

import math
from typing import NamedTuple

import numpy as np

from hemalum.core.arrays import RGB, Array
from hemalum.core.compiled import kernel

# Each axis's weights sum to this. 255 * _ONE**2 fits in 32 bits.
_ONE = 1 << 12


class Taps(NamedTuple):
    """For each output pixel of one axis, its first source pixel and the weights from there on."""

    first: Array  # counted from `start`
    weights: Array
    start: int
    length: int  # of the run of source pixels that is needed


def axis_taps(start: int, count: int, ratio: float, size: int) -> Taps:
    """Weights for `count` output pixels from `start`, each `ratio` of `size` source pixels wide.

    When enlarging, the window stays one source pixel wide, which is linear interpolation. A window
    that hangs over the source's edge averages the part inside.
    """
    window = max(ratio, 1.0)
    low = (np.arange(start, start + count) + 0.5) * ratio - window / 2
    high = np.clip(low + window, 1, size)
    low = np.clip(low, 0, size - 1)
    taps = min(size, math.ceil(window) + (ratio != round(ratio)))
    first = np.minimum(low.astype(np.int64), size - taps)
    edges = first[:, None] + np.arange(taps + 1)
    covered = np.clip((edges - low[:, None]) / (high - low)[:, None], 0, 1)
    weights = np.diff(np.rint(covered * _ONE)).astype(np.uint32)
    origin = int(first[0])
    return Taps((first - origin).astype(np.uint32), weights, origin, int(first[-1]) + taps - origin)


def resample(source: RGB, across: Taps, down: Taps) -> RGB:
    """Apply both axes' weights to the source pixels that they need."""
    out = np.empty((len(down.first), len(across.first), 3), np.uint8)
    rows = source.reshape(len(source), -1)
    _weigh(rows, across.first, across.weights, down.first, down.weights, out.reshape(len(out), -1))
    return out


@kernel
def _weigh(source: Array, left: Array, across: Array, top: Array, down: Array, out: Array) -> None:
    line = np.empty(source.shape[1], np.uint32)
    half = np.uint64(_ONE * _ONE // 2)
    for y in range(out.shape[0]):
        # Rows first: this pass touches every source pixel, and it vectorizes.
        line[:] = 0
        for tap in range(down.shape[1]):
            row, weight = source[top[y] + tap], down[y, tap]
            for i in range(len(line)):
                line[i] += weight * np.uint32(row[i])
        target = out[y]
        for x in range(len(left)):
            red = green = blue = half
            # Unsigned indices spare the test for negative ones.
            at = np.uint64(3) * left[x]
            for tap in range(across.shape[1]):
                weight = across[x, tap]
                red += weight * line[at]
                green += weight * line[at + np.uint64(1)]
                blue += weight * line[at + np.uint64(2)]
                at += np.uint64(3)
            target[3 * x] = red >> np.uint64(24)
            target[3 * x + 1] = green >> np.uint64(24)
            target[3 * x + 2] = blue >> np.uint64(24)

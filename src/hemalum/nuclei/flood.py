"""One flood of a distance map: its basins, and the borders and passes between them.

The published method inverts the distance and floods its minima. Here the map stays upright, so a
basin gathers around a peak.
"""

from typing import NamedTuple

import numpy as np

from hemalum.core.arrays import Array
from hemalum.core.compiled import kernel


class Basins(NamedTuple):
    """The finest watershed. Basins count from 1, and row 0 of each table is the background.

    Attributes
    ----------
    labels
        The basin of each pixel, int32. A basin is connected through the sides of its pixels.
    pixels
        The flat indices of all pixels in basins.
    peak, area, bounds
        Each basin's greatest height, its pixels, and its first and last column and row as
        (left, top, right, bottom).
    borders
        M x 3: two basins that touch, and the length of their border in pixel sides.
    saddle
        The height of the highest pass on each border.
    """

    labels: Array
    pixels: Array
    peak: Array
    area: Array
    bounds: Array
    borders: Array
    saddle: Array

    def renumber(self, numbers: Array) -> Array:
        """Write `numbers[i]` over each basin `i` in `labels`, and return it without the frame."""
        _paint(self.labels.ravel(), self.pixels, numbers.astype(np.int32))
        return self.labels[1:-1, 1:-1]


def flood(height: Array) -> Basins:
    """Give each pixel above zero to the peak that it climbs to. `height` has a frame of zeros."""
    flat, width = height.ravel(), height.shape[1]
    pixels = np.flatnonzero(flat > 0)
    labels = np.zeros(height.shape, np.int32)
    peak = _climb(flat, pixels, width, labels.ravel())
    area, bounds, sides = _extents(labels.ravel(), pixels, width, len(peak))
    borders, saddle = _borders(flat, labels.ravel(), sides, width, len(peak))
    return Basins(labels, pixels, peak, area, bounds, borders, saddle)


@kernel
def _climb(height: Array, pixels: Array, width: int, labels: Array) -> Array:
    # At first a label is the pixel's highest neighbor. On a flat the later pixel is higher.
    # Unsigned indices spare the test for negative ones.
    peaks, count = np.empty(len(pixels) + 1, np.int32), 0
    for p in pixels:
        best, top = p - width, height[np.uint64(p - width)]
        best, top = _higher(best, top, p - 1, height[np.uint64(p - 1)])
        best, top = _higher(best, top, p, height[np.uint64(p)])
        best, top = _higher(best, top, p + 1, height[np.uint64(p + 1)])
        best, top = _higher(best, top, p + width, height[np.uint64(p + width)])
        labels[np.uint64(p)] = best
        labels[np.uint64(p)] = labels[np.uint64(best)] if best <= p else best
        peaks[count] = p
        count += best == p
    # Each scan follows, in one jump, the part of a path that runs against it.
    for p in pixels[::-1]:
        labels[np.uint64(p)] = labels[np.uint32(labels[np.uint64(p)])]
    peak = np.zeros(count + 1, np.float32)
    for n in range(count):
        labels[peaks[n]], peak[n + 1] = -n - 1, height[peaks[n]]
    for p in pixels:
        label = labels[np.uint64(p)]
        while label > 0:
            label = labels[np.uint32(label)]
        labels[np.uint64(p)] = label
    for p in pixels:
        labels[np.uint64(p)] *= -1
    return peak


@kernel
def _higher(p: int, level: float, q: int, other: float) -> tuple[int, float]:
    return p + (q - p) * (other >= level), max(level, other)


@kernel
def _paint(labels: Array, pixels: Array, numbers: Array) -> None:
    for p in pixels:
        labels[np.uint64(p)] = numbers[np.uint32(labels[np.uint64(p)])]


@kernel
def _extents(labels: Array, pixels: Array, width: int, count: int) -> tuple[Array, Array, Array]:
    """Areas, bounds, and the pixels with another basin to their right or below."""
    area = np.zeros(count, np.int32)
    bounds = np.zeros((count, 4), np.int32)
    sides = np.empty(len(pixels), np.int32)
    found = y = start = 0
    for n in range(len(pixels)):
        p = np.uint64(pixels[n])
        label = labels[p]
        right, below = labels[p + np.uint64(1)], labels[p + np.uint64(width)]
        sides[found] = p
        found += ((right != label) & (right != 0)) | ((below != label) & (below != 0))
        if right != label:  # the end of a run
            while pixels[n] >= (y + 1) * width:
                y += 1
            first, last = pixels[start] - y * width, pixels[n] - y * width
            if area[label] == 0:
                bounds[label, 0], bounds[label, 1] = first, y
            bounds[label, 0] = min(bounds[label, 0], first)
            bounds[label, 2], bounds[label, 3] = max(bounds[label, 2], last), y
            area[label] += n + 1 - start
            start = n + 1
    return area, bounds, sides[:found]


@kernel
def _borders(
    height: Array, labels: Array, sides: Array, width: int, count: int
) -> tuple[Array, Array]:
    # A planar graph has fewer than three edges for each node.
    borders = np.zeros((3 * count, 3), np.int32)
    saddle = np.zeros(3 * count, np.float32)
    newest, older = np.zeros(count, np.int32), np.zeros(3 * count, np.int32)
    found = 0
    for p in sides:
        for step, along in ((1, width), (width, 1)):
            q = p + step
            if labels[q] == 0 or labels[q] == labels[p]:
                continue
            level = min(height[p], height[q])
            for shift in (-along, along):  # a ridge may cross the border diagonally
                if labels[q + shift] == labels[q]:
                    level = max(level, min(height[p], height[q + shift]))
                if labels[p + shift] == labels[p]:
                    level = max(level, min(height[p + shift], height[q]))
            a, b = min(labels[p], labels[q]), max(labels[p], labels[q])
            row = newest[b]
            while row and borders[row, 0] != a:
                row = older[row]
            if row == 0:
                found += 1
                row = found
                borders[row, 0], borders[row, 1], older[row], newest[b] = a, b, newest[b], row
            borders[row, 2] += 1
            saddle[row] = max(saddle[row], level)
    return borders[1 : found + 1], saddle[1 : found + 1]

"""Sub-pixel outlines of labelled nuclei.

An outline crosses the link between each pixel of its nucleus and each neighbor outside: where the
probability passes the threshold, or short of halfway if the neighbor is another nucleus. Corners
are then left out wherever a straight edge still crosses every link near that point. Since no edge
passes a pixel center, outlines stay simple and apart, and hold exactly their own pixels.
"""

import math
from typing import NamedTuple

import numpy as np

from hemalum.arrays import Array
from hemalum.compiled import kernel

TOLERANCE = 0.3  # pixels that an edge may stray along a link
_CLEAR = 0.04  # pixels kept from a center or a neighbor, so that rounding cannot make them touch
_DX, _DY = (0, 1, 0, -1), (-1, 0, 1, 0)  # outward from a pixel's top, right, bottom and left


class Outlines(NamedTuple):
    """Polygons in raster order, as in `Nuclei`, and an image of what each holds, from 1."""

    vertices: Array
    offsets: Array
    labels: Array


def trace(labels: Array, probability: Array, threshold: float) -> Outlines:
    """Outline each connected piece of a label image, with any holes in it."""
    labels = np.ascontiguousarray(labels, np.int32)
    filled = np.zeros(labels.shape, np.int32)
    # Only a pixel that differs from those before and above it can start an outline.
    starts = labels != 0
    starts[:, 1:] &= labels[:, 1:] != labels[:, :-1]
    room = 2 * np.count_nonzero(starts)
    edge = labels != 0
    edge[1:] &= labels[1:] != labels[:-1]
    room += 2 * np.count_nonzero(edge)
    probability = np.ascontiguousarray(probability, np.float32)
    first = np.flatnonzero(starts & edge)
    return Outlines(*_trace(labels, probability, threshold, first, int(room), filled), filled)


@kernel
def _trace(
    labels: Array, probability: Array, threshold: float, starts: Array, room: int, filled: Array
) -> tuple[Array, Array]:
    vertices = np.empty((room, 2), np.float32)
    offsets = np.zeros(len(starts) + 1, np.int64)
    links, windows = np.empty((room, 3), np.int32), np.empty((room + 1, 6))
    count = 0
    for start in starts:
        y, x = divmod(start, labels.shape[1])
        if filled[y, x] == 0:
            ring = links[: _walk(labels, x, y, links)]
            count += 1
            _fill(ring, filled, count)
            _windows(ring, labels, probability, threshold, windows)
            corners = _simplify(windows[: len(ring) + 1], vertices[offsets[count - 1] :])
            offsets[count] = offsets[count - 1] + corners
    return vertices[: offsets[count]], offsets[: count + 1]


@kernel
def _walk(labels: Array, x0: int, y0: int, links: Array) -> int:
    """Go clockwise round the piece whose first pixel is given, listing x, y and outward side."""
    height, width = labels.shape
    label, x, y, side, count = labels[y0, x0], x0, y0, 0, 0
    while count == 0 or side != 0 or x != x0 or y != y0:
        links[count, 0], links[count, 1], links[count, 2] = x, y, side
        count += 1
        ahead = (side + 1) & 3
        u, v = x + _DX[ahead], y + _DY[ahead]
        if not (0 <= u < width and 0 <= v < height and labels[v, u] == label):
            side = ahead
            continue
        x, y, u, v = u, v, u + _DX[side], v + _DY[side]
        if 0 <= u < width and 0 <= v < height and labels[v, u] == label:
            x, y, side = u, v, (side + 3) & 3
    return count


@kernel
def _fill(ring: Array, filled: Array, number: int) -> None:
    for k in range(len(ring)):
        if ring[k, 2] == 1:
            filled[ring[k, 1], ring[k, 0]] = number
    for k in range(len(ring)):
        if ring[k, 2] == 3:
            x, y = ring[k, 0], ring[k, 1]
            while filled[y, x] != number:
                filled[y, x] = number
                x += 1


@kernel
def _windows(
    ring: Array, labels: Array, probability: Array, threshold: float, windows: Array
) -> None:
    """For each link, the point for a corner, then the innermost and outermost for an edge."""
    height, width = labels.shape
    for k in range(len(ring) + 1):
        link = k if k < len(ring) else 0
        x, y, dx, dy = ring[link, 0], ring[link, 1], _DX[ring[link, 2]], _DY[ring[link, 2]]
        corner, inner, outer = 0.5 - _CLEAR, _CLEAR, 0.5 - _CLEAR / 2
        if 0 <= x + dx < width and 0 <= y + dy < height and labels[y + dy, x + dx] == 0:
            inside, outside = probability[y, x], probability[y + dy, x + dx]
            if inside > threshold >= outside:
                level = (inside - threshold) / (inside - outside)
                # Edges cut inside a round shape, so corners stand a little outside it.
                corner = min(max(level + TOLERANCE / 3, 2 * _CLEAR), 1 - 2 * _CLEAR)
                inner, outer = max(level - TOLERANCE, _CLEAR), min(level + TOLERANCE, 1 - _CLEAR)
        for n, reach in enumerate((corner, inner, outer)):
            windows[k, 2 * n], windows[k, 2 * n + 1] = x + 0.5 + reach * dx, y + 0.5 + reach * dy


@kernel
def _simplify(windows: Array, vertices: Array) -> int:
    """From each corner, reach the farthest one that can be seen through all windows between."""
    count = start = 0
    while start < len(windows) - 1:
        x, y = windows[start, 0], windows[start, 1]
        vertices[count, 0], vertices[count, 1] = x, y
        count += 1
        start += 1
        # The cone of directions still open lies between the inner and the outer ray.
        ix, iy = windows[start, 2] - x, windows[start, 3] - y
        ox, oy = windows[start, 4] - x, windows[start, 5] - y
        for k in range(start + 1, len(windows)):
            dx, dy = windows[k, 0] - x, windows[k, 1] - y
            if ox * dy - oy * dx >= 0 and dx * iy - dy * ix >= 0:
                start = k
            dx, dy = windows[k, 2] - x, windows[k, 3] - y
            if dx * iy - dy * ix > 0:
                ix, iy = dx, dy
            dx, dy = windows[k, 4] - x, windows[k, 5] - y
            if ox * dy - oy * dx > 0:
                ox, oy = dx, dy
            if ox * iy - oy * ix <= 0:
                break
    return count


@kernel
def shapes(vertices: Array, offsets: Array) -> Array:
    """6 x N: each polygon's centroid x and y, area, perimeter, and major and minor axis."""
    table = np.zeros((6, len(offsets) - 1))
    for n in range(len(offsets) - 1):
        points = vertices[offsets[n] : offsets[n + 1]]
        x0, y0 = np.float64(points[0, 0]), np.float64(points[0, 1])
        area = length = x = y = xx = xy = yy = 0.0
        for k in range(len(points)):
            ax, ay = points[k - 1, 0] - x0, points[k - 1, 1] - y0
            bx, by = points[k, 0] - x0, points[k, 1] - y0
            part = (ax * by - bx * ay) / 2  # the triangle with the first corner
            area += part
            length += math.sqrt((bx - ax) ** 2 + (by - ay) ** 2)
            x, y = x + part * (ax + bx) / 3, y + part * (ay + by) / 3
            xx += part * (ax * ax + ax * bx + bx * bx) / 6
            yy += part * (ay * ay + ay * by + by * by) / 6
            xy += part * (2 * ax * ay + ax * by + bx * ay + 2 * bx * by) / 12
        x, y = x / area, y / area
        xx, xy, yy = xx / area - x * x, xy / area - x * y, yy / area - y * y
        middle, spread = (xx + yy) / 2, math.sqrt(((xx - yy) / 2) ** 2 + xy * xy)
        table[0, n], table[1, n], table[2, n], table[3, n] = x0 + x, y0 + y, area, length
        table[4, n], table[5, n] = 4 * math.sqrt(middle + spread), 4 * math.sqrt(middle - spread)
    return table

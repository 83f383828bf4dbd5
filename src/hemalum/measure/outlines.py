"""Sub-pixel outlines of labelled nuclei.

An outline crosses the link between each pixel of its nucleus and each neighbor outside: where the
probability passes the threshold, or short of halfway if the neighbor is another nucleus. Corners
are then left out wherever a straight edge still crosses every link near that point. Since no edge
passes a pixel center, outlines stay simple and apart, and hold exactly their own pixels.
"""

import math
from typing import NamedTuple

import numpy as np

from hemalum.core.arrays import Array
from hemalum.core.compiled import kernel

TOLERANCE = 0.3  # pixels that an edge may stray along a link
_CLEAR = 0.04  # pixels kept from a center or a neighbor, so that rounding cannot make them touch
_DX, _DY = np.array([[0, 1, 0, -1], [-1, 0, 1, 0]])  # out of a pixel's top, right, bottom, left
_LAST, _HELD = 16, 32  # beside a pixel's four bits for its sides: it ends a span; it is in one


class Outlines(NamedTuple):
    """Polygons in raster order, as in `CellTable`, and the pixels that they hold.

    A span is a row, a first column, and the column after its last. Polygon `i` holds
    `spans[span_offsets[i]:span_offsets[i + 1]]`.
    """

    vertices: Array
    offsets: Array
    spans: Array
    span_offsets: Array


def trace(labels: Array, probability: Array, threshold: float) -> Outlines:
    """Outline each connected piece of a label image, with any holes in it.

    Labels must lie where the probability is above the threshold.
    """
    # One byte says on which sides a pixel's label goes on, so the walk stays in the cache.
    inside = labels != 0
    left, top = np.zeros((2, *labels.shape), bool)
    np.equal(labels[:, 1:], labels[:, :-1], out=left[:, 1:])
    np.equal(labels[1:], labels[:-1], out=top[1:])
    sides = top.view(np.uint8) + 8 * left.view(np.uint8)
    sides[:, :-1] += 2 * left.view(np.uint8)[:, 1:]
    sides[:-1] += 4 * top.view(np.uint8)[1:]
    left, top = inside > left, inside > top
    links = 2 * int(np.count_nonzero(left) + np.count_nonzero(top))
    probability = np.ascontiguousarray(probability, np.float32)
    starts = np.flatnonzero(left & top)
    return Outlines(*_trace(sides.ravel(), probability, threshold, starts, links))


@kernel
def _trace(
    sides: Array, probability: Array, threshold: float, starts: Array, room: int
) -> tuple[Array, Array, Array, Array]:
    vertices, spans = np.empty((room, 2), np.float32), np.empty((room, 3), np.int32)
    offsets, span_offsets = np.zeros(len(starts) + 1, np.int64), np.zeros(len(starts) + 1, np.int64)
    links, windows = np.empty((room + 1, 3), np.int32), np.empty((room + 1, 6), np.float32)
    n, width = 0, probability.shape[1]
    for start in starts:
        if not sides[start] & _HELD:
            x, y = start % width, start // width
            length = _walk(sides, width, x, y, links)
            span_offsets[n + 1] = _fill(links, length, sides, width, spans, span_offsets[n])
            _windows(links, length, probability, threshold, windows)
            offsets[n + 1] = _simplify(windows, length, vertices, offsets[n])
            for k in range(offsets[n], offsets[n + 1]):
                vertices[k, 0] += x + 0.5
                vertices[k, 1] += y + 0.5
            n += 1
    return vertices[: offsets[n]], offsets[: n + 1], spans[: span_offsets[n]], span_offsets[: n + 1]


@kernel
def _walk(sides: Array, width: int, x: int, y: int, links: Array) -> int:
    """Go clockwise round the piece whose first pixel is given, and back to the first link.

    A link is a pixel's x and y, and its outward side. Returns their number.
    """
    start = p = y * width + x
    side = count = 0
    while True:
        at = np.uint64(count)
        links[at, 0], links[at, 1], links[at, 2] = x, y, side
        if (p == start) & (side == 0) & (count > 0):
            return count
        count += 1
        # Arithmetic in place of branches, which no processor could predict here.
        ahead = (side + 1) & 3
        go = -(int(np.int64(sides[np.uint64(p)])) >> ahead & 1)
        p += go & (_DY[ahead] * width + _DX[ahead])
        turn = -(int(np.int64(sides[np.uint64(p)])) >> side & 1)
        p += turn & (_DY[side] * width + _DX[side])
        x += (go & _DX[ahead]) + (turn & _DX[side])
        y += (go & _DY[ahead]) + (turn & _DY[side])
        side = (ahead + go + turn) & 3


@kernel
def _fill(links: Array, length: int, sides: Array, width: int, spans: Array, count: int) -> int:
    """Add a span from each link that faces left to the next that faces right."""
    first = count
    for k in range(length):
        sides[np.uint64(links[k, 1] * width + links[k, 0])] |= _LAST * (links[k, 2] == 1)
        spans[count, 0], spans[count, 1] = links[k, 1], links[k, 0]
        count += links[k, 2] == 3
    for k in range(first, count):
        row, x = spans[k, 0] * width, np.int64(spans[k, 1])
        while not sides[np.uint64(row + x)] & _LAST:
            sides[np.uint64(row + x)] |= _HELD
            x += 1
        sides[np.uint64(row + x)] |= _HELD
        spans[k, 2] = x + 1
    return count


@kernel
def _windows(
    links: Array, length: int, probability: Array, threshold: float, windows: Array
) -> None:
    """For each link, the point for a corner, then the innermost and outermost for an edge.

    Points are counted from the center of the first pixel, so they do not depend on the tile.
    """
    height, width = probability.shape
    for k in range(length + 1):
        x, y, dx, dy = links[k, 0], links[k, 1], _DX[links[k, 2] & 3], _DY[links[k, 2] & 3]
        corner, inner, outer = 0.5 - _CLEAR, _CLEAR, 0.5 - _CLEAR / 2
        u, v = np.uint64(x + dx), np.uint64(y + dy)
        if (u < width) & (v < height):
            inside, outside = probability[np.uint64(y), np.uint64(x)], probability[v, u]
            if inside > threshold >= outside:
                level = (inside - threshold) / (inside - outside)
                # Edges cut inside a round shape, so corners stand a little outside it.
                corner = min(level + TOLERANCE / 2, 1 - 2 * _CLEAR)
                inner, outer = max(level - TOLERANCE, _CLEAR), min(level + TOLERANCE, 1 - _CLEAR)
        x, y = x - links[0, 0], y - links[0, 1]
        windows[k, 0], windows[k, 1] = x + corner * dx, y + corner * dy
        windows[k, 2], windows[k, 3] = x + inner * dx, y + inner * dy
        windows[k, 4], windows[k, 5] = x + outer * dx, y + outer * dy


@kernel
def _simplify(windows: Array, length: int, vertices: Array, count: int) -> int:
    """From each corner, go on while the next one can be seen through all windows between."""
    x, y = windows[0, 0], windows[0, 1]
    vertices[count, 0], vertices[count, 1] = x, y
    count += 1
    # The cone of directions still open lies between the inner and the outer ray.
    ix, iy, ox, oy = windows[1, 2] - x, windows[1, 3] - y, windows[1, 4] - x, windows[1, 5] - y
    for k in range(2, length + 1):
        dx, dy = windows[k, 0] - x, windows[k, 1] - y
        hidden = (ox * dy < oy * dx) | (dx * iy < dy * ix)
        if hidden:
            x, y = windows[k - 1, 0], windows[k - 1, 1]
            vertices[count, 0], vertices[count, 1] = x, y
            count += 1
        dx, dy = windows[k, 2] - x, windows[k, 3] - y
        ix, iy = (dx, dy) if hidden | (dx * iy > dy * ix) else (ix, iy)
        dx, dy = windows[k, 4] - x, windows[k, 5] - y
        ox, oy = (dx, dy) if hidden | (ox * dy > oy * dx) else (ox, oy)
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

"""The one rasterizer. A pixel belongs to the outline that holds its center, in whichever box.

OpenCV's fill takes every pixel that an outline touches, which swells a nucleus by a tenth.
"""

import numpy as np

from hemalum.core.arrays import Array, Box
from hemalum.core.ragged import Ragged, ranges


def spans_inside(rings: Ragged, box: Box, owners: Array | None = None) -> Ragged:
    """The pixels of `box` inside each ring, as runs: a row, a first column and one past the last.

    Rings of one owner are filled together by the even-odd rule, which cuts holes.
    """
    count = len(rings.offsets) - 1
    owners = np.arange(count) if owners is None else owners
    x0, y0 = (rings.values.astype(np.float64) - 0.5).T
    following = np.arange(1, len(x0) + 1)
    following[rings.offsets[1:] - 1] = rings.offsets[:-1]
    x1, y1 = x0[following], y0[following]
    first, stop = (
        np.ceil(y).clip(box.y, box.bottom).astype(np.int64)
        for y in (np.minimum(y0, y1), np.maximum(y0, y1))
    )
    edge, rows = np.repeat(np.arange(len(x0)), stop - first), ranges(first, stop - first)
    crossing = x0[edge] + (rows - y0[edge]) * (x1 - x0)[edge] / (y1 - y0)[edge]
    columns = np.ceil(crossing).clip(box.x, box.right).astype(np.int64)
    # Each crossing flips inside and outside, so sorted crossings pair up.
    lines = np.repeat(owners, rings.lengths)[edge] * box.height + rows - box.y
    lines, columns = np.divmod(np.sort(lines * (box.width + 1) + columns - box.x), box.width + 1)
    owner, rows = np.divmod(lines[::2], max(1, box.height))
    spans = np.column_stack([rows, columns[::2], columns[1::2]]).astype(np.int32)
    real = spans[:, 1] < spans[:, 2]
    return Ragged.of(spans[real], np.bincount(owner[real], minlength=owners.max(initial=-1) + 1))


def spans_of(labels: Array, count: int) -> Ragged:
    """The pixels of each label from 1 to `count`, as `spans_inside` gives them."""
    changes = np.ones((labels.shape[0], labels.shape[1] + 1), bool)
    np.not_equal(labels[:, 1:], labels[:, :-1], out=changes[:, 1:-1])
    rows, columns = np.divmod(np.flatnonzero(changes), changes.shape[1])
    first = np.flatnonzero(columns < labels.shape[1])
    numbers = labels[rows[first], columns[first]].astype(np.intp)
    first = first[np.argsort(numbers, kind="stable")][np.count_nonzero(numbers == 0) :]
    spans = np.column_stack([rows[first], columns[first], columns[first + 1]]).astype(np.int32)
    return Ragged.of(spans, np.bincount(numbers, minlength=count + 1)[1:])


def fill(spans: Ragged, shape: tuple[int, ...], values: Array) -> Array:
    """An image with `values[i]` on the spans of row `i`, which must not overlap; else 0."""
    rows, starts, stops = spans.values.astype(np.int64).T
    order = np.argsort(rows * shape[1] + starts, kind="stable")
    edges = (np.column_stack([starts, stops]) + rows[:, None] * shape[1])[order].ravel()
    levels = np.zeros(len(edges) + 1, values.dtype)
    levels[1::2] = np.repeat(values, spans.lengths)[order]
    # Neighbors from two tiles may share a pixel, which then goes to the first.
    edges = np.maximum.accumulate(edges)
    return np.repeat(levels, np.diff(edges, prepend=0, append=shape[0] * shape[1])).reshape(shape)


def interpolated(image: Array, x: Array, y: Array) -> Array:
    """An image's values at points, bilinearly. The first pixel's center is 0.5, 0.5."""
    height, width = image.shape[:2]
    x, y = np.clip(x - 0.5, 0, width - 1), np.clip(y - 0.5, 0, height - 1)
    left, top = x.astype(np.int32), y.astype(np.int32)
    right, bottom = np.minimum(left + 1, width - 1), np.minimum(top + 1, height - 1)
    shape = len(x), *[1] * (image.ndim - 2)
    across, down = (part.astype(np.float32).reshape(shape) for part in (x - left, y - top))
    upper = image[top, left] * (1 - across) + image[top, right] * across
    lower = image[bottom, left] * (1 - across) + image[bottom, right] * across
    return upper * (1 - down) + lower * down

"""Nuclei as a struct of arrays: their measures and their outlines."""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hemalum.core.arrays import Array, Box, Mask
from hemalum.core.compiled import kernel


@dataclass(frozen=True, eq=False)
class CellTable:
    """One row for each nucleus. Lengths are in pixels; the top left pixel's center is 0.5, 0.5.

    Attributes
    ----------
    x, y, area, perimeter
        The centroid, area and length of the outline.
    major_axis, minor_axis
        Full axes of the ellipse with the same second moments.
    probability
        The model's mean probability inside.
    density, surround
        N x 3 mean RGB optical density inside, and in a ring of 2 µm outside that leaves out all
        nuclei. `surround` is 0 where nuclei fill the ring.
    texture
        The standard deviation of grey optical density inside.
    class_index
        An index into the model's classes; 0 where it has none.
    vertices, offsets
        All outlines as V x 2 points (x, y); nucleus `i` has `vertices[offsets[i]:offsets[i + 1]]`.
    """

    x: Array
    y: Array
    area: Array
    perimeter: Array
    major_axis: Array
    minor_axis: Array
    probability: Array
    density: Array
    surround: Array
    texture: Array
    class_index: Array
    vertices: Array
    offsets: Array

    def __len__(self) -> int:
        return len(self.x)

    @classmethod
    def empty(cls) -> "CellTable":
        """A table with no nuclei."""
        point, value, color = np.zeros(0), np.zeros(0, np.float32), np.zeros((0, 3), np.float32)
        return cls(
            *(point, point, value, value, value, value, value, color, color, value),
            class_index=np.zeros(0, np.uint8),
            vertices=np.zeros((0, 2), np.float32),
            offsets=np.zeros(1, np.int64),
        )

    @classmethod
    def concatenate(cls, tables: Sequence["CellTable"]) -> "CellTable":
        """The rows of all `tables`, in order."""
        tables = tables or [cls.empty()]
        columns = {
            name: np.concatenate([getattr(table, name) for table in tables])
            for name in (*_ROW_FIELDS, "vertices")
        }
        counts = np.concatenate([np.diff(table.offsets) for table in tables])
        return cls(**columns, offsets=_offsets(counts))

    def select(self, rows: Array | slice) -> "CellTable":
        """The rows that a boolean mask, an array of indices or a slice picks."""
        starts = self.offsets[:-1][rows]
        counts = self.offsets[1:][rows] - starts
        offsets = _offsets(counts)
        points = np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], counts)
        columns = {name: getattr(self, name)[rows] for name in _ROW_FIELDS}
        return CellTable(**columns, vertices=self.vertices.take(points, axis=0), offsets=offsets)

    def centered_in(self, box: Box) -> Mask:
        """Which centroids lie in a box. Of boxes side by side, exactly one holds each."""
        x, y = self.x, self.y
        return (x >= box.x) & (x < box.right) & (y >= box.y) & (y < box.bottom)

    def moved(self, dx: float, dy: float, scale: float = 1.0) -> "CellTable":
        """The same nuclei in other pixels, where `x` becomes `(x + dx) * scale`."""
        scale = float(scale)
        return dataclasses.replace(
            self,
            x=(self.x + dx) * scale,
            y=(self.y + dy) * scale,
            area=self.area * scale**2,
            perimeter=self.perimeter * scale,
            major_axis=self.major_axis * scale,
            minor_axis=self.minor_axis * scale,
            vertices=((self.vertices + np.array([dx, dy], float)) * scale).astype(np.float32),
        )

    def outline(self, row: int) -> Array:
        """One nucleus's polygon, n x 2 points (x, y); the first is not repeated at the end."""
        return self.vertices[self.offsets[row] : self.offsets[row + 1]]

    def rasterize(self, box: Box, ids: Array | None = None) -> Array:
        """An int32 label image of `box`: each nucleus's id (by default its row + 1), else 0.

        A pixel belongs to the outline that holds its center, whichever box it is drawn in. A
        nucleus that holds no center gets the pixel under its centroid.
        """
        ids = np.arange(1, len(self) + 1) if ids is None else np.asarray(ids)
        reach = self.perimeter / 2 + 1
        near = np.flatnonzero((self.y + reach > box.y) & (self.y - reach < box.bottom))
        x, reach = self.x[near], reach[near]
        near = near[(x + reach > box.x) & (x - reach < box.right)]
        labels = np.zeros((box.height, box.width), np.int32)
        vertices = np.ascontiguousarray(self.vertices, np.float32)
        ids = ids[near].astype(np.int32)
        missed = _fill(labels, int(box.x), int(box.y), vertices, self.offsets, near, ids)
        for row, label in zip(near[missed], ids[missed], strict=True):
            column, line = math.floor(self.x[row]) - box.x, math.floor(self.y[row]) - box.y
            if 0 <= column < box.width and 0 <= line < box.height:
                labels[line, column] = label
        return labels


_ROW_FIELDS = [
    f.name for f in dataclasses.fields(CellTable) if f.name not in ("vertices", "offsets")
]


def _offsets(counts: Array) -> Array:
    return np.concatenate([[0], np.cumsum(counts)]).astype(np.int64)


@kernel
def _fill(
    labels: Array, left: int, top: int, vertices: Array, offsets: Array, rows: Array, ids: Array
) -> Array:
    """Draw polygons by the even-odd rule. Returns which of them hold no pixel center at all."""
    height, width = labels.shape
    missed = np.zeros(len(rows), np.bool_)
    for n in range(len(rows)):
        points = vertices[offsets[rows[n]] : offsets[rows[n] + 1]]
        x0 = y0 = 1 << 40
        x1 = y1 = -x0
        for k in range(len(points)):
            x0, x1 = min(x0, math.floor(points[k, 0])), max(x1, math.ceil(points[k, 0]))
            y0, y1 = min(y0, math.floor(points[k, 1])), max(y1, math.ceil(points[k, 1]))
        # An edge flips inside and outside from the first center to its right.
        flips = np.zeros((y1 - y0 + 1, x1 - x0 + 1), np.uint8)
        for k in range(len(points)):
            ax, ay = np.float64(points[k - 1, 0]), np.float64(points[k - 1, 1])
            bx, by = np.float64(points[k, 0]), np.float64(points[k, 1])
            slope = (bx - ax) / (by - ay)
            for y in range(math.ceil(min(ay, by) - 0.5), math.ceil(max(ay, by) - 0.5)):
                flips[y - y0, math.ceil(ax + (y + 0.5 - ay) * slope - 0.5) - x0] ^= 1
        covered = 0
        for y in range(y0, y1):
            inside = 0
            for x in range(x0, x1):
                inside ^= flips[y - y0, x - x0]
                covered += inside
                if inside and 0 <= y - top < height and 0 <= x - left < width:
                    labels[y - top, x - left] = ids[n]
        missed[n] = covered == 0
    return missed

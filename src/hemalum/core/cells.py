"""The table of cells: named columns, and outlines."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from hemalum.core.arrays import Array, Box, Mask
from hemalum.core.ragged import Ragged
from hemalum.core.raster import fill, spans_inside

# Columns in pixels, and the power of length of each. Any other has its unit in its name, or none.
IN_PIXELS = {"area": 2, "perimeter": 1, "major_axis": 1, "minor_axis": 1}


@dataclass(frozen=True, eq=False)
class CellTable:
    """One row for each cell. Any step may add columns, which also read as attributes.

    The top left pixel's center is 0.5, 0.5.

    Attributes
    ----------
    columns
        Arrays whose first axis is the cell; `measure/nuclei.py` makes those that all tables have.
    outlines, cell_outlines
        Each nucleus's polygon as points (x, y), and the whole cell's where that was looked for.
    categories
        For a column of codes, the names that they stand for. The code -1 is none.
    """

    columns: Mapping[str, Array]
    outlines: Ragged
    cell_outlines: Ragged | None = None
    categories: Mapping[str, Sequence[str]] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.outlines.offsets) - 1

    def __getitem__(self, name: str) -> Array:
        return self.columns[name]

    def __contains__(self, name: str) -> bool:
        return name in self.columns

    def __getattr__(self, name: str) -> Array:
        try:
            return self.__dict__["columns"][name]
        except KeyError:
            raise AttributeError(f"the cells have no column {name!r}") from None

    @classmethod
    def of(cls, **columns: Array) -> "CellTable":
        """Cells with no outlines."""
        count = len(next(iter(columns.values())))
        return cls(columns, Ragged.of(np.zeros((0, 2), np.float32), np.zeros(count, int)))

    @classmethod
    def concatenate(cls, tables: Sequence["CellTable"]) -> "CellTable":
        """The rows of one or more tables with the same columns, in order."""
        first, whole = tables[0], [t.cell_outlines for t in tables if t.cell_outlines]
        return cls(
            {name: np.concatenate([table[name] for table in tables]) for name in first.columns},
            Ragged.concatenate([table.outlines for table in tables]),
            Ragged.concatenate(whole) if whole else None,
            first.categories,
        )

    def with_columns(self, **columns: Array) -> "CellTable":
        return replace(self, columns={**self.columns, **columns})

    def with_category(self, name: str, codes: Array, names: Sequence[str]) -> "CellTable":
        return replace(
            self.with_columns(**{name: codes}), categories={**self.categories, name: names}
        )

    def select(self, rows: Array | slice) -> "CellTable":
        """The rows that a boolean mask, an array of indices or a slice picks."""
        columns = {name: column[rows] for name, column in self.columns.items()}
        whole = self.cell_outlines and self.cell_outlines.select(rows)
        return CellTable(columns, self.outlines.select(rows), whole, self.categories)

    def centered_in(self, box: Box) -> Mask:
        """Which centroids lie in a box. Of boxes side by side, exactly one holds each."""
        x, y = self.x, self.y
        return (x >= box.x) & (x < box.right) & (y >= box.y) & (y < box.bottom)

    def near(self, box: Box) -> Mask:
        """Which nuclei may reach into a box."""
        x, y, reach = self.x, self.y, self.perimeter / 2 + 1
        across = (x + reach > box.x) & (x - reach < box.right)
        return across & (y + reach > box.y) & (y - reach < box.bottom)

    def moved(self, dx: float, dy: float, scale: float = 1.0) -> "CellTable":
        """The same cells in other pixels, where `x` becomes `(x + dx) * scale`."""
        scale = float(scale)

        def move(rings: Ragged) -> Ragged:
            points = (rings.values + np.array([dx, dy], float)) * scale
            return Ragged(points.astype(np.float32), rings.offsets)

        sizes = {name: self[name] * scale**power for name, power in IN_PIXELS.items()}
        columns = {**self.columns, **sizes, "x": (self.x + dx) * scale, "y": (self.y + dy) * scale}
        whole = self.cell_outlines and move(self.cell_outlines)
        return CellTable(columns, move(self.outlines), whole, self.categories)

    def outline(self, row: int) -> Array:
        """One nucleus's polygon, n x 2 points (x, y); the first is not repeated at the end."""
        return self.outlines.row(row)

    def rasterize(self, box: Box, ids: Array | None = None) -> Array:
        """An int32 label image of `box`: each nucleus's id (by default its row + 1), else 0.

        A nucleus that holds no pixel's center gets the pixel under its centroid.
        """
        ids = np.arange(1, len(self) + 1) if ids is None else np.asarray(ids)
        near = np.flatnonzero(self.near(box))
        spans, ids = spans_inside(self.outlines.select(near), box), ids[near].astype(np.int32)
        labels = fill(spans, (box.height, box.width), ids)
        unseen = (spans.lengths == 0) & self.centered_in(box)[near]
        for row, label in zip(near[unseen], ids[unseen], strict=True):
            around = box.grown(int(self.perimeter[row]) + 1)
            if not len(spans_inside(self.outlines.select(np.array([row])), around).values):
                labels[int(self.y[row] - box.y), int(self.x[row] - box.x)] = label
        return labels

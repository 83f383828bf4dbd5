"""Which cells each correction meets, and what they are afterwards."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import shapely

from hemalum.core.arrays import Array, Mask
from hemalum.core.cells import CellTable
from hemalum.io.annotations.read import class_key
from hemalum.io.cell_arrays import CellArrays
from hemalum.io.corrections import CALLS
from hemalum.io.marks import Mark
from hemalum.io.results import Record
from hemalum.pipeline.zones import locate
from hemalum.scoring.counting import Counting
from hemalum.scoring.zones import Places

SAME_CELL_MICRONS = 2.5  # another model moves a centroid by less, and a neighbor's is farther


class Corrected(NamedTuple):
    """A result's cells after some corrections. The arrays have a row for each, excluded or not."""

    type_index: Array
    grade: Array
    counted: Mask
    excluded: Mask
    typed: Mask  # whose type a person gave, even if it was that already
    left_out: list[shapely.Geometry]  # the excluded areas
    lost: int  # corrections of single cells that met none
    unknown: list[str]  # classes that mean nothing for this result


class Corrector:
    """One result's cells. It remembers which of them each correction met."""

    def __init__(self, cells: CellArrays, record: Record) -> None:
        self.cells, self.record = cells, record
        self.counting = Counting.from_json(record["counting"])
        self._types = {class_key(name): n for n, name in enumerate(self.counting.types)}
        self._calls = {class_key(k): v for k, v in CALLS.items() if self.counting.marker}
        self._met: WeakKeyDictionary[Mark, Array] = WeakKeyDictionary()

    def corrected(self, marks: Sequence[Mark]) -> Corrected:
        """A later correction overrules an earlier one, but what is excluded stays so."""
        points = self.cells.points
        types, grades = points.type_index.copy(), points.grade.copy()
        excluded, typed = np.zeros((2, len(points)), bool)
        left_out, lost, unknown = [], 0, set()
        for mark in marks:
            rows, shape = self.rows_of(mark), mark.shape
            lost += not len(rows) and shape.dimensions < 2
            if shape.ignored:
                excluded[rows] = True
                left_out += [shape.geometry] if shape.dimensions == 2 else []
                continue
            name = class_key(shape.class_name)
            # QuPath joins a type and a call, as in `Tumor: Positive`.
            for key in [name] if name in self._types else map(class_key, name.split(":")):
                if key in self._types:
                    types[rows], typed[rows] = self._types[key], True
                elif key in self._calls:
                    grades[rows] = points.grade[rows].clip(*self._calls[key])
                else:
                    unknown.add(shape.class_name or "no class")
        cores = points.piece if self.record["settings"].get("tma") else None
        inside = ~(excluded | points["_outside"])
        counted = self.counting.counted(types, inside, cores, widen=self.cells.widen)
        return Corrected(types, grades, counted, excluded, typed, left_out, lost, sorted(unknown))

    def placed(self, now: Corrected) -> tuple[CellTable, Places] | None:
        """The cells that are left, and where the tumor now lies; None if none was sought."""
        if (grid := self.cells.grid) is None:
            return None
        changed = {"type_index": now.type_index, "grade": now.grade, "counted": now.counted}
        points = self.cells.points.with_columns(**changed).select(~now.excluded)
        return locate(grid.without(shapely.union_all(now.left_out)), points, self.counting)

    def rows_of(self, mark: Mark) -> Array:
        """The cells whose centroids lie in an area, or the one at each point."""
        if (rows := self._met.get(mark)) is None:
            rows = self._met[mark] = self._meeting(mark.shape.geometry)
        return rows

    def _meeting(self, shape: shapely.Geometry) -> Array:
        x, y = self.cells.points.x, self.cells.points.y
        if shapely.get_dimensions(shape) == 2:
            rows = self._within(*shape.bounds)
            shapely.prepare(shape)
            return rows[shapely.intersects_xy(shape, x[rows], y[rows])]
        reach, found = SAME_CELL_MICRONS / self.cells.mpp, []
        for left, top in shapely.get_coordinates(shape).tolist():
            rows = self._within(left - reach, top - reach, left + reach, top + reach)
            apart = np.hypot(x[rows] - left, y[rows] - top)
            found += [rows[apart.argmin()]] if (apart <= reach).any() else []
        return np.array(found, np.intp)

    def _within(self, left: float, top: float, right: float, bottom: float) -> Array:
        order, x, y = self._top_down
        start = y.searchsorted(np.float32(top))
        band = slice(start, y.searchsorted(np.float32(bottom), "right"))
        return order[band][(x[band] >= left) & (x[band] <= right)]

    @cached_property
    def _top_down(self) -> tuple[Array, Array, Array]:
        points = self.cells.points
        order = np.argsort(points.y)
        return order, points.x[order], points.y[order]

"""The part of a slide that `--within` chose: outlines, classes of pixels, or types of cells."""

import math
import threading
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
import shapely

from hemalum.core.arrays import Array, Box, Mask
from hemalum.core.cells import CellTable
from hemalum.core.errors import UsageError
from hemalum.core.geometry import bounding_box, footprint, rasterize, trace
from hemalum.core.planes import LabelPlane
from hemalum.io.annotations import Annotation
from hemalum.models.cell_types.model import CellTypeModel
from hemalum.pipeline.tiles import grid

PartMask: TypeAlias = tuple[int, tuple[slice, slice], Mask]


class Part(NamedTuple):
    """One annotation or one class, which gets figures of its own."""

    name: str
    kind: Literal["annotation", "class"]
    class_name: str
    type_index: int = -1  # of a part that is a type of cell, and no place


class Selection:
    """What counts on one slide, in full-resolution pixels. Threads may share it.

    This base leaves no pixel out; the kinds below narrow it.
    """

    #: A user's model, which replaces the shipped one, and those of its types that count.
    type_model: CellTypeModel | None = None
    counted_types: tuple[str, ...] = ()

    def __init__(self, description: str, classes: Sequence[str]) -> None:
        self.description = description
        self.classes = tuple(classes)
        self.parts = tuple(Part(name, "class", name) for name in classes)
        self.checks: list[str] = []

    @property
    def places(self) -> tuple["Selection", ...]:
        """The single selections in this one that leave pixels out."""
        return () if self.type_model else (self,)

    def touches(self, box: Box, downsample: float = 1.0) -> bool:
        """False if a box of the image shrunk by `downsample` surely holds nothing selected."""
        return True

    def mask_in(self, box: Box, downsample: float = 1.0) -> Mask:
        """The pixels of a box whose centers are selected."""
        return np.ones((box.height, box.width), bool)

    def part_masks(self, box: Box, downsample: float = 1.0) -> Iterator[PartMask]:
        """For each part in a box: its index, a window of the box, and its pixels in that window."""
        return iter(())

    def members(self, nuclei: CellTable) -> dict[int, Array]:
        """For each part that has any, the rows of its nuclei."""
        raise NotImplementedError

    def inside(self, nuclei: CellTable) -> Mask:
        """Which nuclei lie in the chosen area, whatever their type."""
        inside = np.zeros(len(nuclei), bool)
        for rows in self.members(nuclei).values():
            inside[rows] = True
        return inside

    def outlines(self, downsample: float = 1.0) -> list[Array]:
        """Closed rings of x and y in the image shrunk by `downsample`, for pictures."""
        return []


class Outlines(Selection):
    """Areas that someone drew. The parts are the classes, and then each annotation."""

    def __init__(
        self, description: str, areas: Sequence[Annotation], cuts: Sequence[Annotation] = ()
    ) -> None:
        super().__init__(description, list(dict.fromkeys(a.class_name for a in areas)))
        #: What was marked to be ignored. `areas` are already without it.
        self.left_out = shapely.union_all([cut.geometry for cut in cuts])
        self.parts += tuple(Part(a.name, "annotation", a.class_name) for a in areas)
        self._class_of = np.array([self.classes.index(a.class_name) for a in areas])
        self._areas = np.array([a.geometry for a in areas])
        self._tree = shapely.STRtree(self._areas)
        shapely.prepare(self._areas)
        self._lock = threading.Lock()  # a prepared area builds its index on first use

    @property
    def area(self) -> shapely.Geometry:
        return shapely.union_all(self._areas)

    def touches(self, box: Box, downsample: float = 1.0) -> bool:
        return len(self._meeting(box, downsample)) > 0

    def mask_in(self, box: Box, downsample: float = 1.0) -> Mask:
        mask = np.zeros((box.height, box.width), bool)
        for _, window, inside in self._area_masks(box, downsample):
            mask[window] |= inside
        return mask

    def part_masks(self, box: Box, downsample: float = 1.0) -> Iterator[PartMask]:
        by_class: dict[int, Mask] = {}
        for index, window, inside in self._area_masks(box, downsample):
            if (number := int(self._class_of[index])) not in by_class:
                by_class[number] = np.zeros((box.height, box.width), bool)
            by_class[number][window] |= inside
            yield len(self.classes) + index, window, inside
        for number, mask in by_class.items():
            yield number, box.relative_to(box).slices, mask

    def members(self, nuclei: CellTable) -> dict[int, Array]:
        x, y = nuclei.x, nuclei.y
        with self._lock:
            rows, areas = self._tree.query(shapely.points(x, y))
            inside = shapely.intersects_xy(self._areas[areas], x[rows], y[rows])
        rows, areas = rows[inside], areas[inside]
        return _grouped(self._class_of[areas], rows) | _grouped(areas + len(self.classes), rows)

    def outlines(self, downsample: float = 1.0) -> list[Array]:
        return _rings(shapely.simplify(self._areas, downsample / 2), downsample)

    def _meeting(self, box: Box, downsample: float) -> Array:
        frame = footprint(box, downsample)
        with self._lock:
            near = self._tree.query(frame)
            return near[shapely.intersects(self._areas[near], frame)]

    def _area_masks(self, box: Box, downsample: float) -> Iterator[PartMask]:
        for index in self._meeting(box, downsample).tolist():
            window = bounding_box(self._areas[index], downsample).clipped(box)
            if window.width and window.height:
                inside = rasterize(self._areas[index], window, downsample)
                yield index, window.relative_to(box).slices, inside


class PixelClasses(Selection):
    """Some numbers of a mask, or of a regions model's result."""

    def __init__(
        self,
        description: str,
        plane: LabelPlane,
        chosen: Mapping[int, str],
        places: Mapping[int, Sequence[Box]],
    ) -> None:
        super().__init__(description, list(chosen.values()))
        self._plane, self._numbers = plane, list(chosen)
        self._chunks = np.zeros(
            (-(-plane.height // plane.chunk_height), -(-plane.width // plane.chunk_width)), bool
        )
        for box in (box for number in chosen for box in places.get(number, ())):
            self._chunks[box.y // plane.chunk_height, box.x // plane.chunk_width] = True

    def touches(self, box: Box, downsample: float = 1.0) -> bool:
        plane, ratio = self._plane, downsample / self._plane.downsample
        rows, columns = (
            slice(max(0, math.floor(start * ratio / size)), max(0, math.ceil(stop * ratio / size)))
            for start, stop, size in (
                (box.y, box.bottom, plane.chunk_height),
                (box.x, box.right, plane.chunk_width),
            )
        )
        return bool(self._chunks[rows, columns].any())

    def mask_in(self, box: Box, downsample: float = 1.0) -> Mask:
        labels = self._plane.read(box, downsample)
        return np.logical_or.reduce([labels == number for number in self._numbers])

    def part_masks(self, box: Box, downsample: float = 1.0) -> Iterator[PartMask]:
        labels = self._plane.read(box, downsample)
        for index, number in enumerate(self._numbers):
            yield index, box.relative_to(box).slices, labels == number

    def members(self, nuclei: CellTable) -> dict[int, Array]:
        return _rows_of(self._plane.at(nuclei.x, nuclei.y), self._numbers)

    def outlines(self, downsample: float = 1.0) -> list[Array]:
        ratio = self._plane.downsample / downsample
        size = (math.ceil(side * ratio) for side in (self._plane.width, self._plane.height))
        whole = Box(0, 0, *size)
        mask = np.zeros((whole.height, whole.width), bool)
        for box in grid(whole, 2048):
            mask[box.slices] = self.touches(box, downsample) and self.mask_in(box, downsample)
        return _rings(trace(mask), 1)


class CellTypes(Selection):
    """The nuclei that a model gave one of some types, in the column `type_index`."""

    def __init__(self, description: str, model: CellTypeModel, classes: Sequence[str]) -> None:
        super().__init__(description, classes)
        self.type_model, self.counted_types = model, self.classes
        self._indices = [model.classes.index(name) for name in classes]
        self.parts = tuple(
            p._replace(type_index=n) for p, n in zip(self.parts, self._indices, strict=True)
        )

    def members(self, nuclei: CellTable) -> dict[int, Array]:
        return _rows_of(nuclei.type_index, self._indices)

    def inside(self, nuclei: CellTable) -> Mask:
        return np.ones(len(nuclei), bool)


class Overlap(Selection):
    """What all of several selections hold. Each keeps its parts, narrowed by the others."""

    def __init__(self, selections: Sequence[Selection]) -> None:
        description = " and ".join(each.description for each in selections)
        classes = dict.fromkeys(name for each in selections for name in each.classes)
        super().__init__(description, list(classes))
        self.parts = tuple(part for each in selections for part in each.parts)
        self.checks = [check for each in selections for check in each.checks]
        firsts = accumulate((len(each.parts) for each in selections), initial=0)
        self._first_part = dict(zip(selections, firsts, strict=False))
        typed = [each for each in selections if each.type_model]
        if len(typed) > 1:
            raise UsageError("--within takes only one cell-types model, since a cell has one type")
        for each in typed:
            self.type_model, self.counted_types = each.type_model, each.counted_types

    @property
    def places(self) -> tuple[Selection, ...]:
        return tuple(place for each in self._first_part for place in each.places)

    def touches(self, box: Box, downsample: float = 1.0) -> bool:
        return all(each.touches(box, downsample) for each in self.places)

    def mask_in(self, box: Box, downsample: float = 1.0) -> Mask:
        return np.logical_and.reduce([each.mask_in(box, downsample) for each in self.places])

    def part_masks(self, box: Box, downsample: float = 1.0) -> Iterator[PartMask]:
        shared = self.mask_in(box, downsample)
        for each, first in self._first_part.items():
            for part, window, inside in each.part_masks(box, downsample):
                yield first + part, window, inside & shared[window]

    def members(self, nuclei: CellTable) -> dict[int, Array]:
        shared = self.inside(nuclei)
        return {
            first + part: rows[shared[rows]]
            for each, first in self._first_part.items()
            for part, rows in each.members(nuclei).items()
        }

    def inside(self, nuclei: CellTable) -> Mask:
        return np.logical_and.reduce([each.inside(nuclei) for each in self.places])

    def outlines(self, downsample: float = 1.0) -> list[Array]:
        return [ring for each in self.places for ring in each.outlines(downsample)]


def _rows_of(labels: Array, numbers: Sequence[int]) -> dict[int, Array]:
    rows = (np.flatnonzero(labels == number) for number in numbers)
    return {index: found for index, found in enumerate(rows) if len(found)}


def _grouped(keys: Array, rows: Array) -> dict[int, Array]:
    order = np.argsort(keys, kind="stable")
    distinct, starts = np.unique(keys[order], return_index=True)
    groups = np.split(rows[order], starts)[1:]
    return {key: np.unique(group) for key, group in zip(distinct.tolist(), groups, strict=True)}


def _rings(areas: Sequence[shapely.Geometry] | Array, downsample: float) -> list[Array]:
    rings = shapely.get_rings(shapely.get_parts(areas))
    return [shapely.get_coordinates(ring) / downsample for ring in rings]

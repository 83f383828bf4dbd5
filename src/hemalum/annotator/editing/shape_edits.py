"""Edits of shapes: those that teach a model, and the areas to score."""

from itertools import count
from typing import Literal

import shapely
from pydantic import BaseModel
from shapely import Geometry

from hemalum.annotator.editing.labels import Classed, Labels, Marks, Part, Path, Point, Radius
from hemalum.annotator.editing.picking import (
    NOTHING,
    cut_away,
    dots_of,
    meeting,
    outlined,
    picked,
    replaced,
    rounded,
    swept,
)
from hemalum.core.errors import HemalumError
from hemalum.io.annotations import Annotation, shapes
from hemalum.io.marks import Mark


class RefusedError(HemalumError):
    """An edit that would do harm, and is not made."""


class Brush(Classed):
    """Paint over other classes. As in QuPath, a stroke that starts in a shape extends it."""

    tool: Literal["brush"]
    path: Path
    radius: Radius

    def apply(self, labels: Labels, image: Geometry) -> Labels:
        stroke = rounded(swept(self.path, self.radius) & image)
        if stroke.is_empty:
            return labels
        near = _paintable(labels.annotations, stroke)
        start = shapely.Point(self.path[0])
        own = next((m for m in near if self.has(m) and m.shape.geometry.intersects(start)), None)
        changes = cut_away((m for m in near if not self.has(m) and self.name[-1] != "*"), stroke)
        if own and not own.shape.geometry.covers(stroke):
            changes[own] = [own.reshaped(rounded(own.shape.geometry | stroke))]
        added = [] if own else [self.mark(stroke)]
        return labels._replace(annotations=replaced(labels.annotations, changes, added))


class Polygon(Classed):
    """Outline an area. Ignored shapes stay, and so do others wholly inside it, as its holes."""

    tool: Literal["polygon"]
    path: Path

    def apply(self, labels: Labels, image: Geometry) -> Labels:
        area = outlined(self.path, image)
        near = _paintable(labels.annotations, area) if self.name[-1] != "*" else []
        others = [mark for mark in near if not (self.has(mark) or mark.shape.ignored)]
        islands = [m for m in others if area.contains_properly(m.shape.geometry)]
        changes = cut_away((mark for mark in others if mark not in islands), area)
        area = rounded(area - shapely.union_all([m.shape.geometry for m in islands] or [NOTHING]))
        added = [] if area.is_empty else [self.mark(area)]
        return labels._replace(annotations=replaced(labels.annotations, changes, added))


class Area(Classed):
    """Add an area to score, unless it is one already."""

    tool: Literal["area"]
    path: Path

    def apply(self, labels: Labels, image: Geometry) -> Labels:
        area, earlier = outlined(self.path, image), [mark.shape for mark in labels.areas]
        if area.is_empty or any(area.equals(shape.geometry) for shape in earlier):
            return labels
        names, taken = (f"Area {number}" for number in count(1)), {shape.name for shape in earlier}
        shape = Annotation(area, self.name, next(name for name in names if name not in taken))
        return labels._replace(areas=(*labels.areas, Mark(shape, self.color)))


class Erase(BaseModel):
    """Cut away what lies under a stroke, or with no `radius` inside an outline.

    Cells that a program found are passed over: a stroke along a region's edge is not aimed at them.
    """

    tool: Literal["erase"]
    part: Part
    path: Path
    radius: Radius | None = None

    def apply(self, labels: Labels, image: Geometry) -> Labels:
        area = swept(self.path, self.radius) if self.radius else shapes.area(self.path)
        marks = getattr(labels, self.part)
        under = [m for m in meeting(marks, area) if not (m.is_frame or _is_found_cell(m))]
        return labels.having(self.part, replaced(marks, cut_away(under, area)))


class Delete(BaseModel):
    """Remove the nearest point within `radius`, or else the smallest shape there."""

    tool: Literal["delete"]
    part: Part
    at: Point
    radius: Radius

    def apply(self, labels: Labels, image: Geometry) -> Labels:
        marks = getattr(labels, self.part)
        if not (found := picked(marks, self.at, self.radius)):
            return labels
        gone = _field_with_points(marks, found) if found.is_frame else [found]
        return labels.having(self.part, replaced(marks, {mark: [] for mark in gone}))


class Unlock(BaseModel):
    tool: Literal["unlock"]
    part: Part
    at: Point
    radius: Radius

    def apply(self, labels: Labels, image: Geometry) -> Labels:
        marks = getattr(labels, self.part)
        found = picked(tuple(mark for mark in marks if mark.locked), self.at, self.radius)
        parts = [mark for mark in marks if found and mark.feature is found.feature]
        changes = {mark: [mark.edited(locked=False)] for mark in parts}
        return labels.having(self.part, replaced(marks, changes))


class Rename(Classed):
    """Give the smallest shape at a place another class."""

    tool: Literal["rename"]
    at: Point
    radius: Radius

    def apply(self, labels: Labels, image: Geometry) -> Labels:
        found = picked(labels.annotations, self.at, self.radius)
        changes = {found: [self.reclassed(found)]} if found and not self.has(found) else {}
        return labels._replace(annotations=replaced(labels.annotations, changes))


def _field_with_points(marks: Marks, frame: Mark) -> list[Mark]:
    """A labeled field, and the points that no other field holds."""
    others = [mark.shape.geometry for mark in marks if mark.is_frame and mark is not frame]
    dots = dots_of(marks)
    inside = meeting(dots, frame.shape.geometry)
    # Points with no field at all are read as labeling their whole image.
    if not others and (strays := len(dots) - len(inside)):
        raise RefusedError(
            f"This is the only field, and {strays} of the points lie outside it. Alone, they would "
            "count as all nuclei of the image. Erase them, or mark the nuclei around them, first."
        )
    shared = set(meeting(tuple(inside), shapely.union_all([NOTHING, *others])))
    return [frame, *(mark for mark in inside if mark not in shared)]


def _is_found_cell(mark: Mark) -> bool:
    return mark.shape.detection and mark.shape.dimensions == 2


def _paintable(marks: Marks, area: Geometry) -> list[Mark]:
    near = meeting(marks, area)
    return [m for m in near if m.shape.dimensions == 2 and not (m.is_frame or m.shape.detection)]

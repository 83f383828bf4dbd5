"""What a person can do to an image's labels. Each edit is a pure function of them.

Edits name places, never marks, so one that could not be saved can be applied later on top of
someone else's.
"""

from collections.abc import Iterable, Sequence
from typing import Annotated, Literal, TypeAlias

import numpy as np
import shapely
from pydantic import BaseModel, Field
from shapely import Geometry

from hemalum.annotator.editing.labels import (
    Cluster,
    Color,
    Coordinate,
    Example,
    Labels,
    Marks,
    Name,
    Point,
)
from hemalum.io.annotations import Annotation, shapes
from hemalum.io.annotations.read import class_key
from hemalum.io.annotations.shapes import FRAME
from hemalum.io.marks import Mark

MAX_VERTICES = 50_000
PRECISION = 0.01

Path: TypeAlias = Annotated[list[Point], Field(min_length=1, max_length=MAX_VERTICES)]
Radius: TypeAlias = Annotated[float, Field(gt=0, lt=1e6)]


class _Classed(BaseModel):
    name: Name
    color: Color

    def mark(self, geometry: Geometry, old: Mark | None = None) -> Mark:
        shape = old.shape._replace(class_name=self.name) if old else Annotation(geometry, self.name)
        return Mark(shape, self.color, cells=old.cells if old else {})

    def has(self, mark: Mark) -> bool:
        return class_key(mark.shape.class_name) == class_key(self.name)


class Brush(_Classed):
    """Paint over other classes. As in QuPath, a stroke that starts in a shape extends it."""

    tool: Literal["brush"]
    path: Path
    radius: Radius

    def apply(self, labels: Labels, image: Geometry) -> Labels:
        stroke = _rounded(_swept(self.path, self.radius) & image)
        if stroke.is_empty:
            return labels
        near = _paintable(labels.annotations, stroke)
        start = shapely.Point(self.path[0])
        own = next((m for m in near if self.has(m) and m.shape.geometry.intersects(start)), None)
        changes = _cut((m for m in near if not self.has(m) and self.name[-1] != "*"), stroke)
        if own:
            changes[own] = [own.reshaped(_rounded(own.shape.geometry | stroke))]
        added = [] if own else [self.mark(stroke)]
        return labels._replace(annotations=_replaced(labels.annotations, changes, added))


class Polygon(_Classed):
    """Outline an area. Ignored shapes stay, and so do others wholly inside it, as its holes."""

    tool: Literal["polygon"]
    path: Path

    def apply(self, labels: Labels, image: Geometry) -> Labels:
        area = _rounded(shapes.area(self.path) & image)
        near = _paintable(labels.annotations, area) if self.name[-1] != "*" else []
        others = [mark for mark in near if not (self.has(mark) or mark.shape.ignored)]
        islands = [m for m in others if area.contains_properly(m.shape.geometry)]
        changes = _cut((mark for mark in others if mark not in islands), area)
        area = _rounded(area - shapely.union_all([m.shape.geometry for m in islands] or [_NOTHING]))
        added = [] if area.is_empty else [self.mark(area)]
        return labels._replace(annotations=_replaced(labels.annotations, changes, added))


class Erase(BaseModel):
    tool: Literal["erase"]
    part: Literal["annotations", "points"]
    path: Path
    radius: Radius

    def apply(self, labels: Labels, image: Geometry) -> Labels:
        marks, stroke = getattr(labels, self.part), _swept(self.path, self.radius)
        changes = _cut((mark for mark in _meeting(marks, stroke) if not mark.is_frame), stroke)
        return labels.having(self.part, _replaced(marks, changes))


class Delete(BaseModel):
    """Remove the nearest point within `radius`, or else the smallest shape there."""

    tool: Literal["delete"]
    part: Literal["annotations", "points"]
    at: Point
    radius: Radius

    def apply(self, labels: Labels, image: Geometry) -> Labels:
        marks = getattr(labels, self.part)
        found = _picked(marks, self.at, self.radius)
        return labels.having(self.part, _replaced(marks, {found: []} if found else {}))


class Rename(_Classed):
    """Give the smallest shape at a place another class."""

    tool: Literal["rename"]
    at: Point
    radius: Radius

    def apply(self, labels: Labels, image: Geometry) -> Labels:
        found = _picked(labels.annotations, self.at, self.radius)
        changes = {found: [self.mark(found.shape.geometry, found)]} if found else {}
        return labels._replace(annotations=_replaced(labels.annotations, changes))


class Dot(_Classed):
    """Give the nearest point within `radius` this class, or add one."""

    tool: Literal["point"]
    at: Point
    radius: Radius

    def apply(self, labels: Labels, image: Geometry) -> Labels:
        found, place = _picked(_dots(labels.points), self.at, self.radius), _point(self.at)
        if found:
            changes = {} if self.has(found) else {found: [self.mark(place, found)]}
            return labels._replace(points=_replaced(labels.points, changes))
        added = [self.mark(place)] if image.intersects(place) else []
        return labels._replace(points=_replaced(labels.points, {}, added))


class Move(BaseModel):
    tool: Literal["move"]
    at: Point
    to: Point
    radius: Radius

    def apply(self, labels: Labels, image: Geometry) -> Labels:
        found, place = _picked(_dots(labels.points), self.at, self.radius), _point(self.to)
        changes = {found: [found.reshaped(place)]} if found and image.intersects(place) else {}
        return labels._replace(points=_replaced(labels.points, changes))


class Reclass(_Classed):
    """Give all points under a stroke this class."""

    tool: Literal["reclass"]
    path: Path
    radius: Radius

    def apply(self, labels: Labels, image: Geometry) -> Labels:
        under = _meeting(_dots(labels.points), _swept(self.path, self.radius))
        changes = {m: [self.mark(m.shape.geometry, m)] for m in under if not self.has(m)}
        return labels._replace(points=_replaced(labels.points, changes))


class Seed(BaseModel):
    """Start from detections, but not where points were already started or lie within `radius`.

    `frame` is the field that they fill, as left, top, right and bottom.
    """

    tool: Literal["seed"]
    points: Annotated[list[tuple[Coordinate, Coordinate, Name]], Field(max_length=MAX_VERTICES)]
    frame: tuple[Coordinate, Coordinate, Coordinate, Coordinate]
    radius: Radius

    def apply(self, labels: Labels, image: Geometry) -> Labels:
        frame = shapely.box(*self.frame) & image
        done = shapely.union_all([m.shape.geometry for m in labels.points if m.is_frame])
        if frame.area == 0 or done.covers(frame):
            return labels
        places = np.array([_point((x, y)) for x, y, _ in self.points], object)
        new = ~shapely.intersects(places, done)
        tree = shapely.STRtree([mark.shape.geometry for mark in _dots(labels.points)])
        new[tree.query(places, "dwithin", self.radius)[0]] = False
        added = [Mark(Annotation(places[i], self.points[i][2])) for i in np.flatnonzero(new)]
        # Points with no frame are read as filling their image, so a whole one needs none.
        if not (frame.covers(image) and done.is_empty):
            added.append(Mark(Annotation(frame.envelope, FRAME)))
        return labels._replace(points=_replaced(labels.points, {}, added))


class Recolor(BaseModel):
    tool: Literal["colors"]
    examples: Annotated[list[Example] | None, Field(max_length=32)] = None
    clusters: Annotated[list[Cluster] | None, Field(max_length=32)] = None

    def apply(self, labels: Labels, image: Geometry) -> Labels:
        given = {"examples": self.examples, "clusters": self.clusters}
        changed = {part: value for part, value in given.items() if value is not None}
        return labels._replace(colors=labels.colors.model_copy(update=changed))


class UndoRedo(BaseModel):
    tool: Literal["undo", "redo"]


Edit: TypeAlias = Annotated[
    Brush | Polygon | Erase | Delete | Rename | Dot | Move | Reclass | Seed | Recolor | UndoRedo,
    Field(discriminator="tool"),
]

_NOTHING = shapely.Polygon()


def _point(at: tuple[float, float]) -> Geometry:
    return shapely.Point(round(at[0], 2), round(at[1], 2))


def _swept(path: Sequence[tuple[float, float]], radius: float) -> Geometry:
    return shapes.line(path).simplify(radius / 20).buffer(radius, quad_segs=8)


def _rounded(area: Geometry) -> Geometry:
    """Only the area of a result, which may also hold lines where outlines touched."""
    parts = shapely.get_parts(area)
    whole = shapely.union_all([_NOTHING, *parts[shapely.get_dimensions(parts) == 2]])
    with np.errstate(all="ignore"):  # GEOS divides by the lengths of edges that collapse
        return shapely.set_precision(shapely.set_precision(whole, PRECISION), 0)


def _dots(marks: Marks) -> Marks:
    return tuple(mark for mark in marks if mark.shape.geometry.geom_type == "Point")


def _meeting(marks: Marks, area: Geometry) -> list[Mark]:
    hits = shapely.intersects(area, np.array([mark.shape.geometry for mark in marks], object))
    return [marks[index] for index in np.flatnonzero(hits)]


def _paintable(marks: Marks, area: Geometry) -> list[Mark]:
    near = _meeting(marks, area)
    return [m for m in near if m.shape.dimensions == 2 and not (m.is_frame or m.shape.detection)]


def _picked(marks: Marks, at: tuple[float, float], radius: float) -> Mark | None:
    place = shapely.Point(at)

    def rank(mark: Mark) -> tuple[bool, float, float]:
        geometry = mark.shape.geometry
        return geometry.area > 0, geometry.distance(place), geometry.area

    return min(_meeting(marks, place.buffer(radius)), key=rank, default=None)


def _cut(marks: Iterable[Mark], area: Geometry) -> dict[Mark, list[Mark]]:
    changes = {}
    for mark in marks:
        rest = mark.shape.geometry - area
        rest = _rounded(rest) if mark.shape.dimensions == 2 else rest
        changes[mark] = [] if rest.is_empty else [mark.reshaped(rest)]
    return changes


def _replaced(marks: Marks, changes: dict[Mark, list[Mark]], added: Sequence[Mark] = ()) -> Marks:
    return (*(new for mark in marks for new in changes.get(mark, (mark,))), *added)

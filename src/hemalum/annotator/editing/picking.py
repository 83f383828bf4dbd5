"""The geometry of edits: which marks a gesture meets, and what is left of them."""

from collections.abc import Iterable, Sequence

import numpy as np
import shapely
from shapely import Geometry

from hemalum.annotator.editing.labels import Marks
from hemalum.io.annotations import shapes
from hemalum.io.marks import Mark

PRECISION = 0.01  # pixels, of the coordinates that an edit makes
NOTHING = shapely.Polygon()


def outlined(path: Sequence[tuple[float, float]], image: Geometry) -> Geometry:
    """The area inside an outline, as it is saved."""
    return rounded(shapes.area(path) & image)


def point_at(at: tuple[float, float]) -> Geometry:
    return shapely.Point(round(at[0], 2), round(at[1], 2))


def swept(path: Sequence[tuple[float, float]], radius: float) -> Geometry:
    return shapes.line(path).simplify(radius / 20).buffer(radius, quad_segs=8)


def rounded(area: Geometry) -> Geometry:
    """Only the area of a result, which may also hold lines where outlines touched."""
    parts = shapely.get_parts(area)
    whole = shapely.union_all([NOTHING, *parts[shapely.get_dimensions(parts) == 2]])
    with np.errstate(all="ignore"):  # GEOS divides by the lengths of edges that collapse
        return shapely.set_precision(shapely.set_precision(whole, PRECISION), 0)


def dots_of(marks: Marks) -> Marks:
    return tuple(mark for mark in marks if mark.shape.geometry.geom_type == "Point")


def meeting(marks: Marks, area: Geometry) -> list[Mark]:
    hits = shapely.intersects(area, np.array([mark.shape.geometry for mark in marks], object))
    return [marks[index] for index in np.flatnonzero(hits)]


def picked(marks: Marks, at: tuple[float, float], radius: float) -> Mark | None:
    place = shapely.Point(at)

    def rank(mark: Mark) -> tuple[bool, float, float]:
        geometry = mark.shape.geometry
        return geometry.area > 0, geometry.distance(place), geometry.area

    return min(meeting(marks, place.buffer(radius)), key=rank, default=None)


def cut_away(marks: Iterable[Mark], area: Geometry) -> dict[Mark, list[Mark]]:
    changes = {}
    for mark in marks:
        if mark.shape.dimensions and mark.shape.geometry.touches(area):
            continue
        rest = mark.shape.geometry - area
        rest = rounded(rest) if mark.shape.dimensions == 2 else rest
        changes[mark] = [] if rest.is_empty else [mark.reshaped(rest)]
    return changes


def replaced(marks: Marks, changes: dict[Mark, list[Mark]], added: Sequence[Mark] = ()) -> Marks:
    return (*(new for mark in marks for new in changes.get(mark, (mark,))), *added)

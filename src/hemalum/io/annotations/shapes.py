"""The one form of an annotation, and the shapes that drawing tools share."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import shapely
from shapely import Geometry

from hemalum.core.arrays import Array

UNCLASSIFIED = "Unclassified"  # how a missing class is shown and asked for
FRAME = "Region*"  # QuPath's class for a field in which everything is labeled
MAX_COORDINATE = 1e9
ELLIPSE_VERTICES = 180  # the area is then right to 0.02%


class Annotation(NamedTuple):
    """A valid area, line or set of points in full-resolution pixels."""

    geometry: Geometry
    class_name: str = ""  # empty where it has none
    name: str = ""
    detection: bool = False  # an object that software found, such as a QuPath cell
    core: bool = False  # the outline of a tissue array's core
    plane: tuple[int, int] = (0, 0)  # the focal plane and time point that it was drawn on
    groups: tuple[str, ...] = ()  # the wider classes that its own is part of

    @property
    def dimensions(self) -> int:
        """0 for points, 1 for a line, 2 for an area."""
        return int(shapely.get_dimensions(self.geometry))

    @property
    def ignored(self) -> bool:
        """Whether its class ends in `*`, as QuPath's `Ignore*` does."""
        return self.class_name.endswith("*")

    @property
    def is_frame(self) -> bool:
        return self.class_name.casefold() == FRAME.casefold() and self.dimensions == 2


def as_drawn(annotations: list[Annotation]) -> list[Annotation]:
    """Without what would widen the drawing: other planes, and the cores that it was drawn on."""
    own = [a for a in annotations if not (a.detection or a.core or a.ignored)]
    areas = [a for a in own if a.dimensions == 2]
    plane = min((a.plane for a in areas or own or annotations), default=None)
    return [a for a in annotations if (not areas if a.core else a.plane == plane)]


def coordinates(values: Any) -> Array:
    """`(N, 2)` floats from rows of x, y and perhaps z."""
    xy = np.asarray(values, float)
    if xy.size == 0:
        return np.zeros((0, 2))
    if xy.ndim != 2 or xy.shape[1] < 2 or not (np.abs(xy[:, :2]) < MAX_COORDINATE).all():
        raise ValueError("a coordinate is missing or is not a position in pixels")
    return xy[:, :2]


def area(outline: Any, holes: Sequence[Any] = ()) -> Geometry:
    """All that an outline encloses, even if it is open or crosses itself, less the holes."""
    outer, *inner = (coordinates(ring) for ring in (outline, *holes))
    if len(outer) < 3:
        return shapely.Polygon()
    polygon = shapely.Polygon(outer, [ring for ring in inner if len(ring) >= 3])
    if polygon.is_valid:
        return polygon
    if inner:
        return area(outer).difference(shapely.union_all([area(ring) for ring in inner]))
    return shapely.make_valid(polygon, method="structure", keep_collapsed=False)


def line(vertices: Any) -> Geometry:
    xy = coordinates(vertices)
    return shapely.LineString(xy) if len(np.unique(xy, axis=0)) > 1 else points(xy[:1])


def points(positions: Any) -> Geometry:
    xy = coordinates(positions)
    return shapely.multipoints(xy) if len(xy) else shapely.MultiPoint()


def ellipse(center: Array, first_radius: Array, second_radius: Array) -> Geometry:
    """The ellipse with two half axes, each given as a vector."""
    angles = np.linspace(0, 2 * np.pi, ELLIPSE_VERTICES, endpoint=False)[:, None]
    return area(center + np.cos(angles) * first_radius + np.sin(angles) * second_radius)


def oval(corners: Array) -> Geometry:
    """The upright ellipse between two opposite corners."""
    half = (corners[1] - corners[0]) / 2
    return ellipse(corners[0] + half, half * (1, 0), half * (0, 1))


def rectangle(corners: Array) -> Geometry:
    (left, top), (right, bottom) = corners
    return area([(left, top), (right, top), (right, bottom), (left, bottom)])


def subtract(annotations: list[Annotation], negatives: Sequence[Geometry]) -> list[Annotation]:
    """Cut negative regions out of areas. An area drawn inside a negative region is an island."""
    tree = shapely.STRtree(negatives)
    kept = []
    for annotation in annotations:
        shape = annotation.geometry
        if annotation.dimensions == 2:
            cuts = [negatives[i] for i in tree.query(shape, "intersects")]
            cuts = [cut for cut in cuts if not cut.contains_properly(shape)]
            shape = shape.difference(shapely.union_all(cuts)) if cuts else shape
        kept.append(annotation._replace(geometry=shape))
    return kept

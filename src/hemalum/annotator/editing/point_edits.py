"""Edits of points, each of which marks one nucleus."""

from typing import Annotated, Literal

import numpy as np
import shapely
from pydantic import BaseModel, Field
from shapely import Geometry

from hemalum.annotator.editing.labels import (
    MAX_VERTICES,
    Classed,
    Coordinate,
    Labels,
    Name,
    Path,
    Point,
    Radius,
)
from hemalum.annotator.editing.picking import dots_of, meeting, picked, point_at, replaced, swept
from hemalum.io.annotations import Annotation
from hemalum.io.annotations.shapes import FRAME
from hemalum.io.marks import Mark


class Dot(Classed):
    """Give the nearest point within `radius` this class, or add one."""

    tool: Literal["point"]
    at: Point
    radius: Radius

    def apply(self, labels: Labels, image: Geometry) -> Labels:
        found, place = picked(dots_of(labels.points), self.at, self.radius), point_at(self.at)
        if found:
            changes = {} if self.has(found) else {found: [self.reclassed(found)]}
            return labels._replace(points=replaced(labels.points, changes))
        added = [self.mark(place)] if image.intersects(place) else []
        return labels._replace(points=replaced(labels.points, {}, added))


class Move(BaseModel):
    tool: Literal["move"]
    at: Point
    to: Point
    radius: Radius

    def apply(self, labels: Labels, image: Geometry) -> Labels:
        found, place = picked(dots_of(labels.points), self.at, self.radius), point_at(self.to)
        changes = {found: [found.reshaped(place)]} if found and image.intersects(place) else {}
        return labels._replace(points=replaced(labels.points, changes))


class Reclass(Classed):
    """Give all points under a stroke this class."""

    tool: Literal["reclass"]
    path: Path
    radius: Radius

    def apply(self, labels: Labels, image: Geometry) -> Labels:
        under = meeting(dots_of(labels.points), swept(self.path, self.radius))
        changes = {m: [self.reclassed(m)] for m in under if not self.has(m)}
        return labels._replace(points=replaced(labels.points, changes))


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
        places = np.array([point_at((x, y)) for x, y, _ in self.points], object)
        new = ~shapely.intersects(places, done)
        tree = shapely.STRtree([mark.shape.geometry for mark in dots_of(labels.points)])
        new[tree.query(places, "dwithin", self.radius)[0]] = False
        added = [Mark(Annotation(places[i], self.points[i][2])) for i in np.flatnonzero(new)]
        # Points with no frame are read as filling their image, so a whole one needs none.
        if not (frame.covers(image) and done.is_empty):
            added.append(Mark(Annotation(frame.envelope, FRAME)))
        return labels._replace(points=replaced(labels.points, {}, added))

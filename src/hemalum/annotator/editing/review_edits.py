"""What a person can do to a result. Each edit is a pure function of its corrections."""

from collections.abc import Callable
from typing import Annotated, Literal, NamedTuple, TypeAlias

from pydantic import BaseModel, Field
from shapely import Geometry

from hemalum.annotator.editing.edits import UndoRedo
from hemalum.annotator.editing.labels import Classed, Marks, Path, Point, Radius
from hemalum.annotator.editing.picking import cut_away, meeting, outlined, point_at, replaced, swept
from hemalum.annotator.editing.shape_edits import RefusedError
from hemalum.io.annotations import shapes
from hemalum.io.marks import Mark

Corrections: TypeAlias = Marks | None  # None until someone reviews the result


class Cells(NamedTuple):
    """What an edit needs to know of a result."""

    image: Geometry
    centroid_near: Callable[[Point, float], Point | None]
    count_in: Callable[[Mark], int]


class CorrectCell(Classed):
    """Correct the cell whose outline is nearest, within `radius`."""

    tool: Literal["cell"]
    at: Point
    radius: Radius

    def apply(self, marks: Corrections, cells: Cells) -> Corrections:
        if (centroid := cells.centroid_near(self.at, self.radius)) is None:
            raise RefusedError("No cell was found here. Click on one, or drag around several.")
        mark = self.mark(point_at(centroid))
        return marks if marks and marks[-1].shape == mark.shape else (*(marks or ()), mark)


class CorrectArea(Classed):
    """Correct all cells inside an outline, or exclude its area."""

    tool: Literal["lasso"]
    path: Path

    def apply(self, marks: Corrections, cells: Cells) -> Corrections:
        mark = self.mark(outlined(self.path, cells.image))
        if mark.shape.geometry.is_empty or not (mark.shape.ignored or cells.count_in(mark)):
            raise RefusedError("No cell has its center inside that outline.")
        return *(marks or ()), mark


class Restore(BaseModel):
    """Take back the corrections under a stroke, or with no `radius` inside an outline."""

    tool: Literal["restore"]
    path: Path
    radius: Radius | None = None

    def apply(self, marks: Corrections, cells: Cells) -> Corrections:
        area = swept(self.path, self.radius) if self.radius else shapes.area(self.path)
        if self.radius and (centroid := cells.centroid_near(self.path[0], self.radius)):
            area |= point_at(centroid).buffer(1)  # a click may touch only the cell's rim
        return marks and replaced(marks, cut_away(meeting(marks, area), area))


class Conclude(BaseModel):
    """Mark the result as reviewed as it stands, or withdraw the review and all its corrections."""

    tool: Literal["approve", "withdraw"]

    def apply(self, marks: Corrections, cells: Cells) -> Corrections:
        return (marks or ()) if self.tool == "approve" else None


ReviewEdit: TypeAlias = Annotated[
    CorrectCell | CorrectArea | Restore | Conclude | UndoRedo, Field(discriminator="tool")
]

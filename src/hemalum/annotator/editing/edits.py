"""What a person can do to an image's labels. Each edit is a pure function of them.

Edits name places, never marks, so one that could not be saved can be applied later on top of
someone else's.
"""

from typing import Annotated, Any, Literal, TypeAlias, TypeVar

from pydantic import BaseModel, Field
from shapely import Geometry

from hemalum.annotator.editing.labels import MARKED, Cluster, Colors, Example, Labels
from hemalum.annotator.editing.point_edits import Dot, Move, Reclass, Seed
from hemalum.annotator.editing.shape_edits import (
    Area,
    Brush,
    Delete,
    Erase,
    Polygon,
    RefusedError,
    Rename,
    Unlock,
)

T = TypeVar("T")


class Recolor(BaseModel):
    """Set the examples or the clusters. Only what differs from `before` is changed."""

    tool: Literal["colors"]
    examples: Annotated[list[Example] | None, Field(max_length=32)] = None
    clusters: Annotated[list[Cluster] | None, Field(max_length=32)] = None
    before: Colors | None = None  # what the edit's author saw

    def apply(self, labels: Labels, image: Geometry) -> Labels:
        now, before = labels.colors, self.before or labels.colors
        examples, clusters = now.examples, now.clusters
        if self.examples is not None:
            sides = before.examples, self.examples, examples
            examples = _merged(*({each.name: each for each in side} for side in sides))
        if self.clusters is not None:
            # Finding the clusters gives none to a class, and takes none from one.
            seen = before.clusters or [Cluster(rgb=each.rgb) for each in clusters]
            clusters = _merged(*(dict(enumerate(side)) for side in (seen, self.clusters, clusters)))
        return labels._replace(colors=Colors(examples=examples, clusters=clusters))


class UndoRedo(BaseModel):
    tool: Literal["undo", "redo"]


ShapeEdit: TypeAlias = Brush | Polygon | Area | Erase | Delete | Unlock | Rename
LabelEdit: TypeAlias = ShapeEdit | Dot | Move | Reclass | Seed | Recolor
Edit: TypeAlias = Annotated[LabelEdit | UndoRedo, Field(discriminator="tool")]

_LOCKED = "A locked shape was left as it is. To edit it, click it with Move and press Unlock."


def apply_edit(edit: LabelEdit, labels: Labels, image: Geometry) -> tuple[Labels, str | None]:
    """The labels after an edit, and a notice of anything that it was not allowed to do."""
    try:
        after = edit.apply(labels, image)
        locked = {part: [m for m in getattr(labels, part) if m.locked] for part in MARKED}
        harmed = [p for p, marks in locked.items() if set(marks).difference(getattr(after, p))]
        if not harmed or isinstance(edit, Unlock):
            return after, None
        if not hasattr(edit, "path"):  # a click is aimed at that one shape
            return labels, _LOCKED
        (part,) = harmed
        free = tuple(mark for mark in getattr(labels, part) if not mark.locked)
        changed = getattr(edit.apply(labels.having(part, free), image), part)
    except RefusedError as refusal:
        return labels, str(refusal)
    return labels if changed == free else labels.having(part, (*locked[part], *changed)), _LOCKED


def _merged(before: dict[Any, T], mine: dict[Any, T], now: dict[Any, T]) -> list[T]:
    """My changes of `before`, on top of `now`."""
    changed = {key: item for key, item in mine.items() if before.get(key) != item}
    removed = before.keys() - mine.keys()
    return [item for key, item in (now | changed).items() if key not in removed]

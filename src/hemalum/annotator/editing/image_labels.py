"""One image's labels: on disk before an edit counts, with undo and a revision."""

import secrets
import threading
from collections import deque
from pathlib import Path
from typing import Any, NamedTuple

import shapely

from hemalum.annotator.editing.edits import Edit, UndoRedo
from hemalum.annotator.editing.labels import MARKED, Labels, Marks, read_colors
from hemalum.core.errors import HemalumError
from hemalum.io.dataset_writer import DatasetWriter, Place
from hemalum.io.files import write_bytes
from hemalum.io.marks import GEOJSON, TABLES, Mark, as_csv, as_geojson, read_marks
from hemalum.io.results import stamps
from hemalum.slides.reader import Slide

UNDO_STEPS = 200


class ConflictError(HemalumError):
    """The labels changed after the edit's author last saw them."""


class Revision(NamedTuple):
    name: str
    labels: Labels
    can_undo: bool
    can_redo: bool
    notes: list[str]


class ImageLabels:
    """Thread-safe. Files that another program changes are read again, never written over."""

    def __init__(self, writer: DatasetWriter, place: Place, slide: Slide) -> None:
        self._writer, self._place = writer, place
        self._image = shapely.box(0, 0, slide.width, slide.height)
        self._slide = slide
        self._copy = not slide.is_slide and len(slide.files) == 1
        self._lock = threading.Lock()
        self._past: deque[Labels] = deque(maxlen=UNDO_STEPS)
        self._future: list[Labels] = []
        self._stamps: dict[str, Any] | None = None

    def read(self) -> Revision:
        with self._lock:
            self._refresh()
            return self._revision()

    def edit(self, revision: str, edit: Edit) -> tuple[Labels, Revision]:
        """Save an edit of `revision`. Returns the labels before it, and what follows."""
        with self._lock:
            self._refresh()
            if revision != self._name:
                raise ConflictError("this image's labels were changed in another tab or program")
            before = self._labels
            if isinstance(edit, UndoRedo):
                undo = edit.tool == "undo"
                source, target = (self._past, self._future) if undo else (self._future, self._past)
                if source:
                    self._save(source[-1])
                    source.pop()
                    target.append(before)
            elif (after := edit.apply(before, self._image)) != before:
                self._save(after)
                self._past.append(before)
                self._future.clear()
            return before, self._revision()

    def _revision(self) -> Revision:
        return Revision(self._name, self._labels, bool(self._past), bool(self._future), self._notes)

    def _files(self) -> dict[str, Path | None]:
        found = {part: self._writer.file_of(self._place, part) for part in MARKED}
        return found | {"colors": self._writer.colors_of(self._place)}

    def _refresh(self) -> None:
        files = self._files()
        now = stamps(filter(None, files.values()))
        if now == self._stamps:
            return
        shapes, points = (
            read_marks(path, self._slide) if (path := files[part]) else [] for part in MARKED
        )
        colors = read_colors(self._writer.colors_of(self._place))
        self._labels = Labels(tuple(shapes), _single(points), colors)
        self._name, self._stamps = secrets.token_hex(8), now
        self._past.clear()
        self._future.clear()
        self._foreign = set(MARKED)  # until they are seen to be in our own form
        self._notes = []
        if self._writer.file_of(self._place, "masks"):
            self._notes.append(
                "This image has a mask in the dataset. Training reads the mask, not drawn shapes."
            )

    def _save(self, labels: Labels) -> None:
        self._writer.enter(self._place, copy=self._copy)
        files = self._files()
        if labels.colors != self._labels.colors:
            content = labels.colors.model_dump_json(indent=1).encode()
            write_bytes(self._writer.colors_of(self._place), content)
        if labels.annotations != self._labels.annotations:
            self._write("annotations", labels.annotations, files["annotations"])
        if labels.points != self._labels.points:
            self._write("points", labels.points, files["points"])
        self._labels, self._name = labels, secrets.token_hex(8)
        self._stamps = stamps(filter(None, self._files().values()))

    def _write(self, part: str, marks: Marks, old: Path | None) -> None:
        table = part == "points" and (old is None or old.suffix.lower() in TABLES)
        encode, suffixes = (as_csv, TABLES[:1]) if table else (as_geojson, GEOJSON)
        path = self._writer.folder / part / f"{self._place.name}{suffixes[0]}"
        if old and old.suffix.lower() in suffixes:
            path = old
        if (
            old
            and part in self._foreign
            and old.read_bytes() != encode(getattr(self._labels, part))
        ):
            kept = self._writer.keep_original(old).relative_to(self._writer.folder)
            self._notes = [*self._notes, f"{old.name}, as it was before, is kept as {kept}."]
        self._foreign.discard(part)
        if marks:  # an empty file would say that the image holds nothing
            write_bytes(path, encode(marks))
        if old and (old != path or not marks):
            old.unlink()


def _single(marks: list[Mark]) -> Marks:
    """Sets of points as single ones, so that each can be moved."""
    single: list[Mark] = []
    for mark in marks:
        geometry = mark.shape.geometry
        many = geometry.geom_type == "MultiPoint"
        single += map(mark.reshaped, shapely.get_parts(geometry)) if many else [mark]
    return tuple(single)

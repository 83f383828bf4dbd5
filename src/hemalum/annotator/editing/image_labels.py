"""One image's labels: on disk before an edit counts, with undo and a revision."""

import secrets
import threading
from collections import deque
from pathlib import Path
from typing import Any, NamedTuple

import shapely

from hemalum.annotator.editing.edits import Edit, UndoRedo, apply_edit
from hemalum.annotator.editing.labels import MARKED, Colors, Labels, Marks, read_json
from hemalum.core.errors import HemalumError
from hemalum.io.dataset_writer import DatasetWriter, Place
from hemalum.io.files import write_bytes
from hemalum.io.marks import GEOJSON, TABLES, MarkFile
from hemalum.io.results import stamps
from hemalum.slides.reader import Slide

UNDO_STEPS = 200


class ConflictError(HemalumError):
    """What a request was based on has changed since its author last saw it."""


class Revision(NamedTuple):
    name: str
    labels: Labels
    can_undo: bool
    can_redo: bool
    notes: list[str]
    notice: str | None = None  # what the last edit was not allowed to do


class ImageLabels:
    """Thread-safe. Files that another program changes are read again, never written over."""

    def __init__(self, writer: DatasetWriter, place: Place, slide: Slide) -> None:
        self._writer, self._place, self._slide = writer, place, slide
        self.image = shapely.box(0, 0, slide.width, slide.height)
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
            before, notice = self._labels, None
            if isinstance(edit, UndoRedo):
                undo = edit.tool == "undo"
                source, target = (self._past, self._future) if undo else (self._future, self._past)
                if source:
                    self._save(source[-1])
                    source.pop()
                    target.append(before)
            else:
                after, notice = apply_edit(edit, before, self.image)
                if after != before:
                    self._save(after)
                    self._past.append(before)
                    self._future.clear()
            return before, self._revision()._replace(notice=notice)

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
        read = {p: MarkFile(files[p], self._slide, single_points=p == "points") for p in MARKED}
        colors = read_json(self._writer.colors_of(self._place), Colors)
        shapes, points, areas = (read[part].marks for part in MARKED)
        self._read, self._labels = read, Labels(shapes, points, areas, colors)
        self._name, self._stamps = secrets.token_hex(8), now
        self._past.clear()
        self._future.clear()
        self._unedited = set(MARKED)
        self._notes = []
        if self._writer.file_of(self._place, "masks"):
            self._notes.append(
                "This image has a mask in the dataset. Training reads the mask, not drawn shapes."
            )

    def _save(self, labels: Labels) -> None:
        slide = self._slide
        self._writer.enter(self._place, copy=not slide.is_slide and len(slide.files) == 1)
        files = self._files()
        if labels.colors != self._labels.colors:
            content = labels.colors.model_dump_json(indent=1).encode()
            write_bytes(self._writer.colors_of(self._place), content)
        for part in MARKED:
            if (marks := getattr(labels, part)) != getattr(self._labels, part):
                self._write(part, marks, files[part])
        self._labels, self._name = labels, secrets.token_hex(8)
        self._stamps = stamps(filter(None, self._files().values()))

    def _write(self, part: str, marks: Marks, old: Path | None) -> None:
        read = self._read[part]
        table = part == "points" and (not read.path or read.path.suffix.lower() in TABLES)
        encode, suffixes = (read.as_csv, TABLES[:1]) if table else (read.as_geojson, GEOJSON)
        if old and part in self._unedited and read.data != encode(read.marks):
            kept = self._writer.keep_original(old).relative_to(self._writer.folder)
            self._notes = [*self._notes, f"{old.name}, as it was before, is kept as {kept}."]
        self._unedited.discard(part)
        path: Path | None = None  # an empty file would say that the image holds nothing
        if read.path and marks == read.marks:  # all edits are undone
            write_bytes(path := read.path, read.data)
        elif marks:
            path = self._writer.folder / part / f"{self._place.name}{suffixes[0]}"
            path = read.path if read.path and read.path.suffix.lower() in suffixes else path
            write_bytes(path, encode(marks))
        if old and old != path:
            old.unlink()

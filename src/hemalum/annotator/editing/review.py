"""One result under review: corrections on disk before they count, and the tables soon after."""

import secrets
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely

from hemalum.annotator.editing.edits import UndoRedo
from hemalum.annotator.editing.image_labels import UNDO_STEPS, ConflictError
from hemalum.annotator.editing.labels import Point
from hemalum.annotator.editing.review_edits import Cells, Corrections, ReviewEdit
from hemalum.annotator.editing.shape_edits import RefusedError
from hemalum.core.arrays import Array, Box
from hemalum.core.errors import HemalumError
from hemalum.core.geometry import footprint, trace
from hemalum.io.cell_arrays import read_cell_arrays
from hemalum.io.corrections import CORRECTIONS, CorrectionFile
from hemalum.io.ledger import hold
from hemalum.io.results import Record, stamps
from hemalum.report.folder import write_folder
from hemalum.review.cells import Corrected, Corrector
from hemalum.review.records import REVIEWED, saved_changes
from hemalum.review.recount import recount
from hemalum.scoring.zones import CORE, INNER

PAUSE = 0.3  # seconds with no correction, after which the folder's tables are written

_publisher = ThreadPoolExecutor(1)  # it finishes its work before the program ends
_writing = threading.Lock()  # taking a folder sweeps away any file that is half written


class Reviewed(NamedTuple):
    """A result as it stands. Its `record` lacks the hot spot and zones until it is published."""

    revision: str
    corrections: Corrections
    cells: Corrected
    record: Record
    can_undo: bool
    can_redo: bool
    is_redone: bool  # whether it was run again, to another result, since it was reviewed
    is_published: bool  # whether its figures are whole
    notice: str | None = None


class Review:
    """Thread-safe. Corrections that another program changes are read again, never written over."""

    _now: Reviewed

    def __init__(
        self,
        folder: Path,
        record: Record,
        centroid_near: Callable[[Point, float], Point | None],
    ) -> None:
        self._folder, self._record = folder, record
        self.corrector = corrector = Corrector(read_cell_arrays(folder), record)
        whole = footprint(Box(0, 0, record["width"], record["height"]))
        self._cells = Cells(whole, centroid_near, lambda mark: len(corrector.rows_of(mark)))
        self._lock = threading.RLock()
        self._past: deque[Corrections] = deque(maxlen=UNDO_STEPS)
        self._future: list[Corrections] = []
        self._stamps: object = None
        self._publishing: Future[None] | None = None

    def read(self) -> Reviewed:
        with self._lock:
            if (now := stamps([self._folder / CORRECTIONS])) != self._stamps:
                self._load()
                self._stamps = now
            return self._now

    def edit(self, revision: str, edit: ReviewEdit) -> tuple[Corrections, Reviewed]:
        """Save an edit of `revision`. Returns the corrections before it, and what follows."""
        with self._lock:
            if revision != self.read().revision:
                raise ConflictError("this result was changed in another tab or program")
            before = self._now.corrections
            if isinstance(edit, UndoRedo):
                undo = edit.tool == "undo"
                source, target = (self._past, self._future) if undo else (self._future, self._past)
                if not source:
                    return before, self._now
                self._save(source[-1])
                after = source.pop()
                target.append(before)
            else:
                try:
                    after = edit.apply(before, self._cells)
                except RefusedError as refusal:
                    return before, self._now._replace(notice=str(refusal))
                if after == before and not self._now.is_redone:
                    return before, self._now
                self._save(after)
                self._past.append(before)
                self._future.clear()
            self._show(after)
            self._publish_soon()
            return before, self._now

    def published(self) -> Reviewed:
        """The result once the folder's tables have it. After a failure, they are tried again."""
        with self._lock:
            self.read()
            if (last := self._publishing) and last.done() and last.exception():
                self._publish_soon()
        while (awaited := self._publishing) is not None:
            awaited.result()
            if awaited is self._publishing:
                break
        return self.read()

    def tumor(self) -> list[Array]:
        """The rings around the tumor that the cells make as they stand, or that was drawn."""
        grid, placed = self.corrector.cells.grid, self.corrector.placed(self.read().cells)
        if grid is None or placed is None:
            return []
        areas = trace(np.isin(placed[1].zone_map, (CORE, INNER)))
        rings = map(shapely.get_coordinates, shapely.get_rings(shapely.get_parts(areas)))
        return [((ring + grid.window[:2]) * grid.step).round(1) for ring in rings]

    def _load(self) -> None:
        self._file = file = CorrectionFile(self._folder, self._record)
        self._past.clear()
        self._future.clear()
        self._show(file.marks if file.path else None, is_redone=file.is_redone)
        saved = saved_changes(self._folder, self._record)
        if saved and _time(self._folder.parent / "summary.csv") >= _time(self._folder / REVIEWED):
            self._now = self._now._replace(record=self._record | saved, is_published=True)
        elif file.path or (self._folder / REVIEWED).exists():
            self._publish_soon()  # the last server may have been killed before it could

    def _save(self, corrections: Corrections) -> None:
        with _writing:
            if corrections is None:
                self._file.place.unlink(missing_ok=True)
            else:
                self._file.write(corrections)
        self._stamps = stamps([self._file.place])

    def _show(self, corrections: Corrections, *, is_redone: bool = False) -> None:
        cells, record = self.corrector.corrected(corrections or ()), self._record
        if corrections is not None:
            record = record | {"hotspot": None} | recount(self.corrector, cells, quick=True)
        history = bool(self._past), bool(self._future)
        state = *history, is_redone, corrections is None
        self._now = Reviewed(secrets.token_hex(8), corrections, cells, record, *state)

    def _publish_soon(self) -> None:
        due = time.monotonic() + PAUSE
        self._publishing = _publisher.submit(self._publish, self._now.revision, due)

    def _publish(self, revision: str, due: float) -> None:
        time.sleep(max(0, due - time.monotonic()))
        if revision != self._now.revision:
            return
        with ExitStack() as held:
            with _writing:
                ledger = held.enter_context(hold(self._folder.parent, self._record["command"]))
            records, _ = write_folder(ledger)
        own = [r for r in records if r["name"] == self._folder.name and r["status"] == "ok"]
        if not own:
            raise HemalumError("this input's last run did not finish; run it again")
        with self._lock:
            if revision == self._now.revision:
                self._now = self._now._replace(record=own[0], is_published=True)


def _time(path: Path) -> float:
    return path.stat().st_mtime if path.exists() else 0

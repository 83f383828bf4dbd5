"""The results of earlier runs: finding each input's, and reading them as they are shown."""

import io
import threading
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import shapely
from PIL import Image

from hemalum.annotator.editing.labels import Point
from hemalum.annotator.editing.layers import Layer, Shown, class_layer, nucleus_layers, shown_cells
from hemalum.annotator.editing.review import Review, Reviewed
from hemalum.annotator.editing.viewport import tile_box
from hemalum.core.arrays import Box
from hemalum.core.errors import HemalumError, UsageError
from hemalum.io.cell_arrays import CELL_ARRAYS
from hemalum.io.ledger import read_ledger
from hemalum.io.nucleus_index import CELL, NucleusIndex
from hemalum.io.results import RECORD, Record, printable, read_record, stamps
from hemalum.io.summary import read_results
from hemalum.slides.reader import Slide
from hemalum.tissue.outline import NOMINAL_MPP

NUCLEUS_MICRONS = 20  # no outline reaches farther from its centroid

Scene: TypeAlias = tuple[Path, int | None]


class Result:
    """One input's results from one run. Thread-safe. Nothing is read before it is shown."""

    def __init__(self, folder: Path, record: Record, image: Path) -> None:
        self.folder, self.record, self.image = folder, record, image
        self._stamps = stamps([folder / RECORD])
        self._lock = threading.RLock()
        self._drawn: tuple[str | None, Shown, list[Layer]] | None = None

    def renewed(self) -> "Result":
        """Itself, or the result of a run that has since replaced it."""
        if stamps([self.folder / RECORD]) == self._stamps:
            return self
        record = read_record(self.folder)
        return Result(self.folder, record, self.image) if record else self

    @property
    def has_nuclei(self) -> bool:
        return "nuclei.csv" in self.record["files"]

    @property
    def nuclei(self) -> NucleusIndex:
        with self._lock:
            return self._nuclei

    @property
    def review(self) -> Review:
        if CELL_ARRAYS not in self.record["files"]:
            raise HemalumError("this result is from an earlier hemalum; run its command again")
        with self._lock:
            return self._review

    def reviewed(self) -> Reviewed | None:
        """The result with its corrections, if it is one that can have any."""
        return self.review.read() if CELL_ARRAYS in self.record["files"] else None

    @property
    def shown(self) -> Shown:
        return self._current()[0]

    @property
    def layers(self) -> dict[str, Layer]:
        with self._lock:
            found = [*self._class_layers, *(self._current()[1] if self.has_nuclei else ())]
        return {layer.kind: layer for layer in found}

    def tile(self, kind: str, level: int, column: int, row: int) -> bytes:
        """A PNG of a layer shrunk by 2 to the power of `level`."""
        box = tile_box(self.record["width"], self.record["height"], level, column, row)
        pixels, encoded = self.layers[kind].draw(box, 2**level), io.BytesIO()
        Image.fromarray(pixels).save(encoded, "PNG", compress_level=1)
        return encoded.getvalue()

    def outlines(self, column: int, row: int) -> dict[str, Any]:
        """The nuclei of one square of `CELL` pixels: their rows, classes and outlines."""
        rows = self.nuclei.rows_in(Box(column * CELL, row * CELL, CELL, CELL))
        outlines = [self.nuclei.describe(each)[0] for each in rows.tolist()]
        return {"rows": rows, "classes": self.shown.class_index[rows], "outlines": outlines}

    def _current(self) -> tuple[Shown, list[Layer]]:
        with self._lock:
            now = self.reviewed()
            revision = now.revision if now else None
            if self._drawn is None or self._drawn[0] != revision:
                shown = shown_cells(self.nuclei, self.record, now.cells if now else None)
                self._drawn = revision, shown, nucleus_layers(self.nuclei, self.record, shown)
            return self._drawn[1:]

    @cached_property
    def _nuclei(self) -> NucleusIndex:
        return NucleusIndex(self.folder)

    @cached_property
    def _review(self) -> Review:
        nuclei, mpp = self.nuclei, self.record["mpp"] or NOMINAL_MPP

        def centroid_near(at: Point, radius: float) -> Point | None:
            reach = int(radius + NUCLEUS_MICRONS / mpp)
            rows = nuclei.rows_in(Box(int(at[0]), int(at[1]), 1, 1).grown(reach))
            rows = rows[np.hypot(nuclei.x[rows] - at[0], nuclei.y[rows] - at[1]).argsort()[:8]]
            outlines = [shapely.Polygon(nuclei.describe(row)[0]) for row in rows.tolist()]
            apart = shapely.distance(outlines, shapely.Point(at))
            if not (apart <= radius).any():
                return None
            return float(nuclei.x[row := rows[apart.argmin()]]), float(nuclei.y[row])

        return Review(self.folder, self.record, centroid_near)

    @cached_property
    def _class_layers(self) -> list[Layer]:
        kinds = (k for k in ("components", "regions") if f"{k}.ome.tif" in self.record["files"])
        return [class_layer(kind, self.folder, self.record) for kind in kinds]


def find_results(folders: Sequence[Path], paths: Sequence[Path]) -> dict[Scene, list[Result]]:
    """Each input's finished results. A file that has moved is known by its name, size and time."""
    wanted: dict[Any, Path] = {_identity(path, stamps([path])): path for path in paths}
    wanted |= {printable(path): path for path in paths}
    found: dict[Scene, list[Result]] = {}
    for folder in folders:
        if (ledger := read_ledger(folder)) is None:
            raise UsageError(f"--results {folder}: not the -o folder of an earlier run")
        before = sum(map(len, found.values()))
        for record in (each for each in read_results(ledger) if each["status"] == "ok"):
            earlier = Path(record["path"])
            if path := wanted.get(record["path"]) or wanted.get(
                _identity(earlier, record["sources"])
            ):
                found.setdefault((path, record["scene"]), []).append(
                    Result(folder / record["name"], record, path)
                )
        if sum(map(len, found.values())) == before:
            raise UsageError(f"--results {folder}: holds no results for these inputs")
    return found


def require_fit(result: Result, slide: Slide) -> None:
    """Refuse results of a file that has since been replaced. A copy may have a new time."""
    record, (now,) = result.record, stamps([slide.path or ""]).values()
    then = record["sources"].get(record["path"])
    resized = (record["width"], record["height"]) != (slide.width, slide.height)
    if resized or (then and now and then[0] != now[0]):
        raise HemalumError("The image has changed since this run, so its results are not shown.")


def _identity(path: Path, stamped: dict[str, list[int] | None]) -> tuple[Any, ...]:
    stamp = stamped.get(printable(path))
    return (path.name, *stamp) if stamp else (path,)

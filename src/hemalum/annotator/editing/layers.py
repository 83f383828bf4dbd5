"""The results of earlier runs, as layers over their slides."""

import io
import math
import threading
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from PIL import Image

from hemalum.annotator.editing.viewport import tile_box
from hemalum.core.arrays import Array, Box
from hemalum.core.errors import HemalumError, UsageError
from hemalum.core.palette import UNCLASSED
from hemalum.core.planes import LabelPlane
from hemalum.io.label_pyramid import LabelPyramid
from hemalum.io.ledger import read_ledger
from hemalum.io.nucleus_files import plain_classes
from hemalum.io.nucleus_index import CELL, NucleusIndex
from hemalum.io.results import Record, printable, stamps
from hemalum.io.summary import read_results
from hemalum.pipeline.cell_pictures import heat_colors, heat_legend
from hemalum.scoring.heatmap import percent_map
from hemalum.slides.reader import Slide
from hemalum.tissue.outline import NOMINAL_MPP

HEAT_MPP = 4.0
MAX_HEAT_SIDE = 3000
DOT_MICRONS = 5.0  # a nucleus that is too small on the screen for its outline

Color = Sequence[int]
Reader = Callable[[Box, int], Array]


class Layer(NamedTuple):
    """`draw` gives the RGBA pixels of a box at a downsample."""

    kind: str
    legend: list[tuple[str, Color]]
    draw: Reader


class Result:
    """One input's results from one run. Nothing is read before it is shown."""

    def __init__(self, folder: Path, record: Record) -> None:
        self.folder, self.record = folder, record
        self._mpp = record["mpp"] or NOMINAL_MPP
        self._lock = threading.RLock()

    @property
    def layers(self) -> dict[str, Layer]:
        with self._lock:
            return self._layers

    @property
    def nuclei(self) -> NucleusIndex:
        with self._lock:
            return self._nuclei

    def tile(self, kind: str, level: int, column: int, row: int) -> bytes:
        """A PNG of a layer shrunk by 2 to the power of `level`."""
        box = tile_box(self.record["width"], self.record["height"], level, column, row)
        encoded = io.BytesIO()
        Image.fromarray(self.layers[kind].draw(box, 2**level)).save(
            encoded, "PNG", compress_level=1
        )
        return encoded.getvalue()

    def outlines(self, column: int, row: int) -> dict[str, Any]:
        """The nuclei of one square of `CELL` pixels: their rows, classes and outlines."""
        rows = self.nuclei.rows_in(Box(column * CELL, row * CELL, CELL, CELL))
        outlines = [self.nuclei.describe(each)[0] for each in rows.tolist()]
        return {"rows": rows, "classes": self.nuclei.class_index[rows], "outlines": outlines}

    @cached_property
    def _nuclei(self) -> NucleusIndex:
        return NucleusIndex(self.folder)

    @cached_property
    def _layers(self) -> dict[str, Layer]:
        files = self.record["files"]
        found = [self._classes(k) for k in ("components", "regions") if f"{k}.ome.tif" in files]
        if "nuclei.csv" in files:
            found += [self._dots(), *self._heat()]  # dense dots would hide the map
        return {layer.kind: layer for layer in found}

    def _classes(self, kind: str) -> Layer:
        pyramid, classes = LabelPyramid(self.folder / f"{kind}.ome.tif"), self.record["classes"]
        colors = {each["value"]: each["color"] for each in classes}
        legend = [(each["name"], each["color"]) for each in classes]
        return Layer(kind, legend, _painter(pyramid.read, colors))

    def _dots(self) -> Layer:
        """Each pixel has the mean color of the nuclei in it, and is as opaque as they are dense."""
        nuclei = self.nuclei
        legend: list[tuple[str, Color]] = [("Nucleus", UNCLASSED)]
        if any(nuclei.classes):
            legend = list(plain_classes(nuclei.classes))
        colors = np.array([(*color, 1) for _, color in legend], np.float32)

        def draw(box: Box, step: int) -> Array:
            side = DOT_MICRONS / self._mpp / step
            reach = min(16, int(side / 2))
            around = box.grown(reach)
            rows = nuclei.rows_in(Box(*(edge * step for edge in around)))
            x, y = (nuclei.x[rows] // step).astype(int), (nuclei.y[rows] // step).astype(int)
            pixels = (y - around.y) * around.width + x - around.x
            size, classes = around.height * around.width, nuclei.class_index[rows]
            planes = [np.bincount(pixels, channel[classes], size) for channel in colors.T]
            sums: Array = np.stack(planes, axis=1, dtype=np.float32).reshape(
                around.height, around.width, 4
            )
            if reach:
                dot = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * reach + 1,) * 2)
                sums = cv2.filter2D(sums, -1, dot.astype(np.float32)).round()
            sums = sums[box.relative_to(around).slices]
            cover = (sums[..., 3:] * min(1, 4 * side**2)).clip(0, 1)
            return np.dstack([sums[..., :3] / np.maximum(sums[..., 3:], 1), 255 * cover]).astype(
                "u1"
            )

        return Layer("nuclei", legend, draw)

    def _heat(self) -> list[Layer]:
        nuclei, size = self.nuclei, (self.record["height"], self.record["width"])
        if "positive" not in nuclei.classes:
            return []
        step = max(HEAT_MPP / self._mpp, max(size) / MAX_HEAT_SIDE)
        positive = nuclei.class_index == nuclei.classes.index("positive")
        shape = tuple(math.ceil(side / step) for side in size)
        percent = percent_map(
            nuclei.x / step, nuclei.y / step, positive, shape, mpp=self._mpp * step
        )
        if not (known := np.isfinite(percent)).any():
            return []
        levels = np.where(known, 2 * percent.clip(0, 100), 255).astype(np.uint8)  # half percents
        colors = dict(enumerate(heat_colors(np.arange(201) / 2).tolist()))
        draw = _painter(LabelPlane.of(levels, step).read, colors)
        return [Layer("heat", list(heat_legend().items()), draw)]


def _painter(read: Reader, colors: dict[int, Color]) -> Reader:
    """Labels as RGBA. Those with no color are clear."""
    palette = np.zeros((256, 4), np.uint8)
    for number, color in colors.items():
        palette[number] = *color, 255
    return lambda box, step: palette.take(read(box, step), axis=0)


def find_results(folders: Sequence[Path], paths: Sequence[Path]) -> dict[Path, list[Result]]:
    """Each input's finished results. A file that has moved is known by its name, size and time."""
    wanted: dict[Any, Path] = {_identity(path, stamps([path])): path for path in paths}
    wanted |= {printable(path): path for path in paths}
    found: dict[Path, list[Result]] = {}
    for folder in folders:
        if (ledger := read_ledger(folder)) is None:
            raise UsageError(f"--results {folder}: not the -o folder of an earlier run")
        before = sum(map(len, found.values()))
        for record in (each for each in read_results(ledger) if each["status"] == "ok"):
            earlier = Path(record["path"])
            if path := wanted.get(record["path"]) or wanted.get(
                _identity(earlier, record["sources"])
            ):
                found.setdefault(path, []).append(Result(folder / record["name"], record))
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

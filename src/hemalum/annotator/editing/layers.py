"""The results of earlier runs, as layers over their slides."""

import math
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from hemalum.core.arrays import Array, Box, Mask
from hemalum.core.cells import CellTable
from hemalum.core.palette import NAMED, UNCLASSED
from hemalum.core.planes import LabelPlane
from hemalum.io.label_pyramid import LabelPyramid
from hemalum.io.nucleus_files import path_classes, plain_classes
from hemalum.io.nucleus_index import NucleusIndex
from hemalum.io.results import Record
from hemalum.pipeline.cell_pictures import heat_colors, heat_legend
from hemalum.review.cells import Corrected
from hemalum.scoring.heatmap import percent_map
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


class Shown(NamedTuple):
    """A result's nuclei as they are drawn: each one's place in `legend`, and what it counts as."""

    legend: list[tuple[str, Color]]
    class_index: Array
    counted: Mask
    positive: Mask | None


def shown_cells(nuclei: NucleusIndex, record: Record, now: Corrected | None) -> Shown:
    """With `now`, in the classes of `nuclei.geojson`. Without it, all cells counted."""
    classes, index = nuclei.classes, nuclei.class_index
    if now is None:
        legend = list(plain_classes(classes)) if any(classes) else [("Nucleus", UNCLASSED)]
        positive = index == classes.index("positive") if "positive" in classes else None
        return Shown(list(legend), index, np.ones(len(index), bool), positive)
    cells = CellTable.of(x=nuclei.x).with_category(
        "type", now.type_index, record["counting"]["types"]
    )
    if positive_known := bool(record["counting"]["marker"]):
        cells = cells.with_columns(grade=now.grade)
        cells = cells.with_category("class", now.grade.clip(0, 1), ("negative", "positive"))
    elif any(classes):
        cells = cells.with_category("class", index, classes)
    named, index = path_classes(cells)
    return Shown(
        [*named, ("Excluded", NAMED["ignore*"])],
        np.where(now.excluded, len(named), index),
        now.counted,
        now.grade > 0 if positive_known else None,
    )


def class_layer(kind: str, folder: Path, record: Record) -> Layer:
    pyramid, classes = LabelPyramid(folder / f"{kind}.ome.tif"), record["classes"]
    colors = {each["value"]: each["color"] for each in classes}
    legend = [(each["name"], each["color"]) for each in classes]
    return Layer(kind, legend, _painter(pyramid.read, colors))


def nucleus_layers(nuclei: NucleusIndex, record: Record, shown: Shown) -> list[Layer]:
    """The lowest first, since dense dots would hide a map. Maps are made when first drawn."""
    mpp = record["mpp"] or NOMINAL_MPP
    layers = [_dots(nuclei, shown, mpp)]
    if shown.positive is not None:
        layers.append(_heat(nuclei, shown, (record["height"], record["width"]), mpp))
    return layers


def _dots(nuclei: NucleusIndex, shown: Shown, mpp: float) -> Layer:
    """Each pixel has the mean color of the nuclei in it, and is as opaque as they are dense."""
    colors = np.array([(*color, 1) for _, color in shown.legend], np.float32)

    def draw(box: Box, step: int) -> Array:
        side = DOT_MICRONS / mpp / step
        reach = min(16, int(side / 2))
        around = box.grown(reach)
        rows = nuclei.rows_in(Box(*(edge * step for edge in around)))
        x, y = (nuclei.x[rows] // step).astype(int), (nuclei.y[rows] // step).astype(int)
        pixels = (y - around.y) * around.width + x - around.x
        size, classes = around.height * around.width, shown.class_index[rows]
        planes = [np.bincount(pixels, channel[classes], size) for channel in colors.T]
        sums: Array = np.stack(planes, axis=1, dtype=np.float32)
        sums = sums.reshape(around.height, around.width, 4)
        if reach:
            dot = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * reach + 1,) * 2)
            sums = cv2.filter2D(sums, -1, dot.astype(np.float32)).round()
        sums = sums[box.relative_to(around).slices]
        cover = (sums[..., 3:] * min(1, 4 * side**2)).clip(0, 1)
        return np.dstack([sums[..., :3] / np.maximum(sums[..., 3:], 1), 255 * cover]).astype("u1")

    return Layer("nuclei", shown.legend, draw)


def _heat(nuclei: NucleusIndex, shown: Shown, size: tuple[int, int], mpp: float) -> Layer:
    step = max(HEAT_MPP / mpp, max(size) / MAX_HEAT_SIDE)

    @cache
    def plane() -> LabelPlane:
        x, y, positive = (
            np.asarray(c)[shown.counted] for c in (nuclei.x, nuclei.y, shown.positive)
        )
        shape = tuple(math.ceil(side / step) for side in size)
        percent = percent_map(x / step, y / step, positive, shape, mpp=mpp * step)
        halves = np.where(np.isfinite(percent), 2 * percent.clip(0, 100), 255)
        return LabelPlane.of(halves.astype(np.uint8), step)

    colors = dict(enumerate(heat_colors(np.arange(201) / 2).tolist()))
    draw = _painter(lambda box, downsample: plane().read(box, downsample), colors)
    return Layer("heat", list(heat_legend().items()), draw)


def _painter(read: Reader, colors: dict[int, Color]) -> Reader:
    """Labels as RGBA. Those with no color are clear."""
    palette = np.zeros((256, 4), np.uint8)
    for number, color in colors.items():
        palette[number] = *color, 255
    return lambda box, step: palette.take(read(box, step), axis=0)

"""The tiles and the gather of jobs that give each pixel a class."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import cv2
import numpy as np

from hemalum.core.arrays import RGB, Array, Box, Mask
from hemalum.core.errors import UsageError
from hemalum.core.palette import Ink
from hemalum.io.ome import EncodedTile, encode_tile, write_pyramid
from hemalum.io.saving import take_folder
from hemalum.pipeline import pictures
from hemalum.pipeline.context import SlideContext
from hemalum.pipeline.job import Outcome, Picture, Row, Run, Task, describe_model
from hemalum.pipeline.labels import TILE, LazyLabels, label_image
from hemalum.pipeline.tally import Counts, Tally
from hemalum.pipeline.tiles import grid
from hemalum.pipeline.within import EVERYTHING, Scope
from hemalum.slides.reader import Slide


class PixelClass(NamedTuple):
    value: int
    name: str
    color: Ink


@dataclass(frozen=True)
class ClassMap:
    """Labels for any box of a slide. `classify` sees only boxes that hold something to analyze."""

    context: SlideContext
    classify: Callable[[Box], Array]
    classes: Sequence[PixelClass]
    unanalyzed: int

    def __call__(self, box: Box) -> Array:
        context = self.context
        if not context.wants(box):
            return np.full((box.height, box.width), self.unanalyzed, np.uint8)
        labels = self.classify(box)
        if not context.tissue.mask[context.tissue.cells(box).slices].all():
            np.copyto(labels, self.unanalyzed, where=~context.tissue.mask_in(box))
        if context.selection:
            np.copyto(labels, self.unanalyzed, where=~context.selection.mask_in(box))
        return labels


class AreaResult:
    """What `Components` and `Regions` share. Nothing is counted before it is asked for."""

    _FILE: ClassVar[str]

    def __init__(self, class_map: ClassMap, run: Run, checks: Sequence[str] = ()) -> None:
        context = class_map.context
        if context.selection and context.selection.type_model:
            raise UsageError(
                "a cell-types model chooses nuclei, not pixels; use it with nuclei or score"
            )
        self._map, self._run = class_map, run
        #: The pixel size in µm, if it is stated.
        self.mpp = context.slide.mpp
        #: Reasons to doubt the result, in plain words.
        self.checks = [*context.checks(), *checks]

    @cached_property
    def labels(self) -> Array | LazyLabels:
        """Each pixel's class, as uint8 of the input's full size; lazy for a slide."""
        return label_image(self._map.context.slide, self._map, np.uint8)

    @property
    def figures(self) -> Row:
        """Each class's area, in pixels and mm², and share (0 to 1), as in `summary.csv`."""
        return self._outcome.figures

    @property
    def shares(self) -> dict[str, float | None]:
        """Each class's share of the analyzed pixels, from 0 to 1; None with no tissue."""
        return {each.name: self.figures[f"{each.name}_share"] for each in self._map.classes}

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the label image into `folder`."""
        folder = take_folder(folder, self._map.context.slide)
        self._outcome = paint_classes(self._map, self._run, folder / self._FILE)

    @cached_property
    def _outcome(self) -> Outcome:
        return paint_classes(self._map, self._run)

    def _repr_png_(self) -> bytes:
        return pictures.png(self._outcome.pictures, self._map.context.slide.mpp)


@dataclass(frozen=True)
class AreaJob:
    """What `segment` and `regions` share as jobs."""

    model: Any
    model_name: str
    scope: Scope = EVERYTHING
    beside: ClassVar[tuple[str, ...]] = ()
    result: ClassVar[Callable[..., AreaResult]]

    @property
    def columns(self) -> tuple[str, ...]:
        units = "area_px", "area_mm2", "share"
        return tuple(f"{name}_{unit}" for name in self.model.classes for unit in units)

    def settings(self) -> Row:
        model = describe_model(self.model, self.model_name)
        return {"model": model, "classes": self.scope.classes, "tma": self.scope.tma}

    def run(self, slide: Slide, task: Task) -> Outcome:
        result = type(self).result(slide, self.model, task.run, self.scope.given(task.within))
        result.save(task.folder)
        outcome = replace(result._outcome, checks=result.checks)
        if tma := self.scope.tma:  # the cores are different patients
            outcome.figures = dict.fromkeys(outcome.figures) | tma.figures(outcome.pieces)
        return outcome


class _Tile(NamedTuple):
    encoded: EncodedTile | None
    small: Array
    counts: Counts


def paint_classes(class_map: ClassMap, run: Run, path: Path | None = None) -> Outcome:
    """Label every tile, measure each class, and write the label pyramid if there is a `path`."""
    context, slide = class_map.context, class_map.context.slide
    rgb, step = pictures.overview(context)
    small = np.full(rgb.shape[:2], class_map.unanalyzed, np.uint8)
    tally = Tally(context, 256)
    boxes = [box for box in grid(slide.bounds(), TILE) if context.wants(box)]

    def gather() -> Iterator[tuple[Box, EncodedTile | None]]:
        tiles = run.map(
            lambda box: _tile(class_map, box, step, bool(path)), boxes, context.area or 0
        )
        for box, tile in zip(boxes, tiles, strict=True):
            small[Box(box.x // step, box.y // step, *tile.small.shape[::-1]).slices] = tile.small
            tally.add(tile.counts)
            yield box, tile.encoded

    if path:
        write_pyramid(
            path,
            gather(),
            width=slide.width,
            height=slide.height,
            mpp=slide.mpp,
            kind="labels",
            fill=class_map.unanalyzed,
        )
    else:
        deque(gather(), maxlen=0)
    outcome = tally.outcome(partial(_figures, class_map))
    outcome.details["classes"] = [each._asdict() for each in class_map.classes]
    outcome.pictures = _pictures(class_map, rgb, small, step)
    return outcome


def _tile(class_map: ClassMap, box: Box, step: int, encode: bool) -> _Tile:
    labels, context = class_map(box), class_map.context
    total, tissue, selection = _count(labels), context.tissue, context.selection
    cells = tissue.cells(box).slices
    numbers = context.pieces.labels[cells]
    present = np.flatnonzero(np.bincount(numbers.ravel()))
    if np.count_nonzero(present) == 1 and not (tissue.mask[cells] & (numbers == 0)).any():
        pieces = {int(present[-1]) - 1: total}
    else:
        numbers = tissue.enlarge(context.pieces.labels, box)
        pieces = {n - 1: _count(labels, numbers == n) for n in present[present > 0].tolist()}
    masks = selection.part_masks(box, 1.0) if selection else ()
    parts = {part: _count(labels[window], mask) for part, window, mask in masks}
    encoded = encode_tile(labels, kind="labels", fill=class_map.unanalyzed) if encode else None
    return _Tile(encoded, labels[::step, ::step].copy(), Counts(total, pieces, parts))


def _count(labels: Array, mask: Mask | None = None) -> Array:
    chosen = None if mask is None else mask.view(np.uint8)
    return cv2.calcHist([labels], [0], chosen, [256], [0, 256]).ravel().astype(np.int64)


def _figures(class_map: ClassMap, counts: Array) -> Row:
    mpp = class_map.context.slide.mpp
    pixels = {each.name: int(counts[each.value]) for each in class_map.classes}
    total = sum(pixels.values())
    figures: Row = {"analyzed_area_mm2": mpp and round(total * (mpp / 1000) ** 2, 8)}
    for name, count in pixels.items():
        figures[f"{name}_area_px"] = count
        figures[f"{name}_area_mm2"] = mpp and round(count * (mpp / 1000) ** 2, 8)
        figures[f"{name}_share"] = round(count / total, 6) if total else None
    return figures


def _pictures(class_map: ClassMap, rgb: RGB, small: Array, step: int) -> list[Picture]:
    legend = {each.name: each.color for each in class_map.classes}
    painted = _painted(class_map, rgb, small)
    shown = [Picture(rgb, "Overview", pictures.draw_extent(rgb, class_map.context, step), step)]
    shown.append(Picture(painted, "Classes", legend, step))
    for box in pictures.crop_boxes(class_map.context, class_map.context.analyzed):
        crop = class_map.context.slide.read(box)
        pair = np.hstack([crop, _painted(class_map, crop, class_map(box))])
        shown.append(Picture(pair, pictures.crop_caption(box), legend))
    return shown


def _painted(class_map: ClassMap, rgb: RGB, labels: Array) -> RGB:
    palette = np.zeros((256, 3), np.uint8)
    for each in class_map.classes:
        palette[each.value] = each.color
    painted = cv2.addWeighted(rgb, 0.25, palette.take(labels, axis=0), 0.75, 0)
    return cv2.copyTo(rgb, (labels == class_map.unanalyzed).view(np.uint8), painted)

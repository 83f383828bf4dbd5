"""The tiles and the gather of jobs that give each pixel a class."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import cv2
import numpy as np

from hemalum.core.arrays import RGB, Array, Box, Mask
from hemalum.io.ome import EncodedTile, encode_tile, write_pyramid
from hemalum.pipeline import pictures
from hemalum.pipeline.context import SlideContext
from hemalum.pipeline.job import Outcome, Picture, Row, Run, Task, describe_model
from hemalum.pipeline.labels import TILE
from hemalum.pipeline.pieces import TissueArray
from hemalum.pipeline.tiles import grid
from hemalum.slides.reader import Slide


class PixelClass(NamedTuple):
    value: int
    name: str
    color: pictures.Ink


@dataclass(frozen=True)
class Painter:
    """Labels for any box of a slide. `classify` sees only boxes that hold something to analyze."""

    survey: SlideContext
    classify: Callable[[Box], Array]
    classes: Sequence[PixelClass]
    unanalyzed: int

    def __call__(self, box: Box) -> Array:
        survey = self.survey
        if not survey.wants(box):
            return np.full((box.height, box.width), self.unanalyzed, np.uint8)
        labels = self.classify(box)
        if not survey.tissue.mask[survey.tissue.cells(box).slices].all():
            np.copyto(labels, self.unanalyzed, where=~survey.tissue.mask_in(box))
        if survey.selection:
            np.copyto(labels, self.unanalyzed, where=~survey.selection.mask_in(box))
        return labels


@dataclass(frozen=True)
class AreaJob:
    """What `segment` and `regions` share as jobs."""

    model: Any
    model_name: str
    classes: tuple[str, ...] = ()
    tma: TissueArray | None = None
    beside: ClassVar[tuple[str, ...]] = ()

    @property
    def columns(self) -> tuple[str, ...]:
        units = "area_px", "area_mm2", "share"
        return tuple(f"{name}_{unit}" for name in self.model.classes for unit in units)

    def settings(self) -> Row:
        model = describe_model(self.model, self.model_name)
        return {"model": model, "classes": self.classes, "tma": self.tma}

    def run(self, slide: Slide, task: Task) -> Outcome:
        outcome = self.paint(slide, task)
        if self.tma:  # the cores are different patients
            outcome.figures = dict.fromkeys(outcome.figures) | self.tma.figures(outcome.pieces)
        return outcome

    def paint(self, slide: Slide, task: Task) -> Outcome:
        raise NotImplementedError


class _Tile(NamedTuple):
    encoded: EncodedTile | None
    small: Array
    total: Array
    pieces: dict[int, Array]
    parts: dict[int, Array]


def paint_classes(painter: Painter, run: Run, path: Path | None = None) -> Outcome:
    """Label every tile, measure each class, and write the label pyramid if there is a `path`."""
    survey, slide = painter.survey, painter.survey.slide
    rgb, step = pictures.overview(survey)
    small = np.full(rgb.shape[:2], painter.unanalyzed, np.uint8)
    parts = survey.selection.parts if survey.selection else ()
    total = np.zeros(256, np.int64)
    by_piece, by_part = (np.zeros((n, 256), np.int64) for n in (len(survey.pieces), len(parts)))
    boxes = [box for box in grid(slide.bounds(), TILE) if survey.wants(box)]

    def gather() -> Iterator[tuple[Box, EncodedTile | None]]:
        tiles = run.map(lambda box: _tile(painter, box, step, bool(path)), boxes, survey.area or 0)
        for box, tile in zip(boxes, tiles, strict=True):
            small[Box(box.x // step, box.y // step, *tile.small.shape[::-1]).slices] = tile.small
            total[:] += tile.total
            for table, counts in ((by_piece, tile.pieces), (by_part, tile.parts)):
                for row, count in counts.items():
                    table[row] += count
            yield box, tile.encoded

    if path:
        write_pyramid(
            path,
            gather(),
            width=slide.width,
            height=slide.height,
            mpp=slide.mpp,
            kind="labels",
            fill=painter.unanalyzed,
        )
    else:
        deque(gather(), maxlen=0)
    return Outcome(
        figures=_figures(painter, total),
        checks=survey.checks(),
        details=survey.details() | {"classes": [each._asdict() for each in painter.classes]},
        pictures=_pictures(painter, rgb, small, step),
        pieces=[row | _figures(painter, n) for row, n in zip(survey.pieces, by_piece, strict=True)],
        annotations=[
            {"kind": part.kind, "annotation": part.name, "class": part.class_name}
            | _figures(painter, counts)
            for part, counts in zip(parts, by_part, strict=True)
        ],
    )


def _tile(painter: Painter, box: Box, step: int, encode: bool) -> _Tile:
    labels, tissue, selection = painter(box), painter.survey.tissue, painter.survey.selection
    total = _count(labels)
    cells = tissue.cells(box).slices
    numbers = tissue.pieces[cells]
    present = np.flatnonzero(np.bincount(numbers.ravel()))
    if np.count_nonzero(present) == 1 and not (tissue.mask[cells] & (numbers == 0)).any():
        pieces = {int(present[-1]) - 1: total}
    else:
        pieces = {
            number - 1: _count(labels, tissue.mask_of_piece(number, box))
            for number in present[present > 0].tolist()
        }
    masks = selection.part_masks(box, 1.0) if selection else ()
    parts = {part: _count(labels[window], mask) for part, window, mask in masks}
    encoded = encode_tile(labels, kind="labels", fill=painter.unanalyzed) if encode else None
    return _Tile(encoded, labels[::step, ::step].copy(), total, pieces, parts)


def _count(labels: Array, mask: Mask | None = None) -> Array:
    chosen = None if mask is None else mask.view(np.uint8)
    return cv2.calcHist([labels], [0], chosen, [256], [0, 256]).ravel().astype(np.int64)


def _figures(painter: Painter, counts: Array) -> Row:
    mpp = painter.survey.slide.mpp
    pixels = {each.name: int(counts[each.value]) for each in painter.classes}
    total = sum(pixels.values())
    figures: Row = {"analyzed_area_mm2": mpp and round(total * (mpp / 1000) ** 2, 8)}
    for name, count in pixels.items():
        figures[f"{name}_area_px"] = count
        figures[f"{name}_area_mm2"] = mpp and round(count * (mpp / 1000) ** 2, 8)
        figures[f"{name}_share"] = round(count / total, 6) if total else None
    return figures


def _pictures(painter: Painter, rgb: RGB, small: Array, step: int) -> list[Picture]:
    legend = {each.name: each.color for each in painter.classes}
    painted = _painted(painter, rgb, small)
    shown = [Picture(rgb, "Overview", pictures.draw_extent(rgb, painter.survey, step))]
    shown.append(Picture(painted, "Classes", legend))
    for box in pictures.crop_boxes(painter.survey):
        crop = painter.survey.slide.read(box)
        pair = np.hstack([crop, _painted(painter, crop, painter(box))])
        shown.append(Picture(pair, pictures.crop_caption(box), legend))
    return shown


def _painted(painter: Painter, rgb: RGB, labels: Array) -> RGB:
    palette = np.zeros((256, 3), np.uint8)
    for each in painter.classes:
        palette[each.value] = each.color
    painted = cv2.addWeighted(rgb, 0.25, palette.take(labels, axis=0), 0.75, 0)
    return cv2.copyTo(rgb, (labels == painter.unanalyzed).view(np.uint8), painted)

"""The pictures that show a result: an overview, and crops at full resolution."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from hemalum.core.arrays import RGB, Array, Box, Mask
from hemalum.core.palette import Ink
from hemalum.pipeline.context import SlideContext
from hemalum.pipeline.job import Picture
from hemalum.pipeline.scale_bar import with_scale_bar
from hemalum.pipeline.tiles import sample_boxes
from hemalum.slides.reader import Slide

OVERVIEW_SIDE = 1100
CROP_SIDE = 512
CROPS = 3
NAMED_PIECES = 20
TISSUE_EDGE: Ink = (0, 158, 115)
SELECTION_EDGE: Ink = (240, 200, 0)
_SUBPIXELS = 4  # bits


def overview_downsample(slide: Slide) -> int:
    """The least power of two that shrinks a slide to a report's overview."""
    downsample = 1
    while max(slide.width, slide.height) > OVERVIEW_SIDE * downsample:
        downsample *= 2
    return downsample


def overview(context: SlideContext) -> tuple[RGB, int]:
    """The whole slide, shrunk by a power of two that is also returned."""
    slide, tissue = context.slide, context.tissue
    downsample = overview_downsample(slide)
    bounds = slide.bounds(downsample)
    if downsample < tissue.downsample:
        return slide.read(bounds, downsample), downsample
    size = bounds.width, bounds.height
    return cv2.resize(tissue.overview, size, interpolation=cv2.INTER_AREA), downsample


def draw_extent(rgb: RGB, context: SlideContext, downsample: float) -> dict[str, Ink]:
    """Outline the tissue and the selection on an overview, name its pieces, and give the legend."""
    mask = context.tissue.mask_in(Box(0, 0, *rgb.shape[1::-1]), downsample)
    contours, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    cv2.drawContours(rgb, contours, -1, TISSUE_EDGE, 1, cv2.LINE_AA)
    outlines = context.selection.outlines(downsample) if context.selection else []
    draw_outlines(rgb, outlines, SELECTION_EDGE, width=2)
    _name_pieces(rgb, context, downsample)
    return {"tissue": TISSUE_EDGE} | ({"selected": SELECTION_EDGE} if outlines else {})


def _name_pieces(rgb: RGB, context: SlideContext, downsample: float) -> None:
    """Every core of an array, or else the largest pieces, as crumbs' names would hide the rest."""
    pieces, tissue = context.pieces.rows, context.tissue
    if len(pieces) < 2:
        return
    if "status" not in pieces[0]:
        sizes = np.bincount(context.pieces.labels[tissue.mask])[1:]
        pieces = [pieces[row] for row in np.argsort(-sizes, kind="stable")[:NAMED_PIECES]]
    font = cv2.FONT_HERSHEY_SIMPLEX
    size = max(0.35, max(rgb.shape) / OVERVIEW_SIDE * min(0.7, 7 / len(pieces) ** 0.5))
    for piece in pieces:
        name = str(piece["piece"])
        (width, height), _ = cv2.getTextSize(name, font, size, 1)
        x, y = (
            round(piece["x"] / downsample - width / 2),
            round(piece["y"] / downsample + height / 2),
        )
        cv2.rectangle(rgb, (x - 2, y - height - 2), (x + width + 1, y + 3), (255, 255, 255), -1)
        cv2.putText(rgb, name, (x, y), font, size, (0, 0, 0), 1, cv2.LINE_AA)


def draw_outlines(rgb: RGB, outlines: Sequence[Array], color: Ink, *, width: int = 1) -> None:
    """Draw closed polygons, whose coordinates count from the picture's top left corner."""
    points = [np.round((each - 0.5) * 2**_SUBPIXELS).astype(np.int32) for each in outlines]
    cv2.polylines(rgb, points, True, color, width, cv2.LINE_AA, _SUBPIXELS)


def crop_boxes(context: SlideContext, analyzed: Mask) -> list[Box]:
    """A few full-resolution windows, spread over the analyzed tissue and full of it."""
    tissue = replace(context.tissue, mask=analyzed)
    sample = sample_boxes(context.slide, tissue, size=CROP_SIDE, count=5 * CROPS)
    if len(sample) <= 4:  # the overview already shows this much at full resolution
        sample = sorted(sample, key=lambda box: -box.width * box.height)[:1]
    fullness = np.array([tissue.mask[tissue.cells(box).slices].sum() for box in sample])
    groups = np.array_split(np.arange(len(sample)), CROPS)
    return [sample[group[fullness[group].argmax()]] for group in groups if len(group)]


def crop_caption(box: Box) -> str:
    return f"Full resolution at x = {box.x}, y = {box.y}"


def png(pictures: Sequence[Picture], mpp: float | None) -> bytes:
    """The first pictures side by side, for a notebook."""
    shown = [with_scale_bar(picture, mpp).rgb for picture in pictures[:2]]
    height = min(CROP_SIDE, max(len(rgb) for rgb in shown))
    sizes = [(max(1, rgb.shape[1] * height // len(rgb)), height) for rgb in shown]
    row = [
        cv2.resize(*pair, interpolation=cv2.INTER_AREA) for pair in zip(shown, sizes, strict=True)
    ]
    return cv2.imencode(".png", np.hstack(row)[..., ::-1])[1].tobytes()

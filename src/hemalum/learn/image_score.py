"""What the evaluation of one image yields, and the pictures that show its errors."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np

from hemalum.core.arrays import RGB, Array, Box
from hemalum.core.cells import CellTable
from hemalum.pipeline.job import Picture, Row
from hemalum.pipeline.pictures import Ink, draw_outlines
from hemalum.pipeline.scale_bar import with_scale_bar
from hemalum.slides.reader import Slide

SIDE = 900
MATCHED: Ink = (0, 200, 120)
MISSED: Ink = (0, 90, 255)
EXTRA: Ink = (255, 150, 0)


@dataclass
class ImageScore:
    figures: Row
    pictures: list[Picture] = field(default_factory=list)
    confusion: Counter[tuple[str, str]] = field(default_factory=Counter)  # by true and found class
    notes: list[str] = field(default_factory=list)
    mask_numbers: set[int] = field(default_factory=set)  # of a mask of classes
    trained_on: bool = False


def point_picture(slide: Slide, truth: Array, nuclei: CellTable, pairs: Sequence[Array]) -> Picture:
    """The nuclei, colored by whether a true one matches. A large image shows its worst part."""
    missed = np.delete(truth, pairs[0], axis=0)
    extra = np.delete(np.arange(len(nuclei)), pairs[1])
    errors = np.vstack([missed, np.column_stack([nuclei.x, nuclei.y])[extra]])
    squares, counts = np.unique(errors // (SIDE // 2), axis=0, return_counts=True)
    center = (squares[counts.argmax()] + 0.5) * (SIDE // 2) if len(errors) else np.zeros(2)
    corner = np.minimum(center - SIDE // 2, (slide.width - SIDE, slide.height - SIDE)).clip(0)
    box = Box(int(corner[0]), int(corner[1]), SIDE, SIDE).clipped(slide.bounds())
    rgb, origin = slide.read(box), np.array(box[:2])
    near = (np.abs(nuclei.x - box.x - SIDE / 2) < SIDE) & (
        np.abs(nuclei.y - box.y - SIDE / 2) < SIDE
    )
    for rows, color in ((pairs[1], MATCHED), (extra, EXTRA)):
        draw_outlines(rgb, [nuclei.outline(r) - origin for r in rows[near[rows]]], color, width=2)
    for points, color, radius in ((truth, MATCHED, 2), (missed, MISSED, 5)):
        for x, y in (points - origin).astype(int).tolist():
            cv2.circle(rgb, (x, y), radius, color, -1, cv2.LINE_AA)
    caption = "Found outlines and true centers"
    if box != slide.bounds():
        caption += f", from x = {box.x}, y = {box.y}"
    legend = {"matched": MATCHED, "missed": MISSED, "not in the truth": EXTRA}
    return with_scale_bar(Picture(rgb, caption, legend), slide.mpp)


def tinted(rgb: RGB, labels: Array, colors: Sequence[Ink]) -> RGB:
    """An image with each label's color laid over it. Labels beyond `colors` are left bare."""
    palette = np.zeros((256, 3), np.uint8)
    palette[: len(colors)] = colors
    mixed = cv2.addWeighted(rgb, 0.5, palette[labels], 0.5, 0)
    return np.where((labels < len(colors))[..., None], mixed, rgb)

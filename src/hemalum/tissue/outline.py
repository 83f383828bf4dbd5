"""Where the tissue is: the first part of every survey."""

import math
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from hemalum.core.arrays import RGB, Array, Box, Color, Mask
from hemalum.stains.staining import Stain
from hemalum.tissue.morphology import dilate, erode, fill_holes

NOMINAL_MPP = 0.5  # stands in for a pixel size that is neither stated nor estimated
GAP_MICRONS = 24  # a narrower cleft belongs to the tissue
PIECE_MICRONS = 48  # tissue this far apart is two pieces
MAX_LUMEN_MICRONS2 = 500_000
MAX_SPECK_MICRONS2 = 3_000  # about twenty cells
SMEAR = 0.1  # specks that make up this share of the tissue are the specimen, not debris
FRAME_LEVELS = 32  # beside an overlay, a pixel this near its color is part of it


@dataclass(frozen=True)
class Tissue:
    """A slide's glass color, stain and tissue, on an overview shrunk by `downsample`."""

    glass: Color
    stain: Stain
    overview: RGB
    downsample: float
    mask: Mask  # tissue with its lumens; no ink, dirt, overlay or outer glass
    pieces: Array  # separate pieces numbered from 1 in reading order, 0 elsewhere
    ink: Mask  # pen, margin dye and dirt
    overlay: Mask  # frames, padding, captions and scale bars
    frame: Array  # the color of the overlay
    sampled: Mask  # `mask` without the pixels beside an overlay, whose color would mislead a fit

    def mask_in(self, box: Box, downsample: float = 1.0) -> Mask:
        """The tissue mask for a box of the image shrunk by `downsample`."""
        return self.enlarge(self.mask, box, downsample)

    def touches(self, box: Box, downsample: float = 1.0) -> bool:
        return bool(self.mask[self.cells(box, downsample).slices].any())

    def at(self, plane: Array, x: Array, y: Array) -> Array:
        """The values of an overview-sized plane under full-resolution points."""
        return plane[self._index(y, plane.shape[0]), self._index(x, plane.shape[1])]

    def without_padding(self, rgb: RGB, box: Box, downsample: float = 1.0, rim: int = 1) -> RGB:
        """The pixels read from `box`, with the overlay and its `rim` turned to glass."""
        if not self._near_overlay[self.cells(box, downsample).slices].any():
            return rgb
        # The overlay's edge is known only to an overview pixel, and a sliver of black is a nucleus.
        same = cv2.inRange(rgb, self.frame - FRAME_LEVELS, self.frame + FRAME_LEVELS) > 0
        covered = dilate(same & self.enlarge(self._near_overlay, box, downsample), rim)
        covered |= self.enlarge(self.overlay, box, downsample)
        glass = np.tile(np.round(self.glass).astype(np.uint8), (*rgb.shape[:2], 1))
        return cv2.copyTo(glass, covered.view(np.uint8), rgb.copy())

    def cells(self, box: Box, downsample: float = 1.0) -> Box:
        """The overview pixels that a box overlaps."""
        ratio = downsample / self.downsample
        x, y = math.floor(box.x * ratio), math.floor(box.y * ratio)
        cells = Box(x, y, math.ceil(box.right * ratio) - x, math.ceil(box.bottom * ratio) - y)
        return cells.clipped(Box(0, 0, *self.mask.shape[::-1]))

    def enlarge(self, plane: Array, box: Box, downsample: float = 1.0) -> Array:
        """The values of an overview-sized plane at each pixel of a box."""
        rows = self._index((np.arange(box.y, box.bottom) + 0.5) * downsample, plane.shape[0])
        columns = self._index((np.arange(box.x, box.right) + 0.5) * downsample, plane.shape[1])
        return plane[rows[0] : rows[-1] + 1].take(columns, axis=1).take(rows - rows[0], axis=0)

    @cached_property
    def _near_overlay(self) -> Mask:
        return dilate(self.overlay, 1)

    def _index(self, position: Array, size: int) -> Array:
        return (position / self.downsample).astype(np.intp).clip(0, size - 1)


def outline(stained: Mask, sure: Mask, foreign: Mask, mpp: float) -> tuple[Mask, Array]:
    """The tissue's mask and pieces, from its pixels of `mpp` µm and those of ink and overlay."""
    around = dilate(stained, max(1, round(PIECE_MICRONS / 2 / mpp)))
    stained = stained & ~_debris(sure, around, mpp)
    gap = max(1, round(GAP_MICRONS / 2 / mpp))
    body = fill_holes(erode(dilate(stained, gap), gap), MAX_LUMEN_MICRONS2 / mpp**2)
    # Pieces are found before ink is cut out, so that a fleck of dye does not split one.
    count, labels = cv2.connectedComponents((around | body).view(np.uint8))
    mask = body & ~foreign
    present = np.bincount(labels[mask], minlength=count) > 0
    numbers = (present.cumsum() * present).astype(np.int32)
    return mask, numbers[labels] * body


def _debris(sure: Mask, around: Mask, mpp: float) -> Mask:
    count, labels = cv2.connectedComponents(around.view(np.uint8))
    area = np.bincount(labels[sure], minlength=count)
    specks = area * mpp**2 < MAX_SPECK_MICRONS2
    return (specks & (area[specks].sum() <= SMEAR * area.sum()))[labels]

"""Where the tissue is: the first part of every survey."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from hemalum.core.arrays import RGB, Array, Box, Color, Mask
from hemalum.stains.density import density_table
from hemalum.tissue.glass import BLACK_LEVEL, black_padding, glass_color, white_padding
from hemalum.tissue.ink import MILLI, find_ink
from hemalum.tissue.morphology import dilate, erode, fill_holes, square

NOMINAL_MPP = 0.5  # stands in for an unknown pixel size; nothing here is sensitive to it
REACH_MICRONS = 24  # stained spots twice this far apart are one piece
MAX_LUMEN_MICRONS2 = 500_000
MAX_SPECK_MICRONS2 = 3_000


@dataclass(frozen=True)
class Tissue:
    """A slide's glass color and its tissue, on an overview shrunk by `downsample`."""

    glass: Color
    overview: RGB
    downsample: float
    mask: Mask  # tissue with its lumens; no ink, dust, padding or outer glass
    pieces: Array  # separate pieces numbered from 1 in reading order, 0 elsewhere
    marked: Mask  # where there is more than bare glass
    ink: Mask
    padding: Mask  # cells that hold some black padding
    sampled: Mask  # `mask` without the cells that hold any padding, whose color would mislead a fit

    def mask_in(self, box: Box, downsample: float = 1.0) -> Mask:
        """The tissue mask for a box of the image shrunk by `downsample`."""
        return self.enlarge(self.mask, box, downsample)

    def touches(self, box: Box, downsample: float = 1.0) -> bool:
        return bool(self.mask[self.cells(box, downsample).slices].any())

    def at(self, plane: Array, x: Array, y: Array) -> Array:
        """The values of an overview-sized plane under full-resolution points."""
        return plane[self._index(y, plane.shape[0]), self._index(x, plane.shape[1])]

    def outer_glass(self) -> Mask:
        """On the overview, the glass around the tissue and in the bays that the mask spans."""
        outer, bare = ~(self.mask | self.ink), ~self.marked
        for _ in range(10):
            outer = dilate(outer, 1) & bare
        return dilate(outer, 2)

    def without_padding(self, rgb: RGB, box: Box, downsample: float = 1.0) -> RGB:
        """The pixels read from `box`, with black padding turned to glass."""
        if not self.padding[self.cells(box, downsample).slices].any():
            return rgb
        black = self.enlarge(self.padding, box, downsample) & (rgb.max(axis=2) <= 2 * BLACK_LEVEL)
        return np.where(dilate(black, 1)[..., None], np.uint8(np.round(self.glass)), rgb)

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

    def _index(self, position: Array, size: int) -> Array:
        return (position / self.downsample).astype(np.intp).clip(0, size - 1)


def tissue_of(overview: RGB, downsample: float, mpp: float, any_stain: bool) -> Tissue:
    """The tissue on an overview whose own pixels are `mpp` µm."""
    padding = black_padding(overview, mpp)
    glass = glass_color(overview, padding)
    near_padding = dilate(padding, 1)
    density = cv2.LUT(overview, (density_table(glass) * MILLI).astype(np.int16)[None])
    density[near_padding] = 0
    ink = np.zeros_like(padding) if any_stain else find_ink(density, mpp)
    density[ink] = 0
    reach = max(1, round(REACH_MICRONS / mpp))
    marked, stained = _marks(density, reach)
    marked &= ~dilate(ink, 1)
    around = _without_debris(dilate(marked, reach), marked, stained & marked, mpp)
    body = fill_holes(erode(around, reach - 1), MAX_LUMEN_MICRONS2 / mpp**2)
    padding |= white_padding(overview, mpp, glass)
    body &= ~padding
    # Pieces are found before ink is cut out, so that a fleck of dye does not split one.
    _, pieces = cv2.connectedComponents((around | body).view(np.uint8))
    mask = body & ~ink
    sampled = mask & ~dilate(padding, 1)
    return Tissue(
        glass, overview, downsample, mask, pieces * body, marked, ink, near_padding, sampled
    )


def _marks(density: Array, reach: int) -> tuple[Mask, Mask]:
    """What is not bare glass, and the part of it that has a stain's color."""
    red, green, blue = cv2.split(density)
    darkest = cv2.max(red, cv2.max(green, blue))
    chroma = darkest - cv2.min(red, cv2.min(green, blue))
    # Shadows and uneven light are smooth and gray. Tissue has detail or color.
    detail = cv2.morphologyEx(darkest, cv2.MORPH_TOPHAT, square(reach)) > 18
    stained = (chroma > 12) & (chroma > darkest // 4)
    marked = detail | (stained & (chroma > 35))
    # Dark gray far from any stain is dust or the coverslip's edge, even where it meets tissue.
    gray = (darkest > 100) & (chroma < darkest // 6)
    return marked & ~(dilate(gray, 1) & ~dilate(stained & marked, reach)), stained


def _without_debris(around: Mask, marked: Mask, stained: Mask, mpp: float) -> Mask:
    count, labels = cv2.connectedComponents(around.view(np.uint8))
    labels = np.asarray(labels, np.int32)
    area = np.bincount(labels[marked], minlength=count)
    keep = np.bincount(labels[stained], minlength=count) > 0.03 * area
    specks = keep & (area * mpp**2 < MAX_SPECK_MICRONS2)
    # Loose cells are the specimen when they are most of it, as in a smear or a small field.
    if area[specks].sum() < max(0.1 * area[keep].sum(), 0.0005 * marked.size):
        keep &= ~specks
    keep[0] = False
    return keep[labels]

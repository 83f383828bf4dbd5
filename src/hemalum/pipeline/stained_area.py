"""How much of the analyzed area holds chromogen, counted on a lattice of the tiles' pixels."""

from typing import NamedTuple

import numpy as np

from hemalum.core.arrays import RGB, Array, Box, Mask
from hemalum.measure.chromogen import holds_chromogen
from hemalum.pipeline.context import SlideContext
from hemalum.pipeline.tally import Counts

STEP = 4  # working pixels


class Lattice(NamedTuple):
    """Every `STEP`th pixel of a tile, and its box in the working image shrunk by that."""

    rgb: RGB
    box: Box

    @classmethod
    def of(cls, rgb: RGB, window: Box, own: Box) -> "Lattice":
        """From the pixels of a `window`, those of the box inside it that is the tile's `own`."""
        rgb = np.ascontiguousarray(rgb[own.relative_to(window).slices][::STEP, ::STEP])
        return cls(rgb, Box(own.x // STEP, own.y // STEP, *rgb.shape[1::-1]))


def count_stained(lattice: Lattice, context: SlideContext) -> Counts:
    """The analyzed points that hold chromogen, and all of them."""
    (rgb, box), downsample = lattice, STEP * context.downsample
    tissue, selection = context.tissue, context.selection
    analyzed = tissue.mask_in(box, downsample)
    if selection:
        analyzed = analyzed & selection.mask_in(box, downsample)
    both = np.stack([analyzed & holds_chromogen(rgb, tissue.glass, context.stains), analyzed])

    def count(where: Mask, window: tuple[slice, slice] = np.s_[:, :]) -> Array:
        return np.array([np.count_nonzero(plane[window] & where) for plane in both])

    numbers = tissue.enlarge(context.pieces.labels, box, downsample)
    present = np.flatnonzero(np.bincount(numbers.ravel())[1:]).tolist()
    pieces = {index: count(numbers == index + 1) for index in present}
    masks = selection.part_masks(box, downsample) if selection else ()
    parts = {part: count(mask, window) for part, window, mask in masks}
    return Counts(count(analyzed), pieces, parts)


def stained_share(counts: Array) -> float | None:
    """From 0 to 1, of some counts of `count_stained`."""
    stained, analyzed = counts.tolist()
    return round(stained / analyzed, 6) if analyzed else None

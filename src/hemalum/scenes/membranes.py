"""Cells drawn around known nuclei, with membranes that are stained in whole or in part."""

from typing import NamedTuple

import cv2
import numpy as np
from scipy.ndimage import distance_transform_edt

from hemalum.core.arrays import Array, Mask

ON_MEMBRANE = 1.5  # pixels from a stained border, which takes in the border of the cell beside it


class Membranes(NamedTuple):
    away: Array  # each pixel's distance from the nearest stained border
    completeness: Array  # for each cell, the share of its border that is stained

    def lines(self, width: float) -> Array:
        """0 to 1: the stained borders as lines that reach `width` pixels to each side."""
        return (width + 0.5 - self.away).clip(0, 1)


def grow_cells(nuclei: Array, reach: Array, stretch: tuple[float, float] = (1, 1)) -> Array:
    """Each pixel's cell: its nucleus, grown until it meets another or by its `reach` in pixels.

    `stretch` lengthens cells down and across.
    """
    spacing = 1 / np.array(stretch)
    distance, (rows, columns) = distance_transform_edt(nuclei == 0, spacing, return_indices=True)
    nearest = nuclei[rows, columns]
    return np.where(distance <= reach[nearest - 1], nearest, 0)


def stain_borders(
    rng: np.random.Generator, cells: Array, arcs: Array, where: Mask | None = None
) -> Membranes:
    """Stain the share `arcs` of a turn of each cell's border, but only `where` allowed.

    Cells that touch share a membrane, so a cell's completeness may be more than its own arc.
    """
    rows, columns = np.nonzero(cell_borders(cells))
    owner, bins = cells[rows, columns], len(arcs) + 1
    length = np.bincount(owner, minlength=bins).clip(1)
    y, x = (v - (np.bincount(owner, v, bins) / length)[owner] for v in (rows, columns))
    turn = (np.arctan2(y, x) / (2 * np.pi) + rng.random(bins)[owner]) % 1
    bare = np.ones(cells.shape, bool)
    bare[rows, columns] = turn >= arcs[owner - 1]
    if where is not None:
        bare |= ~where
    away = cv2.distanceTransform(bare.view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    stained = np.bincount(owner, away[rows, columns] < ON_MEMBRANE, bins)
    return Membranes(away, (stained / length)[1:])


def cell_borders(cells: Array) -> Mask:
    """The outermost pixels of each cell."""
    padded = np.pad(cells, 1, mode="edge")
    beside = padded[:-2, 1:-1], padded[2:, 1:-1], padded[1:-1, :-2], padded[1:-1, 2:]
    return (cells > 0) & np.any([side != cells for side in beside], axis=0)

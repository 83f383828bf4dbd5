"""Each nucleus's cytoplasm and membrane: their stain, and the cell's outline."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hemalum.core.arrays import Array, Mask
from hemalum.core.measure import Tile
from hemalum.core.ragged import Ragged
from hemalum.measure.chromogen import stain_table
from hemalum.measure.rays import DIRECTIONS, Levels, cast_rays, read_levels, read_ridges
from hemalum.models.membrane import PLACES, RAYS, START, STEP, MembraneModel, Rays
from hemalum.stains.immunostain import Stains

BLOCK = 256  # cells at a time, whose rays then stay in the processor's cache
CYTOPLASM = 0.8  # of its nucleus's radius: the width given to a cell that shows no membrane
FAINTEST = 0.05  # optical density; a ridge with less chromogen is not seen
MIN_CHANCE = 0.3  # below a half, since the ridge is then checked in the stain itself
# A ridge rises above both its flanks by this share of its height, or by less as pixels grow coarse.
MIN_RISE, SHARP_AND_COARSE = 0.18, (0.5, 0.9)
# Of the amount, in what is stained and not just gray. A JPEG smears a thin line's tint.
MIN_TINT, MIN_RIDGE_TINT = 1 / 3, 0.1
# In µm, with the stain. What is narrower may be a shred and weighs less; what is wider is none.
LYMPHOCYTE_WIDTHS = 6.0, 14.0


@dataclass(frozen=True)
class Compartments:
    """The `Measure` of whole cells. Its columns are optical densities of the chromogen.

    Besides `cytoplasm_od`, `membrane_od` and `membrane_completeness` it gives `_outline_od`, on the
    nucleus's outline, and `_lymphocyte_od`. That is how far three quarters of a small nucleus's rim
    rise above the ground nearby, and so holds where the stain hides the nucleus.
    """

    model: MembraneModel
    stains: Stains
    scanned_mpp: float = STEP

    def __call__(self, tile: Tile) -> dict[str, Any]:
        table, cells = stain_table(tile.glass, self.stains), tile.cells
        centers = np.column_stack([cells.x, cells.y]).astype(float)
        blocks = [
            self._measure(cast_rays(tile.rgb, tile.labels, block, table, tile.mpp), block, tile)
            for block in np.split(centers, range(BLOCK, len(centers), BLOCK))
        ]
        columns = {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}
        width, (least, most) = cells.minor_axis * tile.mpp, LYMPHOCYTE_WIDTHS
        columns["_lymphocyte_od"] *= np.minimum(width / least, 1) * (width < most)
        corners = columns.pop("corners").reshape(-1, 2)
        return columns | {"cell_outlines": Ragged.of(corners, np.full(len(centers), RAYS))}

    def _measure(self, rays: Rays, centers: Array, tile: Tile) -> dict[str, Array]:
        stained, place = self._trace(rays)
        border = borders(rays, stained, place)
        levels = read_levels(rays, border, stained)
        # A membrane that was found inside the nucleus's outline must not put the cell inside it.
        radii = (rays.edge + np.maximum(border - START + 0.5, 0.5)) * (STEP / tile.mpp)
        room = _room(centers, tile.rgb.shape[1::-1])
        corners = centers[:, None] + np.minimum(radii, room)[..., None] * DIRECTIONS
        # What the image's border cuts off is not known to be unstained.
        seen = (stained | (radii < room)).sum(axis=1).clip(RAYS / 2)
        columns = {
            "cytoplasm_od": _cytoplasm(levels),
            "membrane_od": _mean(levels.border, stained),
            "membrane_completeness": stained.sum(axis=1) / seen,
            "_outline_od": levels.outline.mean(axis=1),
            "_lymphocyte_od": _quartile(levels.rim, 1) - _quartile(levels.ground, 1).clip(0),
            "corners": corners,
        }
        return {name: column.astype(np.float32) for name, column in columns.items()}

    def _trace(self, rays: Rays) -> tuple[Mask, Array]:
        """Which rays cross a membrane, and where: those on which the model's find is a ridge."""
        chance, place = np.zeros_like(rays.edge), np.full(rays.edge.shape, START)
        if len(rows := np.flatnonzero(rays.amount.max(axis=(1, 2)) > FAINTEST)):
            chance[rows], place[rows] = self.model.trace(rays.select(rows))
        place, peak, rise, tint = read_ridges(rays, place)
        least_rise = np.interp(self.scanned_mpp, SHARP_AND_COARSE, (MIN_RISE, 0))
        stained = (chance > MIN_CHANCE) & (peak > FAINTEST) & (rise >= least_rise * peak)
        is_gray = _mean(tint - MIN_RIDGE_TINT * rise, stained) < 0
        return stained & ~is_gray[:, None], place


def borders(rays: Rays, stained: Mask, place: Array) -> Array:
    """The sample at which each ray leaves its cell.

    That is on the membrane where it is stained. Elsewhere it is as far out as the rest of the
    membrane, but no more than halfway to another nucleus.
    """
    usual = CYTOPLASM * rays.edge.mean(axis=1)
    width = np.where(stained.any(axis=1), _mean(place - START, stained), usual)
    # A ray that slips between two nuclei must not carry the cell through with it.
    gap = np.minimum.reduce([np.roll(rays.gap, turn, axis=1) for turn in (-1, 0, 1)])
    free = START + np.minimum(width[:, None], gap / 2).astype(np.int64)
    return np.where(stained, place, free.clip(START, PLACES[-1]))


def _cytoplasm(levels: Levels) -> Array:
    """The median over the rays, which a stained neighbor on one side does not move."""
    amount, tint = _quartile(levels.cytoplasm, 2), _quartile(levels.cytoplasm_tint, 2)
    return np.minimum(amount, tint / MIN_TINT).clip(0)


def _room(centers: Array, size: tuple[int, ...]) -> Array:
    """N x `RAYS`: how many pixels each ray runs before it leaves the image."""
    slope = np.abs(DIRECTIONS).clip(1e-6).T
    across, down = (
        np.where(DIRECTIONS[:, n] > 0, size[n] - centers[:, n, None], centers[:, n, None])
        / slope[n]
        for n in (0, 1)
    )
    return np.minimum(across, down)


def _quartile(values: Array, which: int) -> Array:
    return np.sort(values, axis=1)[:, which * RAYS // 4]


def _mean(values: Array, stained: Mask) -> Array:
    """Over each cell's stained rays, or over all where it has none."""
    weights = stained | ~stained.any(axis=1, keepdims=True)
    return (values * weights).sum(axis=1) / weights.sum(axis=1)

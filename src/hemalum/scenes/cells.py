"""Scenes with stain outside the nuclei: HER2 on a tumor's membranes, and lymphocytes."""

from dataclasses import dataclass

import numpy as np

from hemalum.core.arrays import Array
from hemalum.scenes.layout import lay_out, noise
from hemalum.scenes.membranes import grow_cells, stain_borders
from hemalum.scenes.stained import BLUE, Scene, photographed, textures
from hemalum.stains.vectors import DAB

MPP = 0.5
COUNTERSTAIN = 0.45


@dataclass(frozen=True)
class MembraneScene(Scene):
    cells: Array  # numbered as their nuclei are
    completeness: Array  # for each cell, the share of its border that is stained


def draw_membranes(
    *,
    arc: float = 1.0,
    dab: float = 1.0,
    cytoplasm: float = 0.0,
    share: float = 1.0,
    size: int = 512,
    seed: int = 0,
    sheet: bool = False,
) -> MembraneScene:
    """A core in patches of which, about `share` of it, the tumor cells are stained.

    Each stains the share `arc` of its membrane to the optical density `dab`, and its cytoplasm to
    `cytoplasm`. Neighbors share a membrane, so a cell may be more complete than its own arc.
    """
    rng = np.random.default_rng(seed)
    layout = lay_out(rng, size, MPP, sheet=sheet, spacing=13)
    chromatin, body, stroma = textures(rng, layout)
    nuclei, count = layout.nuclei, layout.nuclei.max()
    cells = grow_cells(nuclei, np.full(count, 6 / MPP)) * (layout.nests & ~layout.lumen)
    patches = noise(rng, nuclei.shape, 150 / MPP)
    chosen = (nuclei > 0) & (cells > 0)
    chosen &= patches <= np.quantile(patches[chosen], share)
    positive = np.bincount(nuclei[chosen], minlength=count + 1)[1:] > 0
    membranes = stain_borders(rng, cells, arc * positive)
    brown = dab * membranes.lines(0.5) * np.exp(0.15 * noise(rng, nuclei.shape, 3 / MPP))
    brown += cytoplasm * body * np.append(False, positive)[cells]
    blue = COUNTERSTAIN * (chromatin + 0.16 * body + 0.1 * stroma)
    scene = photographed(rng, layout, [(blue, BLUE), (brown, DAB)], positive)
    return MembraneScene(**vars(scene), cells=cells, completeness=membranes.completeness)


def draw_lymphocytes(
    *, dab: float = 1.0, hidden: float = 0.7, size: int = 512, seed: int = 0
) -> Scene:
    """A core whose cells outside the tumor are ringed with stain.

    The share `hidden` of the ring's optical density `dab` also lies over the nucleus.
    """
    rng = np.random.default_rng(seed)
    layout = lay_out(rng, size, MPP, sheet=False)
    chromatin, body, stroma = textures(rng, layout)
    nuclei, count = layout.nuclei, layout.nuclei.max()
    positive = np.bincount(nuclei[layout.nests], minlength=count + 1)[1:] == 0
    cells = grow_cells(nuclei, positive * 1.1 / MPP)
    strength = np.append(0, positive * dab * rng.lognormal(0, 0.15, count))[cells]
    brown = strength * np.where(nuclei > 0, hidden, 1) * np.exp(0.2 * noise(rng, cells.shape, 3))
    blue = COUNTERSTAIN * (chromatin + 0.16 * body + 0.1 * stroma)
    return photographed(rng, layout, [(blue, BLUE), (brown, DAB)], positive)

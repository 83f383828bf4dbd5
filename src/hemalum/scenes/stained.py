"""H&E and H-DAB scenes: a layout, stained by the Beer-Lambert law and seen through a lens."""

from dataclasses import dataclass

import cv2
import numpy as np

from hemalum.core.arrays import RGB, Array, Mask
from hemalum.scenes.layout import Layout, lay_out, noise
from hemalum.stains.vectors import DAB, unit

GLASS = np.array([243.0, 242.0, 245.0], np.float32)
PURPLE = unit((0.62, 0.72, 0.31))  # hematoxylin as it looks in H&E
BLUE = unit((0.76, 0.58, 0.27))  # and as a blued counterstain
PINK = unit((0.12, 0.90, 0.40))
RED = unit((0.10, 0.77, 0.62))


@dataclass(frozen=True)
class Scene:
    """A drawn image with its truth."""

    rgb: RGB
    mpp: float
    nuclei: Array  # numbered from 1
    positive: Mask  # for each nucleus, in that order
    components: Array  # 0 outer glass, 1 nuclei, 2 eosinophilic, 3 lumen, 4 blood

    @property
    def percent_positive(self) -> float:
        return 100 * float(self.positive.mean())


def draw_he(*, size: int = 1024, mpp: float = 0.5, seed: int = 0, sheet: bool = False) -> Scene:
    """An H&E core of `size` pixels a side, or a `sheet` of tumor with no glass."""
    rng = np.random.default_rng(seed)
    layout = lay_out(rng, size, mpp, sheet=sheet)
    chromatin, cytoplasm, stroma = textures(rng, layout)
    stains = [
        (0.85 * chromatin + 0.09 * cytoplasm + 0.03 * stroma, PURPLE),
        (0.28 * cytoplasm + 0.36 * stroma + 0.12 * (layout.nuclei > 0), PINK),
        (layout.blood * (0.95 + 0.1 * noise(rng, chromatin.shape, 2 / mpp)), RED),
    ]
    return photographed(rng, layout, stains, np.zeros(layout.nuclei.max(), bool))


def draw_ihc(
    *,
    share: float = 0.3,
    counterstain: float = 0.45,
    dab: float = 0.9,
    haze: float = 0.0,
    size: int = 1024,
    mpp: float = 0.5,
    seed: int = 0,
    sheet: bool = False,
) -> Scene:
    """An H-DAB core in which about `share` of the nuclei are positive.

    `counterstain` and `dab` are typical optical densities of hematoxylin and DAB in a nucleus, and
    `haze` is that of DAB in the tumor's cytoplasm.
    """
    rng = np.random.default_rng(seed)
    layout = lay_out(rng, size, mpp, sheet=sheet)
    chromatin, cytoplasm, stroma = textures(rng, layout)
    positive = rng.random(layout.nuclei.max()) < share
    strength = np.append(0, positive * dab * rng.lognormal(0, 0.3, len(positive)))[layout.nuclei]
    granules = np.exp(0.25 * noise(rng, chromatin.shape, 1.2 / mpp))
    blue = chromatin * np.where(strength > 0, 0.6, 1) + 0.16 * cytoplasm + 0.1 * stroma
    background = haze * (cytoplasm + 0.5 * (layout.nests & (layout.nuclei > 0)))
    stains = [(counterstain * blue, BLUE), (strength * granules + background, DAB)]
    return photographed(rng, layout, stains, positive)


def textures(rng: np.random.Generator, layout: Layout) -> tuple[Array, Array, Array]:
    """How much stain chromatin, cytoplasm and stroma take up: about 1 where they are, else 0."""
    shape, mpp = layout.nuclei.shape, layout.mpp
    each = np.append(0, rng.lognormal(0, 0.15, layout.nuclei.max()))[layout.nuclei]
    membrane = 0.85 + 0.45 * np.exp(-layout.rim_distance * 6)
    chromatin = each * membrane * np.exp(0.2 * noise(rng, shape, 1.0 / mpp))
    solid = layout.section & ~layout.lumen & ~layout.blood & (layout.nuclei == 0)
    mottle = np.exp(0.14 * noise(rng, shape, 1.5 / mpp) + 0.12 * noise(rng, shape, 12 / mpp))
    # Collagen runs along the contour lines of a smooth field.
    phase = 16 * noise(rng, shape, 90 / mpp) + 1.2 * noise(rng, shape, 8 / mpp)
    fibers = 0.9 + 0.35 * np.sin(phase)
    return chromatin, (solid & layout.nests) * mottle, (solid & ~layout.nests) * fibers * mottle


def photographed(
    rng: np.random.Generator, layout: Layout, stains: list[tuple[Array, Array]], positive: Mask
) -> Scene:
    amounts = np.stack([amount for amount, _ in stains], axis=-1).astype(np.float32)
    density = amounts @ np.array([vector for _, vector in stains], np.float32)
    light: Array = cv2.GaussianBlur(GLASS * 10**-density, (0, 0), 0.35 / layout.mpp)
    light += 1.5 * rng.standard_normal(light.shape, np.float32)
    parts = [layout.nuclei > 0, layout.blood, layout.lumen, layout.section]
    components = np.select(parts, [1, 4, 3, 2]).astype(np.uint8)
    rgb = light.round().clip(0, 255).astype(np.uint8)
    return Scene(rgb, layout.mpp, layout.nuclei, positive, components)

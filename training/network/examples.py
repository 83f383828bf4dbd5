"""One training example: what the network sees, and what it should answer."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from hemalum.core.arrays import RGB, Array, Color
from hemalum.models.nuclei.network import input_table
from training.network.crops import Crop, cut, noise, photograph, spread
from training.network.distractors import (
    blot,
    debris,
    dirt,
    ink,
    keratin,
    mucus,
    pigment,
    red_cells,
    refraction,
    vacuoles,
)
from training.network.fields import Field
from training.network.stains import (
    counterstain_hue,
    faded,
    hematoxylin_dab,
    hematoxylin_eosin,
    mix,
    recolored,
    redyed,
)

SIDE = 96


class Source(NamedTuple):
    """Fields, their share of the examples, and the least and greatest enlargement."""

    fields: Sequence[Field]
    share: float
    zoom: tuple[float, float]
    ihc: bool = False  # Its own stain is IHC, not H&E.


def draw(sources: Sequence[Source], rng: Generator) -> tuple[Array, Array]:
    """Input levels, and the planes inside, depth and loss weight; each `SIDE` x `SIDE` x 3."""
    return example(sources, rng)[:2]


def example(sources: Sequence[Source], rng: Generator) -> tuple[Array, Array, Crop]:
    """What `draw` gives, and the crop that it was made from."""
    fields, _, zoom, ihc = sources[_choose(rng, [source.share for source in sources])]
    field = fields[_choose(rng, [min(field.nuclei, 150) ** 0.5 for field in fields])]
    crop = cut(rng, field, SIDE, spread(rng, *zoom))
    rgb, glass, truth = _picture(rng, crop, ihc=ihc)
    return cv2.LUT(rgb, input_table(glass)[None]), truth, crop


def _choose(rng: Generator, weights: list[float]) -> int:
    bounds = np.cumsum(weights)
    return int(bounds.searchsorted(rng.random() * bounds[-1]))


def _picture(rng: Generator, crop: Crop, *, ihc: bool) -> tuple[RGB, Color, Array]:
    dab = ihc or rng.random() < 0.48
    if ihc and rng.random() < 0.7:
        density = redyed(rng, crop)
    else:
        crop = faded(rng, crop) if rng.random() < 0.25 else crop
        density = (hematoxylin_dab if dab else hematoxylin_eosin)(rng, crop)
    truth = cv2.merge([crop.inside, crop.depth, crop.weight])
    if rng.random() < (0.08 if dab else 0.17):  # The section ends, or is torn.
        tissue = np.clip((noise(rng, SIDE, 16) + rng.uniform(-1.5, 0.5)) * 15, 0, 1)
        kept = np.bincount(crop.nearest.ravel(), tissue.ravel() - 0.5) > 0
        near = np.clip(crop.rim + 2, 0, 1)
        tissue = cv2.GaussianBlur(tissue * (1 - near) + (near * kept[crop.nearest]), (0, 0), 0.6)
        density *= tissue[..., None].astype(np.float32)
        if rng.random() < (0.3 if dab else 0.8):
            matter = (keratin, keratin, keratin, mucus, debris)[rng.integers(5)](rng, SIDE)
            if dab:
                matter = mix(
                    [matter.mean(axis=2)], [counterstain_hue(rng) * spread(rng, 0.15, 0.6)]
                )
            density += matter * (1 - tissue[..., None])
        truth[..., :2] *= kept[crop.nearest, None]
    outside = 1 - truth[..., :1]
    if rng.random() < 0.12:
        density *= (1 - vacuoles(rng, SIDE) * np.clip(-1 - crop.rim, 0, 1))[..., None]
    if not dab and rng.random() < 0.15:
        blood, cover = red_cells(rng, SIDE)
        density += (blood - density * cover) * outside
    if rng.random() < 0.1:
        density += dirt(rng, SIDE) * outside
    if rng.random() < (0.14 if dab else 0.06):
        density += pigment(rng, SIDE, brown=not dab and rng.random() < 0.5)
    if rng.random() < (0.2 if dab else 0.05):
        density += refraction(rng, SIDE) * (0.3 + 0.7 * outside)
    if rng.random() < 0.05:
        density += ink(rng, SIDE) * outside
    if rng.random() < 0.025:
        mark, cover = blot(rng, SIDE)
        density += mark - density * cover[..., None]
        truth[cover > 0.5] = 0, 0, 1
    rgb, glass = photograph(rng, density)
    if dab and rng.random() < 0.3:
        rgb = recolored(rng, rgb, glass)
    if rng.random() < 0.2:  # Beyond an image's edge the reader gives white.
        rgb[~crop.covered] = 255
        truth[~crop.covered] = 0, 0, 1
    return rgb, glass, truth

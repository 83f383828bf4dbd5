"""The training images taken apart into planes, from which any stain can be mixed at any scale."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from hemalum.core.arrays import RGB, Array
from hemalum.io.models import load_model
from hemalum.nuclei.separation import separate
from hemalum.scenes.stained import draw_he, draw_ihc
from hemalum.stains.density import optical_density
from hemalum.tissue.morphology import dilate, erode, fill_holes
from training.sets import read_rows

FINEST_MPP, LEVELS = 0.5, 5  # each level has pixels twice as wide as the one before
UNIT = 120  # the byte that stands for an amount of 1
# The planes: the image's own density, its nuclei in three random lots, and the rest by its place.
OWN, NUCLEI, CYTOPLASM, STROMA, MEMBRANE, SECTION = slice(0, 3), slice(3, 6), 6, 7, 8, 9
BODY, PLANES = slice(CYTOPLASM, STROMA + 1), 10
LOTS = (0.06, 0.26, 0.68)
# For each set: every how-manieth image is taken, and how often it is drawn.
SETS = {
    "tnbc": (1, 1.2),
    "brca-m2c": (1, 3.5),
    "bcss-sample": (1, 0.4),
    "brecahad": (2, 0.5),
    "nucls": (1, 0.2),
    "ocdc": (1, 0.5),
    "kather2016": (1, 0.6),
    "crc-val-he": (1, 0.5),
    "nuinsseg": (4, 1.0),
    "endonuke": (2, 1.6),
}
DRAWN_WEIGHT = 0.3
FAT, EMPTY = ("adipose", "ADI"), ("empty", "BACK")


class Texture(NamedTuple):
    levels: list[Array]  # H x W x PLANES bytes
    source: str
    is_ihc: bool
    weight: float


def read_textures(data: Path) -> list[Texture]:
    """Every texture. Its nuclei are model-labelled, by the shipped network."""
    rng, textures = np.random.default_rng(0), []
    network = load_model("network", "nuclei")
    for name, (_, weight) in SETS.items():
        images = list(_images(data, name))
        highlights = np.array([np.percentile(rgb[::2, ::2], 99.8, (0, 1)) for rgb, _ in images])
        usual = np.median(highlights[np.argsort(highlights[:, 1])[-len(images) // 4 :]], axis=0)
        for (rgb, is_fat), own in zip(images, highlights, strict=True):
            glass = tuple(own if own[1] > 0.96 * usual[1] else np.maximum(own, usual))
            probability, depth, *_ = network.adapt([], glass)(rgb)
            nuclei = separate(probability, depth, standard_area=160)
            levels = _levels(rng, optical_density(rgb, glass), nuclei, is_fat)
            textures.append(Texture(levels, name, name == "endonuke", weight / len(images)))
    return textures + drawn_textures(8)


def drawn_textures(count: int) -> list[Texture]:
    """The project's own drawings, which the demonstration shows."""
    rng, textures = np.random.default_rng(0), []
    for seed in range(count):
        scene = (draw_ihc if seed % 2 else draw_he)(size=512, seed=100 + seed, sheet=seed < 4)
        levels = _levels(rng, optical_density(scene.rgb, (243, 242, 245)), scene.nuclei, False)
        textures.append(Texture(levels, "drawn", bool(seed % 2), DRAWN_WEIGHT / count))
    return textures


def _images(data: Path, name: str) -> Iterator[tuple[RGB, bool]]:
    files = {path.stem: path for path in (data / name / "images").iterdir()}
    for row in read_rows(data / name / "index.csv")[:: SETS[name][0]]:
        if row.get("class") not in EMPTY:
            rgb = cv2.imread(str(files[row["id"]]), cv2.IMREAD_COLOR_RGB)
            factor = float(row["mpp"]) / FINEST_MPP
            rgb = cv2.resize(rgb, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA)
            yield rgb, row.get("class") in FAT


def _levels(rng: Generator, density: Array, nuclei: Array, is_fat: bool) -> list[Array]:
    gray = density.mean(axis=2)
    inside = nuclei > 0
    stained = (cv2.blur(density, (3, 3)).max(axis=2) > 0.045) | inside
    section = fill_holes(erode(dilate(stained, 8), 8), 30_000) | is_fat
    distance, nearest = cv2.distanceTransformWithLabels((~inside).view(np.uint8), cv2.DIST_L2, 3)
    soft = cv2.GaussianBlur(inside.astype(np.float32), (0, 0), 0.8)
    chromatin = gray / (np.median(gray[inside]) if inside.any() else 1)
    count = nuclei.max() + 1
    lot = rng.choice(3, count, p=LOTS)[cv2.dilate(nuclei.astype(np.uint16), np.ones((3, 3)))]
    chromatin *= rng.lognormal(0, 0.2, count).astype(np.float32)[nuclei]
    body = (1 - soft) * gray * 0.5 / max(np.median(gray[stained]), 0.08)
    near = np.clip(2 - cv2.blur(distance, (9, 9)) / 7, 0, 1)
    borders = cv2.morphologyEx(nearest.astype(np.float32), cv2.MORPH_GRADIENT, np.ones((2, 2))) > 0
    membrane = 2 * cv2.GaussianBlur(borders.astype(np.float32), (0, 0), 1) * near * body**0.5
    lots = [chromatin * soft * (lot == k) for k in range(3)]
    planes = np.dstack([10**-density, *lots, body * near, body * (1 - near), membrane, section])
    planes, levels = planes.astype(np.float32), []
    for _ in range(LEVELS):  # a sensor averages light, not density
        amounts = np.dstack([-np.log10(planes[..., OWN]), planes[..., 3:]])
        levels.append((amounts * UNIT).round().clip(0, 255).astype(np.uint8))
        height, width = (side // 2 * 2 for side in planes.shape[:2])
        planes = sum(planes[y:height:2, x:width:2] for y in (0, 1) for x in (0, 1)) / 4
    return levels

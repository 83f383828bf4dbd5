"""Real slides' thumbnails, for the look of real pen, coverslips, glass and whole sections."""

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from hemalum.core.arrays import RGB, Array
from hemalum.tissue.cover import GLASS, INK, OVERLAY, TISSUE
from hemalum.tissue.morphology import dilate, erode
from training.network.crops import spread
from training.survey.examples import bits
from training.survey.staining import lamp, saved


class Thumbnail(NamedTuple):
    light: Array  # as a share of the glass's
    cover: Array
    places: Array  # N x 2 pixels to center a square on, as many on ink as on glass and on tissue


def read_thumbnails(data: Path) -> list[Thumbnail]:
    """The set's masks miss some ink, so only what is plainly glass or tissue is labelled so."""
    rng, thumbnails = np.random.default_rng(0), []
    for path in sorted((data / "histoqc-artifacts" / "images").iterdir()):
        rgb = cv2.imread(str(path), cv2.IMREAD_COLOR_RGB)
        marked = cv2.imread(str(path.parents[1] / "masks" / f"{path.stem}.png"), 0) > 0
        light = (rgb / np.percentile(rgb, 80, axis=(0, 1))).astype(np.float32)
        palest, darkest = light.max(axis=2), light.min(axis=2)
        colored = cv2.blur(palest - darkest, (3, 3))
        cover = np.full(marked.shape, bits(GLASS, TISSUE, OVERLAY, INK), np.uint8)
        cover[~dilate((darkest < 0.9) | (colored > 0.03), 3)] = bits(GLASS)
        cover[dilate(erode((colored > 0.09) & ~dilate(marked, 12), 8), 8)] = bits(TISSUE)
        cover[marked & (darkest < 0.8)] = bits(INK)
        kinds = [np.argwhere(cover == bits(kind)) for kind in (GLASS, TISSUE, INK)]
        places = np.vstack([rng.choice(pixels, 1000) for pixels in kinds if len(pixels)])
        for step in (1, 2, 4):  # a thumbnail states no pixel size, and is shrunk like any image
            shrunk = cv2.blur(light, (step, step))[::step, ::step].copy()
            thumbnails.append(Thumbnail(shrunk, cover[::step, ::step].copy(), places / step))
    return thumbnails


def thumbnail_square(rng: Generator, thumbnails: list[Thumbnail], side: int) -> tuple[RGB, Array]:
    """Turned, enlarged and under another lamp, with what covers each pixel."""
    light, cover, places = thumbnails[rng.integers(len(thumbnails))]
    center = rng.choice(places)[::-1] + rng.normal(0, 12, 2)
    matrix = cv2.getRotationMatrix2D(center, rng.uniform(0, 360), spread(rng, 0.8, 1.6))
    matrix[:, 2] += side / 2 - center
    light, cover = (
        cv2.warpAffine(plane, matrix, (side, side), None, method, cv2.BORDER_REFLECT)
        for plane, method in ((light, cv2.INTER_LINEAR), (cover, cv2.INTER_NEAREST))
    )
    return saved(rng, light ** spread(rng, 0.7, 1.4) * lamp(rng), jpeg=0), cover

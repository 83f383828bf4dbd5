"""Chromogen outside the nucleus: on membranes, in cytoplasm, and around lymphocytes.

Each function takes a crop and its total density, and gives the amount of chromogen.
"""

import cv2
import numpy as np
from numpy.random import Generator

from hemalum.core.arrays import Array
from training.network.crops import Crop, each_nucleus, noise, spread

LARGEST_LYMPHOCYTE = 220  # pixels of nucleus, which is 55 µm²


def membranes(rng: Generator, crop: Crop, gray: Array) -> Array:
    """A honeycomb like HER2's, whole or broken, with some stain bled into the cells."""
    side = len(gray)
    cells, stained = _cells(rng, crop)
    border = cv2.morphologyEx(cells, cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8)) > 0
    line = border * cv2.dilate(stained, np.ones((3, 3), np.uint8))
    line *= np.clip(noise(rng, side, spread(rng, 2, 8)) * 0.5 + rng.uniform(0.3, 1.2), 0, 2)
    blur = spread(rng, 0.5, 1.4)
    line = cv2.GaussianBlur(line, (0, 0), blur) * (0.5 + blur)
    bled = cv2.GaussianBlur(line, (0, 0), 2.5) * rng.uniform(0, 1)
    bled += cv2.GaussianBlur(stained, (0, 0), 1) * np.minimum(gray * 2, 1) * spread(rng, 0.02, 0.4)
    amount = line * (1 - 0.5 * crop.inside) + bled * _spared(rng, crop)
    return amount * cv2.exp(0.25 * noise(rng, side, 0.7)) * spread(rng, 0.15, 1.6)


def cytoplasm(rng: Generator, crop: Crop, gray: Array) -> Array:
    """Even or granular stain that fills the cells, and leaves their nuclei paler."""
    side = len(gray)
    stained = cv2.GaussianBlur(_cells(rng, crop)[1], (0, 0), spread(rng, 0.7, 2))
    grains = cv2.exp(rng.uniform(0.1, 0.5) * noise(rng, side, spread(rng, 0.6, 1.6)))
    tissue = np.minimum(gray * rng.uniform(1.5, 4), 1)
    return stained * grains * tissue * _spared(rng, crop) * spread(rng, 0.15, 1.2)


def lymphocytes(rng: Generator, crop: Crop, gray: Array) -> Array:
    """A thick, uneven ring close around some small nuclei, which may hide them."""
    side = len(gray)
    area = np.bincount(crop.nearest.astype(np.uint8).ravel(), crop.inside.ravel(), 256)
    chosen = (rng.random(256) < rng.uniform(0.15, 0.9)) & (area < LARGEST_LYMPHOCYTE)
    level = each_nucleus(crop, chosen * np.exp(rng.normal(0, 0.35, 256)))
    reach = rng.uniform(1, 2.6) + rng.uniform(0.3, 1.1) * noise(rng, side, 2.5)
    body = np.clip((crop.rim + reach) / 1.2 + 0.5, 0, 1)
    center = np.clip((crop.rim - rng.uniform(0, 1.5)) / 2 + 0.5, 0, 1)
    clear = each_nucleus(crop, np.clip(rng.uniform(0.2, 1) + rng.normal(0, 0.25, 256), 0, 0.97))
    uneven = rng.uniform(0.1, 0.6) * noise(rng, side, 3) + 0.25 * noise(rng, side, 0.8)
    amount = cv2.GaussianBlur(level * body * (1 - center * clear), (0, 0), 0.6) * cv2.exp(uneven)
    amount += cv2.GaussianBlur(amount, (0, 0), 2.5) * rng.uniform(0, 0.3)
    return amount * spread(rng, 0.3, 1.5)


def _cells(rng: Generator, crop: Crop) -> tuple[Array, Array]:
    """A number on each cell, and how strongly it stains. The section misses some cells' nuclei."""
    side = len(crop.rim)
    seeds = np.ones((side, side), np.uint8)
    y, x = rng.integers(side, size=(2, int(spread(rng, 8, 60))))
    seeds[y, x] = crop.rim[y, x] > -6
    distance, empty = cv2.distanceTransformWithLabels(seeds, cv2.DIST_L2, 5)
    distance -= 2
    cells = np.where(distance < -crop.rim, empty + 128, crop.nearest).astype(np.uint8)
    reach = rng.uniform(4, 12) + 1.5 * noise(rng, side, 4)
    within = np.minimum(distance, -crop.rim) < reach
    levels = (rng.random(256) < rng.uniform(0.5, 1.5)) * np.exp(rng.normal(0, 0.25, 256))
    nest = np.clip(noise(rng, side, 16) * 2 + rng.uniform(0.5, 4), 0, 1)
    return cells * within, cv2.LUT(cells, levels.astype(np.float32)) * within * nest


def _spared(rng: Generator, crop: Crop) -> Array:
    """The share of the cytoplasm's stain that lies over each pixel: less over a nucleus."""
    center = np.clip(crop.rim / spread(rng, 1, 3) + 0.5, 0, 1)
    return 1 - center * each_nucleus(crop, np.minimum(rng.uniform(0.55, 1.15, 256), 1))

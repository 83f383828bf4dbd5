"""Random numbers, fields and colors."""

import math
from functools import cache

import cv2
import numpy as np
from numpy.random import Generator

from hemalum.core.arrays import Array
from training.network.crops import spread


def grain(rng: Generator, side: int) -> Array:
    """White noise in three channels, cut from a stock because drawing it is slow."""
    y, x = rng.integers(0, 512 - side, 2)
    return _stock()[y : y + side, x : x + side]


def clouds(rng: Generator, side: int, width: float) -> Array:
    """Smooth noise of about unit size, with features `width` pixels wide."""
    knots = min(side, math.ceil(side / width) + 1)
    coarse = np.ascontiguousarray(grain(rng, knots)[..., 0])
    return cv2.resize(coarse, (side, side), interpolation=cv2.INTER_CUBIC)


def across_arc(rng: Generator, side: int, width: float) -> Array:
    """Each pixel's signed distance from a line or an arc, along which a band `width` wide runs."""
    radius = max(spread(rng, 0.25, 6) * side, width)
    angle, offset = rng.uniform(0, 2 * math.pi), rng.uniform(-0.45, 0.45) * side + width / 3
    if rng.random() < 0.2:  # a ring around the middle
        radius = max(spread(rng, 0.35, 0.8) * side, width)
        offset = rng.uniform(0, 0.2) * side - radius
    y, x = np.ogrid[:side, :side]
    x = (x - side / 2 - (radius + offset) * math.cos(angle)).astype(np.float32)
    y = (y - side / 2 - (radius + offset) * math.sin(angle)).astype(np.float32)
    return np.sqrt(x * x + y * y) - np.float32(radius)


def hue(rng: Generator, extremes: Array) -> Array:
    """A color between some extremes, as densities whose largest is about 1."""
    mixed = rng.dirichlet(np.full(len(extremes), 0.4)) @ extremes + rng.normal(0, 0.025, 3)
    return np.maximum(mixed / mixed.max(), 0)


@cache
def _stock() -> Array:
    return np.random.default_rng(0).standard_normal((512, 512, 3), np.float32)

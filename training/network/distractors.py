"""Things on a slide that are not nuclei, as optical density."""

import cv2
import numpy as np
from numpy.random import Generator

from hemalum.core.arrays import Array
from training.network.crops import noise, spread
from training.network.stains import hue

DIRT = np.array([[1, 1, 1], [1, 1, 1.08], [0.95, 1, 1.1], [1.6, 0.5, 0.9], [1.9, 0.6, 0.5]])
INK = np.array([[1, 1, 1], [1.6, 0.55, 0.75], [1.6, 0.75, 0.85], [1.7, 1.0, 0.3]])
BLOOD = np.array([[0.25, 1.5, 1.25], [0.5, 1.55, 0.95]])


def dirt(rng: Generator, side: int) -> Array:
    """Dust, in or out of focus, or specks of marking ink."""
    grain = spread(rng, 1, 8)
    shape = noise(rng, side, grain) + 0.4 * noise(rng, side, max(grain / 3, 0.7))
    amount: Array = np.clip((shape - rng.uniform(1.8, 2.8)) * 3, 0, 1.5)
    amount = cv2.GaussianBlur(amount, (0, 0), spread(rng, 0.4, 3))
    return amount[..., None] * (rng.choice(DIRT) * spread(rng, 0.08, 0.8)).astype(np.float32)


def ink(rng: Generator, side: int) -> Array:
    """Crumbs of the green ink that marks a margin."""
    shape = noise(rng, side, spread(rng, 0.7, 2)) + noise(rng, side, 3) + noise(rng, side, 11)
    amount = np.clip(shape - rng.uniform(1, 2.5), 0, 2) * spread(rng, 0.3, 1)
    return amount[..., None] * hue(rng, INK[1:3]).astype(np.float32)


def blot(rng: Generator, side: int) -> tuple[Array, Array]:
    """A pen stroke or other wide, opaque mark: its density, and where it lies."""
    shape = noise(rng, side, 32)
    shape = (shape - shape.mean()) / shape.std() + rng.uniform(-0.5, 2)
    cover = np.clip(shape * spread(rng, 3, 30), 0, 1)
    amount = cover * (1 + rng.uniform(0, 0.2) * noise(rng, side, spread(rng, 1, 4)))
    color = rng.choice(INK, p=[0.55, 0.15, 0.1, 0.2]) * spread(rng, 0.8, 2.5)
    return amount[..., None] * color.astype(np.float32), cover


def vacuoles(rng: Generator, side: int) -> Array:
    """The share of the tissue that clear holes, of about a nucleus's size, take away."""
    shape = noise(rng, side, spread(rng, 2.5, 6)) - rng.uniform(0.8, 1.8)
    hole = np.clip(shape * spread(rng, 2, 10), 0, 1)
    return hole * min(rng.uniform(0.4, 1.4), 1)


def red_cells(rng: Generator, side: int) -> tuple[Array, Array]:
    """A scatter or a pool of red blood cells: their density, and how much they hide."""
    cover, thickness = np.zeros((2, 2 * side, 2 * side), np.float32)
    middle, scatter = rng.uniform(0, 2 * side, 2), spread(rng, 20, 100)
    for _ in range(int(spread(rng, 3, 70))):
        x, y = rng.normal(middle, scatter)
        length, angle, level = rng.uniform(16, 27), rng.uniform(0, 180), rng.uniform(0.7, 1.2)
        width = length * rng.uniform(0.4, 1)
        cv2.ellipse(cover, ((x, y), (length, width), angle), 1, -1)
        for size, share in ((1, 0.6), (0.85, 1), (0.4, rng.uniform(0.6, 1))):
            cv2.ellipse(
                thickness, ((x, y), (length * size, width * size), angle), level * share, -1
            )
    color = (hue(rng, BLOOD) * spread(rng, 0.25, 0.9)).astype(np.float32)
    return cv2.pyrDown(thickness)[..., None] * color, cv2.pyrDown(cover)[..., None]


def refraction(rng: Generator, side: int) -> Array:
    """The gray lines, each beside a bright one, that unstained cells and fibers draw."""
    shape = noise(rng, side, spread(rng, 1.5, 4)) - rng.uniform(0, 1.2)
    thickness = cv2.GaussianBlur(np.clip(shape * 4, 0, 1), (0, 0), rng.uniform(0.5, 0.9))
    lines = cv2.Laplacian(thickness, -1) * rng.choice([-1, 1]).astype(np.float32)
    lines *= np.clip(noise(rng, side, 3) * 0.5 + 0.7, 0, 2)
    lines *= np.clip(noise(rng, side, 16) + rng.uniform(0, 1.5), 0, 1)
    color = spread(rng, 0.08, 0.5) * (1 + 0.1 * rng.standard_normal(3))
    return np.maximum(lines, 0.4 * lines)[..., None] * color.astype(np.float32)

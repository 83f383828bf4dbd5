"""Things on a slide that are not nuclei, as optical density."""

import cv2
import numpy as np
from numpy.random import Generator

from hemalum.core.arrays import Array
from training.network.crops import noise, rotation, spread
from training.network.stains import EOSIN, HEMATOXYLIN, hue, mix

DIRT = np.array([[1, 1, 1], [1, 1, 1.08], [0.95, 1, 1.1], [1.6, 0.5, 0.9], [1.9, 0.6, 0.5]])
INK = np.array([[1, 1, 1], [1.6, 0.55, 0.75], [1.6, 0.75, 0.85], [1.7, 1.0, 0.3]])
BLOOD = np.array([[0.25, 1.5, 1.25], [0.5, 1.55, 0.95]])
CARBON = np.array([[1, 1, 1], [0.85, 1, 1.15], [1.1, 1, 0.9]])
MELANIN = np.array([[0.8, 1, 1.2], [0.45, 0.95, 1.6]])  # and hemosiderin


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


def pigment(rng: Generator, side: int, *, brown: bool) -> Array:
    """Clumps of granules, from a fine dust to two microns wide."""
    cover = np.zeros((2 * side, 2 * side), np.float32)
    radius, scatter = spread(rng, 1.2, 4.5), spread(rng, 4, 22)
    for middle in rng.uniform(0, 2 * side, (rng.integers(1, 7), 2)):
        count = int(spread(rng, 6, 60))
        places = rng.normal(middle, scatter * rng.uniform(0.7, 1.3, 2), (count, 2)).astype(int)
        sizes = np.rint(radius * rng.uniform(0.7, 1.2, count)).astype(int)
        for place, size in zip(places.tolist(), sizes.tolist(), strict=True):
            cv2.circle(cover, place, size, 1, -1)
    cover = cv2.GaussianBlur(cover, (0, 0), spread(rng, 0.5, 1.5))
    cover = cv2.resize(cover, (side, side), interpolation=cv2.INTER_AREA)
    passed = 10 ** -(hue(rng, MELANIN if brown else CARBON) * spread(rng, 0.45, 1.6))
    return -np.log10(1 - cover[..., None] * (1 - passed).astype(np.float32))


def keratin(rng: Generator, side: int) -> Array:
    """The horny layer: wavy strands, loosely woven or pressed together."""
    grain, stretch, angle = spread(rng, 1.4, 4), spread(rng, 1.5, 7), rng.uniform(0, np.pi)
    width = spread(rng, 0.15, 0.6) * cv2.exp(0.35 * _streaks(rng, side, 2, 3, angle))
    strands = sum(
        cv2.exp(-np.square(_streaks(rng, side, grain, stretch, angle) / width))
        * np.clip(1 + 0.5 * _streaks(rng, side, 2, 4, angle), 0, 2.5)
        for _ in range(rng.integers(1, 3))
    )
    amount = cv2.GaussianBlur(strands, (0, 0), 0.6) * spread(rng, 0.15, 0.7)
    pressed = _streaks(rng, side, spread(rng, 3, 12), 3, angle) + rng.normal()
    amount += np.clip(pressed * spread(rng, 1, 8), 0, 1) * spread(rng, 0.1, 0.9)
    blue = np.clip(rng.random() + 0.25 * _streaks(rng, side, 4, 3, angle), 0, 1)
    return mix([amount * blue, amount * (1 - blue)], [hue(rng, HEMATOXYLIN), hue(rng, EOSIN)])


def mucus(rng: Generator, side: int) -> Array:
    """Pale blue wisps and clouds."""
    stretch, angle = spread(rng, 1, 8), rng.uniform(0, np.pi)
    cloud = sum(rng.uniform(0.1, 0.5) * _streaks(rng, side, g, stretch, angle) for g in (1, 3, 8))
    return mix([cv2.exp(cloud)], [hue(rng, HEMATOXYLIN) * spread(rng, 0.04, 0.3)])


def debris(rng: Generator, side: int) -> Array:
    """Necrosis: pink crumbs, with a dust of broken nuclei."""
    crumbs = noise(rng, side, spread(rng, 1, 3)) + 0.5 * noise(rng, side, 0.7)
    crumbs = np.clip(crumbs * rng.uniform(0.2, 0.6) + 0.8, 0, 2) * spread(rng, 0.1, 0.5)
    dust = noise(rng, side, spread(rng, 0.7, 1.2)) + 0.3 * noise(rng, side, 8)
    dust = np.clip(dust - rng.uniform(1.3, 2.3), 0, 0.8) * spread(rng, 0.3, 1.2)
    blue = dust + crumbs * rng.uniform(0, 0.5)
    return mix([blue, crumbs], [hue(rng, HEMATOXYLIN), hue(rng, EOSIN)])


def _streaks(rng: Generator, side: int, grain: float, stretch: float, angle: float) -> Array:
    """Noise drawn out along one direction."""
    linear = np.diag([1 / stretch, 1]) @ rotation(angle)
    matrix = np.column_stack([linear, side - linear.sum(axis=1) * side / 2])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(noise(rng, 2 * side, grain), matrix, (side, side), flags=flags)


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

"""Drawn glands and nests, in real or drawn stroma. The labeled sets show few glands."""

import cv2
import numpy as np
from numpy.random import Generator

from hemalum.core.arrays import RGB, Array, Mask
from training.network.crops import noise, spread
from training.network.stains import EOSIN, HEMATOXYLIN, hue, mix

SIDE = 448  # pixels of 0.5 µm, as are all lengths here


def draw_glands(rng: Generator, stroma: Array | None) -> tuple[RGB, Mask]:
    """An H&E picture, and where its glands are. `stroma` is the density of real tissue."""
    solid = rng.random() < 0.3
    depth = _depth(rng) + solid * spread(rng, 1, 80)
    eosin, blue = hue(rng, EOSIN), hue(rng, HEMATOXYLIN)
    pink, dark = spread(rng, 0.1, 0.45), spread(rng, 0.25, 0.8)
    if stroma is None:
        fibers = sum(spread(rng, 0.04, 0.35) * noise(rng, SIDE, grain) for grain in (1, 2, 6))
        stroma = mix([cv2.exp(fibers) * pink, _stromal_nuclei(rng, depth) * dark], [eosin, blue])
    wall, nuclei = (_sheet if solid else _epithelium)(rng, depth)
    cytoplasm = eosin * rng.uniform(0.5, 1.2) + blue * rng.uniform(0, 0.5)
    gland = mix([np.where(nuclei > 0, 0.4 * wall, wall) * pink, nuclei * dark], [cytoplasm, blue])
    cleft = (noise(rng, SIDE, 22) - rng.uniform(0, 3)) * 8  # Stroma shrinks away in fixation.
    outside = np.clip(1 - depth - np.maximum(cleft, 0), 0, 1)[..., None]
    density = stroma * outside + gland * np.clip(depth, 0, 1)[..., None]
    light = cv2.GaussianBlur(10**-density, (0, 0), rng.uniform(0.5, 0.9))
    return np.clip(rng.normal(245 * light, 1.5), 0, 255).astype(np.uint8), depth > 0


def _depth(rng: Generator) -> Array:
    """The distance inside round, long or branching glands; negative outside."""
    inside, radius = np.zeros((SIDE, SIDE), np.uint8), spread(rng, 45, 130)
    for _ in range(int(spread(rng, 4, 60))):
        size = 2 * radius * spread(rng, 0.6, 1.3) * np.array([1, spread(rng, 1, 3) ** rng.random()])
        shape = tuple(rng.uniform(0, SIDE, 2)), tuple(size), rng.uniform(0, 180)
        if not (cv2.ellipse(np.zeros_like(inside), shape, 1, 24) & inside).any():
            one = cv2.ellipse(np.zeros_like(inside), shape, 1, -1)
            inside |= one * (not (one & inside).any())
    shifts = cv2.merge([noise(rng, SIDE, 22) for _ in range(2)]) * rng.uniform(0, 9)
    places = np.dstack(np.indices(inside.shape, np.float32)[::-1]) + shifts
    inside = cv2.remap(inside, places, None, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REFLECT)
    inward, outward = (cv2.distanceTransform(m, cv2.DIST_L2, 5) for m in (inside, 1 - inside))
    return cv2.GaussianBlur(np.clip(inward - outward, -SIDE, SIDE), (0, 0), 1.5)


def _epithelium(rng: Generator, depth: Array) -> tuple[Array, Array]:
    """The amount of cytoplasm, and of chromatin: cuboidal, columnar, piled up, or full of mucin."""
    has_mucin = rng.random() < 0.35
    height = spread(rng, 45, 130) if has_mucin else spread(rng, 22, 85)
    apex = height * (1 + 0.15 * noise(rng, SIDE, 16))
    width = rng.uniform(7, 12)
    length = width * (spread(rng, 0.8, 1.7) if has_mucin else spread(rng, 1, 2.8))
    base = length / 2 + rng.uniform(1, 7)
    piled = 2 if has_mucin else max(2, (height - length - base) * rng.random() ** 2)
    across, down = (cv2.Sobel(depth, -1, *axis) for axis in ((1, 0), (0, 1)))
    angle = np.degrees(np.arctan2(down, across)) + 10 * noise(rng, SIDE, 3)
    row = (depth > base - 2) & (depth < base + piled)
    nuclei = _packed(rng, row, angle, (length, width), rng.uniform(0.5, 1.5), overlap=0.2)
    wall = _mottled(rng)
    if has_mucin:
        size = np.array([spread(rng, 1, 2), 1]) * spread(rng, 12, 26)
        room = depth > base + length / 2 + size[0] / 3
        goblets = _packed(rng, room, angle, tuple(size), spread(rng, 0.4, 4), overlap=0.03)
        wall *= 1 - cv2.erode(np.minimum(goblets * 5, 1), np.ones((2, 2))) * rng.uniform(0.6, 0.97)
    secretion = np.clip(noise(rng, SIDE, 4) * 0.3 + rng.uniform(-1.2, 0.8), 0, 1)
    return np.where(depth < apex, wall, secretion * (depth > apex + 8)), nuclei


def _sheet(rng: Generator, depth: Array) -> tuple[Array, Array]:
    """The same for solid nests, whose nuclei are rounder and larger than the stroma's."""
    width = rng.uniform(10.5, 18)
    size, angle = (width * rng.uniform(1.05, 1.45), width), 90 * noise(rng, SIDE, 2)
    return _mottled(rng), _packed(rng, depth > 7, angle, size, spread(rng, 0.4, 2), overlap=0.02)


def _mottled(rng: Generator) -> Array:
    return cv2.exp(sum(spread(rng, 0.05, 0.3) * noise(rng, SIDE, grain) for grain in (1, 3)))


def _stromal_nuclei(rng: Generator, depth: Array) -> Array:
    """Scattered, or as crowded as in a mucosa; round to spindle-shaped."""
    width = rng.uniform(6.5, 10.5)
    size = width * spread(rng, 1.2, 24 / width), width
    angle = 60 * noise(rng, SIDE, 32) + spread(rng, 10, 90) * noise(rng, SIDE, 2)
    return _packed(rng, depth < -5, angle, size, spread(rng, 0.07, 0.8), overlap=0.02)


def _packed(
    rng: Generator, room: Mask, angle: Array, size: tuple[float, ...], tries: float, overlap: float
) -> Array:
    """Grainy ellipses centered in `room`. `tries` is about how often each place is tried."""
    reach = int(max(size)) + 2
    amount = np.zeros((SIDE + 2 * reach,) * 2, np.float32)
    places = np.argwhere(room)
    count = min(len(places), int(tries * len(places) / min(size) ** 2 * (1 + 20 * overlap)))
    for y, x in places[rng.choice(len(places), count, replace=False)]:
        axes = np.array(size) * rng.uniform(0.8, 1.2) * rng.uniform(0.87, 1.15, 2)
        shape = (reach, reach), tuple(axes), float(angle[y, x])
        body = cv2.ellipse(np.zeros((2 * reach, 2 * reach), np.uint8), shape, 1, -1) > 0
        window = amount[y : y + 2 * reach, x : x + 2 * reach]
        if (window[body] > 0).mean() <= overlap:
            window[cv2.dilate(body.view(np.uint8), np.ones((2, 2))) > 0] *= 0.6
            window[body] = rng.uniform(0.7, 1.25)
    grains = cv2.exp(rng.uniform(0.1, 0.3) * noise(rng, SIDE, 0.8))
    return amount[reach:-reach, reach:-reach] * grains

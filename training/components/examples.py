"""A random field in random H&E, under any lamp, with the truth of each pixel."""

import math

import cv2
import numpy as np
from numpy.random import Generator

from hemalum.color.discriminant import class_means
from hemalum.color.referee import BLOOD, DYE, EOSINOPHILIC, LUMEN, NUCLEI
from hemalum.core.arrays import RGB, Array
from training.components.fields import UNKNOWN, Field, with_lumen
from training.network.crops import spread
from training.survey.chance import clouds, grain, hue
from training.survey.staining import HEMATOXYLIN, lamp, light_through, saved, sensed

# Extreme hues of eosin, as scanners show it: from brick red to magenta.
EOSIN = np.array([[21, 80, 56], [28, 90, 30], [7, 85, 52], [4, 95, 28], [4, 95, 16], [15, 95, 20]])
STAINS = np.array([[0.65, 0.72, 0.3], [0.12, 0.9, 0.42]]) / 0.8
UNMIX = np.linalg.pinv(STAINS).astype(np.float32)
DYES = np.array([[100, 28, 45], [100, 25, 75], [100, 35, 30], [100, 45, 5]])  # green to sky blue
RED_CELL_MICRONS = 5.5


def example(rng: Generator, field: Field) -> tuple[RGB, Array]:
    mpp = max(spread(rng, 0.23, 1.3), 0.7 * field.mpp)
    density, labels = _crop(rng, field, mpp)
    side = len(labels)
    if rng.random() < 0.07:  # eosin alone
        amount = cv2.transform(density, np.array([[-0.5, 1, 0.2]])).clip(0)
        if rng.random() < 0.25:  # as the thin walls of fat cells
            walls = abs(clouds(rng, side, spread(rng, 6, 40))) < rng.uniform(0.08, 0.25)
            amount = (amount + 0.15) * walls
        pink = hue(rng, EOSIN / 100) + hue(rng, HEMATOXYLIN) * 0.35 * rng.random() ** 2
        density = amount[..., None] * pink.astype(np.float32)
        labels[labels == NUCLEI] = EOSINOPHILIC
    elif rng.random() < 0.55:
        density = _restained(rng, density)
    strength = spread(rng, 0.7, 1.4)
    if rng.random() < 0.4:
        usual = spread(rng, 0.09, 1.1) / max(np.percentile(density[::4, ::4, 1], 80), 0.08)
        strength = float(np.clip(usual, 0.3, 2.5))
    gray = rng.triangular(-0.45, 0, 0.2)  # scanners differ in saturation
    mixing = np.eye(3) * (1 - gray) + gray / 3 + rng.normal(0, 0.03, (3, 3))
    density = cv2.transform(density, strength * mixing).clip(0)
    eosin = _reddest(density)
    if rng.random() < 0.2:  # muscle, keratin or colloid: a deeper eosin, but not blood
        color = eosin * (rng.uniform(0.4, 1), 1, rng.uniform(0.85, 1.2)) * spread(rng, 0.9, 2.2)
        _add_area(rng, density, labels, color, rng.uniform(0.05, 0.6), EOSINOPHILIC)
    elif rng.random() < 0.03:  # a clot
        color = rng.uniform((0.03, 1, 0.72), (0.2, 1, 1)) * rng.uniform(0.55, 1.2)
        _add_area(rng, density, labels, color, min(rng.uniform(0.2, 2), 1), BLOOD)
    if rng.random() < 0.33:
        gaps = _patches(rng, side, min(0.02 + 1.05 * rng.random() ** 2, 1))
        density *= 1 - gaps[..., None] * np.float32(rng.triangular(0.92, 1, 1))
        labels[gaps > 0.5] = EOSINOPHILIC
    if rng.random() < 0.45 and not (labels == BLOOD).any():
        _add_blood(rng, density, labels, eosin, mpp)
    if rng.random() < 0.12:
        _add_dye(rng, density, labels)
    labels = with_lumen(labels, density)
    if rng.random() < 0.04:  # flat colors, as after harsh compression or in a diagram
        density, labels = _flattened(rng, density, labels)
    glass = lamp(rng) if rng.random() < 0.45 else rng.normal(241, 4) + rng.normal(0, 3, 3)
    light = light_through(density, glass)
    light = sensed(rng, light, 4) if rng.random() < 0.75 else light + grain(rng, side)
    return saved(rng, light, jpeg=0.5), labels


def _crop(rng: Generator, field: Field, mpp: float) -> tuple[Array, Array]:
    zoom = mpp / field.mpp
    width = min(round(rng.triangular(60, 224, 224) * zoom), *field.labels.shape)
    y, x = (rng.integers(length - width + 1) for length in field.labels.shape)
    window, size = np.s_[y : y + width, x : x + width], (round(width / zoom),) * 2
    method = cv2.INTER_AREA if zoom > 1.5 else cv2.INTER_LINEAR
    return (
        cv2.resize(field.density[window], size, interpolation=method),
        cv2.resize(field.labels[window], size, interpolation=cv2.INTER_NEAREST_EXACT),
    )


def _restained(rng: Generator, density: Array) -> Array:
    """Both stains in new hues and amounts. What lies off their plane is partly kept."""
    blue, pink = hue(rng, HEMATOXYLIN) * spread(rng, 0.6, 1.4), hue(rng, EOSIN / 100)
    new = np.array([blue + pink * rng.uniform(0, 0.8) ** 2, pink * spread(rng, 0.6, 2.6)])
    rest = (np.eye(3) - UNMIX @ STAINS) * rng.random()
    amounts = cv2.transform(density, UNMIX.T).clip(-0.02)
    return cv2.transform(amounts, new.T) + cv2.transform(density, rest.T)


def _reddest(density: Array) -> Array:
    """The density of a field's deep eosin."""
    colors = density[::4, ::4].reshape(-1, 3)
    ranked = colors[np.argsort(colors[:, 1] - colors[:, 0])]
    return ranked[int(0.8 * len(ranked)) : int(0.97 * len(ranked))].mean(axis=0).clip(0.02)


def _patches(rng: Generator, side: int, share: float) -> Array:
    """Soft-edged areas that cover about `share` of a square."""
    field = clouds(rng, side, side * spread(rng, 0.2, 0.7))
    inside = field - np.quantile(field[::4, ::4], 1 - share)
    return np.clip(inside * 15 + 0.5 + (share == 1), 0, 1)


def _add_area(
    rng: Generator, density: Array, labels: Array, color: Array, share: float, label: int
) -> None:
    """A broad area of nearly one color."""
    side = len(labels)
    fibers = 1 + clouds(rng, side, spread(rng, 2, 8)) * spread(rng, 0.04, 0.2)
    fibers += clouds(rng, side, side / 3) * 0.12
    cover = _patches(rng, side, share)
    density += cover[..., None] * (fibers.clip(0)[..., None] * color.astype(np.float32) - density)
    labels[cover > 0.5] = label


def _add_blood(rng: Generator, density: Array, labels: Array, eosin: Array, mpp: float) -> None:
    """Red cells take much eosin and no hematoxylin, and their hemoglobin absorbs blue."""
    side, radius = len(labels), RED_CELL_MICRONS / 2 / mpp
    vessels = _patches(rng, side, 0.85 * rng.random() ** 2.2 + 0.01) * (labels != NUCLEI)
    cells = np.zeros((side, side), np.uint8)
    count = round(side**2 / (math.pi * radius**2) * rng.uniform(0.5, 1.8))
    places = rng.integers(side, size=(count, 2))
    for x, y in places[vessels[places[:, 1], places[:, 0]] > 0.5].tolist():
        axes = (16 * radius * rng.uniform((0.8, 0.4), 1.1)).astype(int).tolist()
        cv2.ellipse(cells, (16 * x, 16 * y), axes, 180 * rng.random(), 0, 360, 255, -1, shift=4)
    cover = cv2.GaussianBlur(cells * np.float32(1 / 255), (0, 0), max(0.6, 0.6 / mpp))
    green = np.clip(eosin[1] * rng.triangular(0.8, 1.5, 2.2), rng.uniform(0.2, 0.4), 1.3)
    red = min(eosin[0] / eosin[1], 0.4) * rng.uniform(0.05, 0.85)
    blue = np.clip(eosin[2] / eosin[1] + spread(rng, 0.01, 0.4), 0.22, 1.05)
    thickness = 1 + clouds(rng, side, radius + 1) * rng.uniform(0.12, 0.3)
    color = (green * np.array([red, 1, blue])).astype(np.float32)
    density *= 1 - vessels[..., None] * np.float32(rng.random())
    density += cover[..., None] * (thickness.clip(0.2)[..., None] * color - density)
    labels[(cover > 0.25) & ((labels != NUCLEI) | (cover > 0.5))] = BLOOD


def _add_dye(rng: Generator, density: Array, labels: Array) -> None:
    side = len(labels)
    flecks = clouds(rng, side, spread(rng, 3, 30)).clip(0, 1.3) * spread(rng, 0.4, 1.6)
    amount = flecks * _patches(rng, side, spread(rng, 0.02, 0.3))
    density *= 1 - np.minimum(2 * amount, 1)[..., None] * np.float32(rng.random())
    labels[amount > np.maximum(0.12, density[..., 1])] = DYE
    density += amount[..., None] * hue(rng, DYES / 100).astype(np.float32)


def _flattened(rng: Generator, density: Array, labels: Array) -> tuple[Array, Array]:
    """Each class in its mean color; half the time in shuffled squares."""
    side = len(labels)
    means = class_means(density.reshape(-1, 3), labels.ravel(), np.ones(labels.size), 256)[1]
    means[UNKNOWN], means[LUMEN] = means[EOSINOPHILIC], 0
    if rng.random() < 0.5:
        squares = rng.choice(labels.ravel(), (side // 8 + 1,) * 2)
        labels = squares.repeat(8, axis=0).repeat(8, axis=1)[:side, :side]
    return means.astype(np.float32)[labels], labels

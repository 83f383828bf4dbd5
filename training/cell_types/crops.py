"""Random training crops, as another lab might stain them, with a marker dealt out at random."""

from functools import cache
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from hemalum.core.arrays import Array
from hemalum.models.cell_types import planes
from hemalum.models.cell_types.planes import ZERO, darkness, input_planes
from training.cell_types.fields import MPP, UNKNOWN, Field
from training.network.crops import spread

SIDE = 128
_SHEET = 512
_POSITIVE = 0, 0, 0.1, 0.3, 0.3, 0.5, 0.5, 0.8, 1  # shares of marked nuclei


class Stains(NamedTuple):
    """The planes of `Field.stains`."""

    red: Array
    green: Array
    distance: Array
    borders: Array


class Crop(NamedTuple):
    planes: Array  # four as they are seen, and four without pigment or pen
    region: Array  # a label for every fourth pixel
    centers: Array
    shapes: Array
    types: Array
    as_he: bool

    def turned(self, rng: Generator) -> "Crop":
        """In one of the square's eight symmetries."""
        seen, region, centers = self.planes.view(np.uint64)[..., 0], self.region, self.centers
        if rng.random() < 0.5:
            seen, region, centers = seen.T, region.T, centers[:, ::-1]
        flips = rng.random(2) < 0.5
        seen, region = (np.flip(each, np.flatnonzero(flips)) for each in (seen, region))
        centers = np.where(flips[::-1], SIDE - centers, centers)
        return Crop(seen.copy()[..., None].view(np.uint8), region, centers, *self[3:])


def draw_crop(rng: Generator, field: Field, *, as_he: bool) -> Crop:
    """A square at a random place, angle and scale, as H&E or restained as IHC."""
    zoom = spread(rng, 0.75, 1.25)
    matrix = _placement(rng, field, zoom)
    # Some crops end where their field does, as a camera's picture or a tile would.
    border = cv2.BORDER_REFLECT if rng.random() < 0.6 else cv2.BORDER_CONSTANT

    def warp(image: Array, how: int = cv2.INTER_NEAREST, beyond: int = border) -> Array:
        how |= cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(image, matrix, (SIDE, SIDE), flags=how, borderMode=beyond)

    # From here on, only the nuclei of the crop have a row.
    nearest = warp(field.nearest, beyond=cv2.BORDER_REFLECT).astype(np.intp)
    rows = np.flatnonzero(np.bincount(nearest.ravel())[1:])
    places = np.zeros(len(field.types) + 1, np.intp)
    places[rows + 1] = np.arange(len(rows)) + 1
    nearest = places.take(nearest)

    stains = Stains(*cv2.split(warp(field.stains, cv2.INTER_LINEAR, cv2.BORDER_REFLECT)))
    marked = rng.random(len(rows)) < (0 if as_he else _POSITIVE[rng.integers(len(_POSITIVE))])
    labels, shapes, found = _outlined(rng, stains, nearest, field.shapes[rows], marked)
    shapes[:, 0] += 2 * np.log(zoom)
    if as_he:
        seen = clean = input_planes(labels, shapes, *_he(rng, stains))
    else:
        density = _counterstain(rng, stains)
        density += _chromogen(rng, stains, nearest, marked) * (density.mean() + 0.02)
        seen = clean = input_planes(labels, shapes, darkness(density), None)
        if rng.random() < 0.1:  # a counterstain that shows nothing but nuclei
            seen[..., 0] = ZERO
        elif rng.random() < 0.55:
            density, labels = _soiled(rng, density, labels)
            seen = input_planes(labels, shapes, darkness(density), None)
    region = warp(field.region + 1)
    seen = np.dstack([seen, clean])
    seen.view(np.uint64)[region == 0] = ZERO * 0x0101010101010101

    centers = (field.centers[rows] - 0.5 - matrix[:, 2]) @ np.linalg.inv(matrix[:, :2]).T + 0.5
    types = field.types[rows]
    found &= np.bincount(labels.ravel(), minlength=len(found) + 1)[1:] > 0
    kept = found & (types != UNKNOWN) & ((centers > 0) & (centers < SIDE)).all(axis=1)
    region = np.maximum(region[2::4, 2::4], 1) - 1
    return Crop(seen, region, centers[kept].astype(np.float32), shapes[kept], types[kept], as_he)


def patched(rng: Generator, first: Crop, second: Crop) -> Crop:
    """One crop with a rounded part of another, since few tiles show where two tissues meet."""
    part = _noise(rng, 16) > 0

    def inside(crop: Crop) -> Array:
        return part[crop.centers[:, 1].astype(int), crop.centers[:, 0].astype(int)]

    kept, added = ~inside(first), inside(second)
    return Crop(
        cv2.copyTo(second.planes, part.view(np.uint8), first.planes.copy()),
        np.where(part[2::4, 2::4], second.region, first.region),
        *(
            np.concatenate([a[kept], b[added]])
            for a, b in zip(first[2:5], second[2:5], strict=True)
        ),
        first.as_he,
    )


def _outlined(
    rng: Generator, stains: Stains, nearest: Array, shapes: Array, marked: Array
) -> tuple[Array, Array, Array]:
    """Labels, shapes, and which nuclei were found at all, as on another stain.

    A chromogen spreads beyond its nucleus, and of a pale nucleus only a part may be found.
    """
    count, pallor = len(marked), rng.random() ** 2
    found = marked | (rng.random(count) > 0.3 * pallor)
    growth = rng.normal(0, 0.1 + 0.2 * rng.random(), count) + rng.normal(0, 0.1)
    growth += np.where(marked, 0.6 * rng.random(), -0.9 * pallor) * rng.uniform(0.3, 1.3, count)
    radius = np.sqrt(30 * np.exp(shapes[:, 0]) / np.pi)
    growth = np.maximum(growth, -0.4 * radius)
    reach = np.append(-99, np.where(found, growth, -99)).astype(np.float32)
    shapes = shapes + rng.normal(0, 0.06, (count, 2)).astype(np.float32)
    shapes[:, 0] += 2 * np.log1p(growth / radius)
    return nearest * (stains.distance < reach.take(nearest)), shapes, found


def _placement(rng: Generator, field: Field, zoom: float) -> Array:
    """The map from a crop's pixels to the field's."""
    step, stretch, angle = planes.MPP / MPP / zoom, spread(rng, 0.9, 1.1), rng.uniform(0, 7)
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    linear = turn @ np.diag([stretch, rng.choice([-1, 1]) / stretch]) * step
    size = np.array(field.nearest.shape[::-1])
    reach = np.minimum(0.35 * SIDE * step, 0.4 * size)
    return np.column_stack([linear, rng.uniform(reach, size - reach) - linear.sum(1) * SIDE / 2])


def _he(rng: Generator, stains: Stains) -> tuple[Array, Array]:
    """The darkness in red and in green, with other amounts and hues of the two dyes."""
    eosin = stains.green - stains.red
    red = _photographed(rng, stains.red + eosin * rng.uniform(-0.15, 0.3), 0.08, 0.6)
    ratio = darkness(stains.green) - darkness(stains.red)
    hue = (ratio - ratio.mean() * rng.uniform(0, 0.7)) * spread(rng, 0.4, 1.8)
    hue += rng.uniform(-0.1, 0.4) * np.minimum(red, 1)
    return darkness(red), darkness(red) + hue


def _counterstain(rng: Generator, stains: Stains) -> Array:
    """The red density of hematoxylin alone, which tints more or less of what eosin did."""
    eosin = rng.uniform(-0.25, 0.6)
    return _photographed(rng, stains.red * (1 - eosin) + stains.green * eosin, 0.015, 0.4)


def _photographed(rng: Generator, density: Array, palest: float, darkest: float) -> Array:
    """With another strength, contrast, focus and noise."""
    density = np.maximum(density - rng.uniform(0, 0.5) * density.mean(), 1e-3)
    density **= spread(rng, 0.8, 1.7)
    density *= spread(rng, palest, darkest) / density.mean()
    density += rng.uniform(-1, 0.8) * (density - cv2.GaussianBlur(density, (3, 3), 0.8))
    density += _noise(rng, 0.5) * spread(rng, 0.001, 0.008) + rng.uniform(-0.01, 0.03)
    return np.maximum(density, 0)


def _chromogen(rng: Generator, stains: Stains, nearest: Array, marked: Array) -> Array:
    """Stain around the `marked` nuclei, and in the cytoplasm or membranes of any cells."""
    grains, distance = np.exp(0.3 * _noise(rng, 0.7)), np.maximum(stains.distance, 0)

    def each(values: Array) -> Array:
        return np.append(0, values).astype(np.float32).take(nearest)

    level = marked * spread(rng, 1, 12) * np.exp(rng.normal(0, 0.5, len(marked)))
    stain = each(level) * np.exp(np.minimum(distance, 12) / -rng.uniform(0.3, 1.4))
    kind = rng.random()
    if kind < 0.6:
        return stain * grains
    if rng.random() < 0.5:
        where = np.clip(_noise(rng, 16) + rng.uniform(0, 1.5), 0, 1)
    else:
        where = cv2.blur(each(rng.random(len(marked)) < rng.random()), (3, 3))
    texture = np.minimum(stains.green / (stains.green.mean() + 0.01), 1.5)
    near = np.clip(1.5 - distance / rng.uniform(1.5, 8), 0, 1)
    pattern = texture if kind < 0.7 else near * (texture if kind < 0.85 else 3 * stains.borders)
    return (stain + where * pattern * spread(rng, 0.4, 4)) * grains


def _soiled(rng: Generator, density: Array, labels: Array) -> tuple[Array, Array]:
    """With grains of pigment, or with pen or glass over one side, where no nucleus is found."""
    if rng.random() < 0.45:
        clumps = np.clip(_noise(rng, 3) - rng.uniform(1, 2.2), 0, 0.5) * 2
        grains = np.clip(_noise(rng, 0.5) + 0.5, 0, 1)
        return density + clumps * grains * spread(rng, 0.2, 0.9), labels
    side = _noise(rng, 32)
    covered = side > np.percentile(side[::8, ::8], rng.uniform(45, 90))
    cover = cv2.GaussianBlur(covered.astype(np.float32), (0, 0), rng.uniform(0.4, 1.2))
    change = spread(rng, 0.03, 0.5) if rng.random() < 0.5 else -density
    return density + cover * change, labels * ~covered


def _noise(rng: Generator, grain: float) -> Array:
    y, x = rng.integers(_SHEET - SIDE, size=2)
    return _noise_sheet(grain)[y : y + SIDE, x : x + SIDE]


@cache
def _noise_sheet(grain: float) -> Array:
    white = np.random.default_rng(0).standard_normal((_SHEET, _SHEET), np.float32)
    sheet = cv2.GaussianBlur(white, (0, 0), grain)
    return (sheet - sheet.mean()) / sheet.std()

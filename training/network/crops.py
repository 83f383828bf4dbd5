"""Random training crops: a piece of a field, stained anew and imaged by another scanner."""

from functools import cache
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from hemalum.core.arrays import RGB, Array, Color
from training.network.fields import KEPT_MPP, STAIN_STEP, TRUTH_LEAST, TRUTH_STEP, Field

MPP = 0.5
NOISE_SIDE = 512


class Crop(NamedTuple):
    """A warped piece of a `Field`."""

    hematoxylin: Array
    density: Array
    floor: Array
    strength: float
    inside: Array
    depth: Array
    weight: Array
    rim: Array  # pixels from the rim, negative outside
    nearest: Array
    covered: Array  # false beyond the field's edge


def spread(rng: Generator, low: float, high: float) -> float:
    """A log-uniform number."""
    return float(low * (high / low) ** rng.random())


def noise(rng: Generator, side: int, grain: float) -> Array:
    """Smooth noise of unit variance, whose features are about `grain` pixels in radius."""
    y, x = rng.integers(NOISE_SIDE - side + 1, size=2)
    return _noise_sheet(round(2 * np.log2(grain)))[y : y + side, x : x + side]


@cache
def _noise_sheet(half_octave: int) -> Array:
    white = np.random.default_rng(half_octave + 9).standard_normal((NOISE_SIDE,) * 2, np.float32)
    sheet = cv2.GaussianBlur(white, (0, 0), 2 ** (half_octave / 2))
    return (sheet - sheet.mean()) / sheet.std()


def cut(rng: Generator, field: Field, side: int, zoom: float) -> Crop:
    """Cut a square at a random place, angle and stretch, enlarged by `zoom`."""
    step = MPP / field.mpp / zoom
    stretch = spread(rng, 0.8, 1.25)
    before, after = (rotation(angle) for angle in rng.uniform(0, 2 * np.pi, 2))
    linear = after @ np.diag([stretch, rng.choice([-1, 1]) / stretch]) @ before * step
    size = np.array(field.nearest.shape[::-1])
    reach = np.minimum(0.4 * side * step, size / 2)
    # Of a few places, the one nearest a nucleus, so that crowded tissue is seen more often.
    places = rng.uniform(reach, size - reach, (rng.integers(1, 5), 2))
    center = places[field.truth[places[:, 1].astype(int), places[:, 0].astype(int), 3].argmax()]
    matrix = np.column_stack([linear, center - linear.sum(axis=1) * side / 2])

    def warp(planes: Array, flags: int, border: int = cv2.BORDER_REFLECT) -> Array:
        flags |= cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(planes, matrix, (side, side), flags=flags, borderMode=border)

    # Linear interpolation would blur a field that has no finer detail than the crop.
    method = cv2.INTER_CUBIC if field.mpp > 1.2 * KEPT_MPP else cv2.INTER_LINEAR
    stains = np.maximum(warp(field.stains, method), 0) * STAIN_STEP
    planes = warp(field.truth, cv2.INTER_LINEAR).astype(np.float32)
    planes = cv2.transform(planes, np.column_stack([np.diag(TRUTH_STEP), TRUTH_LEAST]))
    inside, depth, weight, rim = cv2.split(planes)
    nearest = warp(field.nearest, cv2.INTER_NEAREST)
    covered = warp(field.nearest, cv2.INTER_NEAREST, cv2.BORDER_CONSTANT) > 0
    density = cv2.cvtColor(stains, cv2.COLOR_RGBA2RGB)
    rim = rim * (zoom / MPP)
    truth = inside, depth, weight, rim, nearest, covered
    return Crop(stains[..., 3], density, field.floor, field.strength, *truth)


def each_nucleus(crop: Crop, values: Array) -> Array:
    """Spread one of `values` (256 of them) over each nucleus and the background nearest it."""
    return cv2.LUT(crop.nearest.astype(np.uint8), values.astype(np.float32))


def rotation(angle: float) -> Array:
    """The 2 x 2 matrix that turns by `angle` radians."""
    return np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])


def photograph(rng: Generator, density: Array) -> tuple[RGB, Color]:
    """Image a specimen with random optics. Returns the picture and its supposed glass color."""
    side = len(density)
    glass = rng.uniform(205, 250) * (1 + 0.02 * rng.standard_normal(3))
    if rng.random() < 0.25:  # a microscope's dim or tinted lamp
        glass = glass * rng.uniform(0.7, 1.05, 3)
    flare = spread(rng, 0.003, 0.08)
    light = cv2.exp(np.maximum(density, 0) * np.float32(-np.log(10))) * (1 - flare) + flare
    focus = rng.random()
    if focus < 0.25:
        light = cv2.GaussianBlur(light, (0, 0), spread(rng, 0.4, 1.3))
    elif focus < 0.65:
        amount = rng.uniform(0.1, 1.3)
        light = cv2.addWeighted(light, 1 + amount, cv2.GaussianBlur(light, (0, 0), 1), -amount, 0)
    light = cv2.transform(light, np.diag(glass))
    grain = cv2.merge([noise(rng, side, 0.5) for _ in range(3)])
    rgb = np.clip(cv2.scaleAdd(grain, spread(rng, 0.3, 3), light) + 0.5, 0, 255).astype(np.uint8)
    if rng.random() < 0.4:
        quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(55, 96))]
        packed = cv2.imencode(".jpg", cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR), quality)[1]
        rgb = np.asarray(cv2.imdecode(packed, cv2.IMREAD_COLOR_RGB))
    if rng.random() < 0.5:  # A field without glass misleads the estimate.
        glass = glass * rng.uniform(0.95, 1.14) * (1 + 0.025 * rng.standard_normal(3))
    return rgb, tuple(np.minimum(glass, 255))

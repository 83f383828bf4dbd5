"""Standardizing a slide's color, so that one dictionary serves many labs and both stains.

Hematoxylin and DAB both absorb red light, while eosin and blood pass it. The nuclear signal is
therefore red density less a share of the eosin, on a scale set by the slide's own nuclei.
"""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from hemalum.core.arrays import RGB, Array, Color, Patch
from hemalum.stains.density import density_table

CHANNELS = 4
DARKEST = 1.5  # optical density; anything darker is noise
# The least contrast that nuclei are taken to have, as optical density: a pure blue counterstain
# may be very pale, but so little contrast among purples and pinks is only the texture of stroma.
LEAST_BLUE, LEAST_PURPLE = 0.05, 0.15
_NEAR, _AROUND = (9, 9), (25, 25)  # pixels: within a nucleus, and a nucleus with its surround
_LOCAL = 0.8  # the weight of local contrast beside the signal's


class Contrast(NamedTuple):
    """A slide's nuclear signal: its level between nuclei, and how far nuclei rise above that."""

    glass: Color
    ground: float
    span: float


def fit_contrast(patches: Sequence[Patch], glass: Color) -> Contrast:
    """Measure the contrast of the hematoxylin in a sample of a slide's tissue."""
    samples: list[Array] = [np.zeros((0, 3), np.float32)]
    plain: list[Array] = [np.zeros(0, bool)]
    for rgb, tissue in patches:
        red, green, blue = _densities(rgb, glass)
        planes = cv2.blur(cv2.merge([_signal(red, green, blue), red, green]), (3, 3))
        brown = (blue >= green) & (blue >= red) & (red > 0.15)
        near_brown = cv2.dilate(brown.view(np.uint8), np.ones((5, 5), np.uint8)) > 0
        samples.append(planes[::2, ::2][tissue[::2, ::2]])
        plain.append(~near_brown[::2, ::2][tissue[::2, ::2]])
    pixels, counterstained = np.concatenate(samples), np.concatenate(plain)
    if len(pixels) == 0:
        return Contrast(glass, 0.0, LEAST_PURPLE)
    # Black positives would hide pale negatives, so they do not set the scale.
    if counterstained.mean() > 0.05:
        pixels = pixels[counterstained]
    ground, top = np.percentile(pixels[:, 0], [40, 96])
    _, red, green = pixels[pixels[:, 0] >= top].mean(axis=0) + 0.01
    least = np.interp(green / red, [1.0, 1.2], [LEAST_BLUE, LEAST_PURPLE])
    return Contrast(glass, float(ground), float(max(top - ground, least)))


def standardize(rgb: RGB, contrast: Contrast, *, classed: bool = False) -> Array:
    """Height x width x 4, float32: the nuclear signal, its local contrast, and two of hue.

    Hue differs between labs, so it counts for little unless it must tell `classed` nuclei apart.
    """
    red, green, blue = _densities(rgb, contrast.glass)
    # Deep eosin has a signal below zero, and a clear gap in it must not pass for a nucleus.
    level = np.minimum(_signal(red, green, blue) - contrast.ground, red) * (1 / contrast.span)
    gentle = level / np.sqrt(1 + np.abs(level))
    mean = cv2.blur(gentle, _AROUND)
    rise = np.maximum(nearby_peak(cv2.blur(gentle, (3, 3)), _NEAR, _NEAR) - mean, 0)
    # How pale a lumen is says nothing of nuclei, so both channels flatten what is paler than usual.
    local = np.maximum((gentle - mean) * _LOCAL / (rise + 0.3), -0.25)
    hue = (2.0 if classed else 0.6) / (red + green + blue + 0.3)
    bounded = 1.3 * np.maximum(level, level / 2) / np.sqrt(1 + level * level)
    return cv2.merge([bounded, local, (green - red) * hue, (blue - green) * hue])


def nearby_peak(plane: Array, window: tuple[int, int], blur: tuple[int, int]) -> Array:
    """The greatest value in a window around each pixel, smoothed."""
    return cv2.blur(cv2.dilate(plane, np.ones(window, np.uint8)), blur)


def _densities(rgb: RGB, glass: Color) -> list[Array]:
    tables = np.minimum(density_table(glass).T, DARKEST)
    planes = cv2.split(np.ascontiguousarray(rgb))
    return [cv2.LUT(plane, table.copy()) for plane, table in zip(planes, tables, strict=True)]


def _signal(red: Array, green: Array, blue: Array) -> Array:
    brown = np.maximum(blue - np.maximum(green, red), 0)
    return red - 0.6 * np.maximum(green - red - brown, 0)

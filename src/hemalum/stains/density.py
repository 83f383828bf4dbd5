"""Optical density against a slide's own glass."""

import cv2
import numpy as np

from hemalum.core.arrays import RGB, Array, Color

WHITE: Color = (255.0, 255.0, 255.0)


def density_table(glass: Color) -> Array:
    """Optical density `-log10(I / I0)` of each 8-bit level: float32, 256 x 3, never negative."""
    levels = np.maximum(np.arange(256.0), 1.0)[:, None]
    return np.maximum(-np.log10(levels / np.asarray(glass)), 0).astype(np.float32)


def optical_density(rgb: RGB, glass: Color) -> Array:
    """Optical density of 8-bit colors of any shape `(..., 3)`, as float32."""
    if rgb.size == 0:
        return np.zeros(rgb.shape, np.float32)
    row = np.ascontiguousarray(rgb).reshape(1, -1, 3)
    return cv2.LUT(row, density_table(glass)[None]).reshape(rgb.shape)

"""Percent positive as it varies over a slide."""

import cv2
import numpy as np

from hemalum.core.arrays import Array, Mask

SIGMA_MICRONS = 40.0
MIN_NUCLEI = 15  # in the Gaussian window; fewer would show chance, not biology


def percent_map(x: Array, y: Array, positive: Mask, shape: tuple[int, ...], *, mpp: float) -> Array:
    """Percent positive around each pixel of a map at `mpp` µm; NaN where nuclei are few.

    `x` and `y` are in the map's pixels.
    """
    step = max(1, int(SIGMA_MICRONS / mpp / 3))  # a smooth map needs only a coarse grid
    sigma = max(1.0, SIGMA_MICRONS / mpp / step)
    rows, columns = -(-shape[0] // step), -(-shape[1] // step)
    row, column = (
        (y / step).astype(int).clip(0, rows - 1),
        (x / step).astype(int).clip(0, columns - 1),
    )
    cells = row * columns + column

    def density(chosen: Array) -> Array:
        counts = np.bincount(chosen, minlength=rows * columns).reshape(rows, columns)
        smooth = cv2.GaussianBlur(counts.astype(np.float32), (0, 0), sigma)
        return cv2.resize(smooth, (columns * step, rows * step))[: shape[0], : shape[1]]

    everything = density(cells)
    enough = everything * 4 * np.pi * sigma**2 >= MIN_NUCLEI
    return 100 * density(cells[positive]) / np.where(enough, everything, np.nan)

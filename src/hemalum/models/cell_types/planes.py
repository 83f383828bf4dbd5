"""What the network of cell types sees: four planes at 1 µm, in which no nuclear marker shows."""

import math

import cv2
import numpy as np

from hemalum.core.arrays import Array
from hemalum.core.cells import CellTable
from hemalum.core.measure import Tile
from hemalum.stains.density import density_table

MPP = 1.0
STRIDE = 16  # The network halves the planes four times, so it takes sides in multiples of this.
ZERO, UNIT = 128, 40  # A byte of the planes stands for (byte - ZERO) / UNIT.
_BLOCK, _SIGMA = 8, 3.0  # Contrast is judged over a Gaussian of 3 blocks of 8 µm.
_NOISE = 0.03  # of `darkness`: less contrast than this is the camera's, and is not stretched
_RIM = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))


def of_tile(tile: Tile, *, as_he: bool) -> Array:
    """The `input_planes` of a tile, mirrored at its far edges up to a multiple of `STRIDE`."""
    zoom, table = tile.mpp / MPP, darkness(density_table(tile.glass))
    size = [math.ceil(side * zoom) for side in tile.rgb.shape[1::-1]]

    def shrunk(plane: Array, how: int) -> Array:
        small = cv2.resize(plane, size, interpolation=how)
        below, beside = (-side % STRIDE for side in small.shape)
        return cv2.copyMakeBorder(small, 0, below, 0, beside, cv2.BORDER_REFLECT)

    def dark(color: int) -> Array:
        return cv2.LUT(shrunk(cv2.extractChannel(tile.rgb, color), cv2.INTER_AREA), table[:, color])

    labels, green = shrunk(tile.labels, cv2.INTER_NEAREST), dark(1) if as_he else None
    return input_planes(labels, shapes(tile.cells, tile.mpp), dark(0), green)


def darkness(density: Array) -> Array:
    """Optical density, compressed so that a pale stain and a dark one differ by a constant."""
    return np.arcsinh(6 * density)


def shapes(cells: CellTable, mpp: float) -> Array:
    """N x 2: the logarithms of each nucleus's area, over 30 µm², and of its elongation."""
    size = np.log(cells.area * mpp**2 / 30 + 0.05)
    elongation = np.log((cells.major_axis + 1) / (cells.minor_axis + 1))
    return np.column_stack([size, elongation]).astype(np.float32)


def input_planes(labels: Array, shape_rows: Array, red: Array, green: Array | None) -> Array:
    """Height x width x 4 bytes: local contrast, nuclei's size, their elongation, and eosin.

    Contrast is set by the tissue between nuclei, so that neither the lamp, the counterstain's
    strength nor the share of positives moves it. Sides are multiples of `STRIDE`.

    Parameters
    ----------
    labels, shape_rows
        Each nucleus's row + 1, and the rows' `shapes`.
    red
        The `darkness` in red light, which counterstains absorb most and chromogens least.
    green
        The same in green light, for H&E alone. Without it, the insides of nuclei are hidden too.
    """
    table = np.full((len(shape_rows) + 1, 4), ZERO, np.uint8)
    table[1:, 1:3] = ZERO + UNIT * np.clip((1.5, 0) + (0.7, 2) * shape_rows, (0.3, 0), 3)
    planes = table.view(np.uint32).take(labels).view(np.uint8).reshape(*labels.shape, 4)
    covered = cv2.dilate(cv2.extractChannel(planes, 1), _RIM)
    between = cv2.threshold(covered, ZERO, 1, cv2.THRESH_BINARY_INV)[1]
    contrast = _contrast(red, between.astype(np.float32))
    if green is None:
        contrast = cv2.copyTo(contrast, between, np.full_like(contrast, ZERO))
    else:
        eosin = cv2.addWeighted(green, 2 * UNIT, red, -2 * UNIT, ZERO, dtype=cv2.CV_8U)
        cv2.insertChannel(eosin, planes, 3)
    cv2.insertChannel(contrast, planes, 0)
    return planes


def _contrast(dark: Array, weight: Array) -> Array:
    """How far each pixel stands out from the pixels nearby that have a `weight`, as bytes."""
    share = _pooled(weight) + 1e-3

    def nearby(plane: Array, least: float = 0.0) -> Array:
        return cv2.resize(_pooled(plane * weight) / share + least, dark.shape[::-1])

    rise = dark - nearby(dark)
    size = np.abs(rise)
    # Levels off at four times the usual contrast, so that black specks weigh little.
    level = cv2.divide(rise, cv2.scaleAdd(nearby(size, _NOISE), 4, size))
    return cv2.convertScaleAbs(level, alpha=127, beta=ZERO)


def _pooled(plane: Array) -> Array:
    size = plane.shape[1] // _BLOCK, plane.shape[0] // _BLOCK
    return cv2.GaussianBlur(cv2.resize(plane, size, interpolation=cv2.INTER_AREA), (0, 0), _SIGMA)

"""What the network of cell types sees: four planes at 1 µm, with no color and no marker."""

import cv2
import numpy as np

from hemalum.core.arrays import Array, Mask
from hemalum.core.cells import CellTable
from hemalum.core.measure import Tile
from hemalum.stains.density import density_table

MPP = 1.0
STRIDE = 16  # The network halves the planes four times, so it takes sides in multiples of this.
ZERO, UNIT = 128, 40  # A byte of the planes stands for (byte - ZERO) / UNIT.
_BLOCK, _SIGMA = 8, 3.0  # Contrast is judged over a Gaussian of 3 blocks of 8 µm.
_NOISE = 0.03  # of `darkness`: less contrast than this is the camera's, and is not stretched
_RIM = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))


def of_tile(tile: Tile, staining: str) -> Array:
    """The `input_planes` of a tile, mirrored at its far edges up to a multiple of `STRIDE`."""
    zoom = tile.mpp / MPP
    red = cv2.resize(tile.rgb[..., 0], None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
    labels = cv2.resize(tile.labels, red.shape[::-1], interpolation=cv2.INTER_NEAREST)
    below, beside = (-side % STRIDE for side in red.shape)
    red, labels = (
        cv2.copyMakeBorder(plane, 0, below, 0, beside, cv2.BORDER_REFLECT)
        for plane in (red, labels)
    )
    dark = cv2.LUT(red, darkness(density_table(tile.glass)[:, 0]))
    clear = counterstained(tile.cells) & (staining == "H&E")
    return input_planes(dark, labels, shapes(tile.cells, tile.mpp)[:, 0], clear)


def darkness(density: Array) -> Array:
    """Red optical density, compressed. Counterstains absorb red most, and chromogens least."""
    return np.arcsinh(6 * density)


def counterstained(cells: CellTable) -> Mask:
    """The nuclei whose chromatin shows. DAB and red chromogens absorb more blue than red."""
    red, _, blue = (cells.density - cells.surround).T
    return blue < 0.9 * red


def shapes(cells: CellTable, mpp: float) -> Array:
    """N x 2: the logarithms of each nucleus's area, over 30 µm², and of its elongation."""
    size = np.log(cells.area * mpp**2 / 30 + 0.05)
    elongation = np.log((cells.major_axis + 1) / (cells.minor_axis + 1))
    return np.column_stack([size, elongation]).astype(np.float32)


def input_planes(dark: Array, labels: Array, sizes: Array, clear: Mask) -> Array:
    """Height x width x 4 bytes: tissue between nuclei, chromatin, size, and what is hidden.

    A nucleus that is not `clear` shows only its outline. Contrast is set by the tissue between
    nuclei, so neither the lamp, the counterstain's strength nor the share of positives moves it.

    Parameters
    ----------
    dark, labels
        The image's `darkness`, and each nucleus's row + 1. Sides are multiples of `STRIDE`.
    sizes, clear
        For each row, the first of its `shapes`, and whether it is `counterstained`.
    """
    table = np.full((len(sizes) + 1, 4), ZERO, np.uint8)
    table[1:, 1] = ZERO + clear
    table[1:, 2] = ZERO + UNIT * np.clip(1.5 + 0.7 * sizes, 0.3, 3)
    table[1:, 3] = ZERO + UNIT * np.where(clear, 1, -1)
    painted = table.view(np.uint32).take(labels).view(np.uint8).reshape(*labels.shape, 4)
    _, shown, size, hidden = cv2.split(painted)
    between = cv2.threshold(cv2.dilate(size, _RIM), ZERO, 1, cv2.THRESH_BINARY_INV)[1]
    weight = between.astype(np.float32)
    share = _pooled(weight) + 1e-3

    def nearby(plane: Array, least: float = 0.0) -> Array:
        return cv2.resize(_pooled(plane * weight) / share + least, dark.shape[::-1])

    rise = dark - nearby(dark)
    size_of_rise = np.abs(rise)
    # Levels off at four times the usual contrast, so that black specks weigh little.
    level = cv2.divide(rise, cv2.scaleAdd(nearby(size_of_rise, _NOISE), 4, size_of_rise))
    level = cv2.convertScaleAbs(level, alpha=127, beta=ZERO)
    blank = np.full_like(level, ZERO)
    tissue, chromatin = (cv2.copyTo(level, part, blank.copy()) for part in (between, shown - ZERO))
    return cv2.merge([tissue, chromatin, size, hidden])


def _pooled(plane: Array) -> Array:
    size = plane.shape[1] // _BLOCK, plane.shape[0] // _BLOCK
    return cv2.GaussianBlur(cv2.resize(plane, size, interpolation=cv2.INTER_AREA), (0, 0), _SIGMA)

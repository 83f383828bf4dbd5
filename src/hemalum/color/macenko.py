"""Macenko's normalization: unmix two stains, rescale them, and mix the target's.

Macenko, Niethammer, Marron, Borland, Woosley, Guan, Schmitt and Thomas, "A method for normalizing
histology slides for quantitative analysis", ISBI 2009.
"""

import numpy as np

from hemalum.color.lookup import ColorCounts
from hemalum.core.arrays import RGB, Array, Color
from hemalum.stains.density import optical_density

LEAST_DENSITY = 0.15  # the paper's β, on the length of the density vector
EXTREME = 1  # the paper's α, a percentile
LEAST_ANGLE = np.radians(3)  # between two stains; any closer, they are one stain and its noise
MAX_GAIN = 4.0


def stain_vectors(counted: ColorCounts, glass: Color) -> Array:
    """Two stains (2 x 3, the bluer first), each the density of its 99th percentile.

    They are all zero where the colors do not show two stains.
    """
    density = optical_density(counted.colors, glass).astype(np.float64)
    dense = np.linalg.norm(density, axis=1) > LEAST_DENSITY
    if not dense.any():
        return np.zeros((2, 3))
    points, counts = density[dense], counted.counts[dense]
    plane = np.linalg.eigh((points.T * counts) @ points)[1][:, :0:-1]
    plane[:, 0] = np.abs(plane[:, 0])
    along, across = (points @ plane).T
    angles = _percentile(np.arctan2(across, along), (EXTREME, 100 - EXTREME), counts)
    if angles[1] - angles[0] < LEAST_ANGLE:
        return np.zeros((2, 3))
    stains = np.column_stack([np.cos(angles), np.sin(angles)]) @ plane.T
    stains = stains[np.argsort(-stains[:, 0])]
    amounts = (density @ np.linalg.pinv(stains)).T
    return stains * [[_percentile(amount, 100 - EXTREME, counted.counts)] for amount in amounts]


def remix_stains(colors: RGB, source: Array, target: Array, glass: Color, lit: Color) -> Array:
    """Give N x 3 colors on `glass` the target's `stain_vectors`, on glass of the color `lit`."""
    if not source.any():
        return colors * np.divide(lit, glass)
    gain = np.linalg.norm(target, axis=1) / np.linalg.norm(source, axis=1).clip(1e-9)
    mixing = np.linalg.pinv(source) @ (target / np.maximum(gain / MAX_GAIN, 1)[:, None])
    return np.multiply(lit, 10 ** -(optical_density(colors, glass) @ mixing).clip(-1, 3))


def _percentile(values: Array, percent: float | tuple[float, float], counts: Array) -> Array:
    return np.asarray(np.percentile(values, percent, weights=counts, method="inverted_cdf"))

"""Stain separation.

Ruifrok and Johnston, "Quantification of histochemical staining by color deconvolution",
Anal Quant Cytol Histol 2001. The vectors are QuPath's defaults, so amounts compare with its own.
"""

import numpy as np

from hemalum.core.arrays import Array


def unit(vector: Array | tuple[float, ...]) -> Array:
    """The vector, or each row, scaled to length 1."""
    return np.asarray(vector) / np.maximum(np.linalg.norm(vector, axis=-1, keepdims=True), 1e-9)


HEMATOXYLIN = unit((0.65, 0.70, 0.29))
EOSIN = unit((0.216, 0.801, 0.558))
DAB = unit((0.27, 0.57, 0.78))


def separate_stains(density: Array, first: Array, second: Array) -> Array:
    """Amounts `(..., 2)` of two stains, in optical density, that best explain `density`."""
    return density @ np.linalg.pinv(np.stack([first, second])).astype(np.float32)

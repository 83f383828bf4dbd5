"""Stain separation, and telling stains from ink by their optical density.

Ruifrok and Johnston, "Quantification of histochemical staining by color deconvolution",
Anal Quant Cytol Histol 2001. The vectors are QuPath's defaults, so amounts compare with its own.
"""

import numpy as np

from hemalum.core.arrays import Array, Mask


def unit(vector: Array | tuple[float, ...]) -> Array:
    """The vector, or each row, scaled to length 1."""
    return np.asarray(vector) / np.maximum(np.linalg.norm(vector, axis=-1, keepdims=True), 1e-9)


HEMATOXYLIN = unit((0.65, 0.70, 0.29))
EOSIN = unit((0.216, 0.801, 0.558))
DAB = unit((0.27, 0.57, 0.78))


def separate_stains(density: Array, first: Array, second: Array) -> Array:
    """Amounts `(..., 2)` of two stains, in optical density, that best explain `density`."""
    return density @ np.linalg.pinv(np.stack([first, second])).astype(np.float32)


def is_green_ink(red: Array, green: Array, blue: Array, *, scale: float = 1) -> Mask:
    """Whether densities (times `scale`) pass more green than any mix of the three stains does."""
    surplus = np.float32(0.4) * red + np.float32(0.59) * blue - green
    return (surplus > 0.06 * scale) & (red > np.float32(1.2) * green)


def is_gray_or_green(red: Array, green: Array, blue: Array, *, scale: float = 1) -> Mask:
    """Whether densities (times `scale`) are ink or dust in H&E, which is never gray or green."""
    return (
        (red > 0.12 * scale) & (red > np.float32(0.93) * green) & (blue > np.float32(0.8) * green)
    )


def is_dust(inside: Array, around: Array) -> Mask:
    """Whether objects (N x 3 mean densities) are dust or print: dark, gray, and with no brown rim.

    Gray would unmix as strong DAB. A nucleus that DAB has turned black still fades out brown.
    """
    gray = (np.ptp(inside, axis=1) < 0.07 * inside.max(axis=1)) & (inside.min(axis=1) > 0.5)
    return gray & (around[:, 2] - around[:, 0] < 0.05)

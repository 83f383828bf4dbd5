"""Each slide's colors on one standard scale, whatever its stain and scanner."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from hemalum.core.arrays import RGB, Array, Color, Patch

# The offset keeps the noise of nearly black pixels from being stretched.
_DENSITY = -np.log10((np.arange(256, dtype=np.float32) + 8) / np.float32(263))
# Darkness, then red against green (hematoxylin against eosin), then blue against both (DAB).
_AXES = np.array([[1, 1, 1], [1, -1, 0], [-0.5, -0.5, 1]])
_STAINED = 0.15  # darkness above the glass
_LEAST_SPREAD = np.array([0.05, 0.005, 0.003])  # below this there is only noise to stretch
_MIXING = np.array([[0.3, 0.12, 0.06], [0.38, 0.3, 0.3], [0.6, 0.6, 0.3]])


def color_standard(patches: Sequence[Patch], glass: Color) -> Array:
    """The 3 x 4 map that whitens the optical densities of a slide's stained pixels.

    The first output is darkness. Each later one is the color that the earlier ones do not explain,
    so the axes mean the same on every slide, as principal components would not.
    """
    pixels = [rgb[::2, ::2][tissue[::2, ::2]] for rgb, tissue in patches]
    values = _DENSITY[np.concatenate([np.zeros((0, 3), np.uint8), *pixels])] @ _AXES.T
    if len(values) < 2:
        return np.column_stack([_AXES, np.zeros(3)])
    dark = values[:, 0] - _DENSITY[np.round(glass).astype(int)].sum()
    # A pale slide gets a lower bar, or only its nuclei would count as stained.
    stained = values[dark > min(_STAINED, np.percentile(dark, 95) / 6)]
    values = stained if len(stained) > 1 else values
    whiten = np.linalg.inv(np.linalg.cholesky(np.cov(values.T) + np.diag(_LEAST_SPREAD**2)))
    return np.column_stack([whiten @ _AXES, -whiten @ values.mean(axis=0)])


def standardize(rgb: RGB, standard: Array) -> Array:
    """An image in standard color: float32, three channels of mean 0 and spread 1."""
    return cv2.transform(cv2.LUT(rgb, _DENSITY), standard)


def variants(image: Array, count: int, rng: np.random.Generator) -> Iterator[Array]:
    """A standardized image, and then as other labs might give it: other tints and sharpness.

    The changes come in opposite pairs, so that a few of them lean no way.
    """
    yield image
    blurred = cv2.GaussianBlur(image, (0, 0), 1.2)
    for _ in range((count - 1) // 2):
        change, focus = rng.normal(0, _MIXING), rng.uniform(0.25, 0.8)
        for sign in (1, -1):
            matrix = sign * change
            np.fill_diagonal(matrix, np.exp(matrix.diagonal()))
            sharpen = sign * focus - 0.2
            yield cv2.transform(cv2.addWeighted(image, 1 + sharpen, blurred, -sharpen, 0), matrix)

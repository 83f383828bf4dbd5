"""Color and texture at the scale of nuclei, averaged over ever wider neighborhoods."""

import cv2
import numpy as np

from hemalum.core.arrays import Array

CELL = 4  # pixels a side that share one row of features
COUNT = 130
_GRAINS = (0.8, 1.6, 3.2)  # pixels: chromatin and fibers, lymphocytes, large nuclei
_NEIGHBORHOODS = (1, 2.5, 6, 14)  # cells
_STARTS = (0, 25, 52, 79)  # of the features of each
_TRUNCATE = 2.3
REACH = 16 + CELL * round(_TRUNCATE * _NEIGHBORHOODS[-1])  # pixels that a feature can depend on


def context_features(image: Array) -> Array:
    """`COUNT` float32 features for each cell of a standardized image, as planes.

    The image's sides are multiples of `CELL`. No feature depends on how the slide was turned.
    """
    local, tensors = _local(image)
    planes = []
    for sigma in _NEIGHBORHOODS:
        means = [_blur(plane, sigma) for plane in local]
        planes += means
        if sigma > _NEIGHBORHOODS[0]:
            spreads = (_blur(local[i] ** 2, sigma) - means[i] ** 2 for i in (0, 1))
            planes += [np.sqrt(np.maximum(spread, 0)) for spread in spreads]
        for tensor in tensors:
            # How well edges line up: stroma is combed, and tumor is not.
            straight, diagonal, energy = (_blur(plane, sigma) for plane in tensor)
            planes.append(_length(straight, diagonal) / (energy + 1e-3))
    bins = _color_bins(image)
    return np.stack(planes + [_blur(plane, sigma) for sigma in (1.5, 5) for plane in bins])


def restain(rows: Array, rng: np.random.Generator) -> Array:
    """Rows of features, each as if from a slide of its own, with other mean colors and contrast."""
    shift = rng.normal(0, [0.45, 0.6, 0.9], (len(rows), 3))
    gain = np.exp(rng.normal(0, 0.3, (len(rows), 3)))
    rows = rows.copy()
    for start in _STARTS:
        block = rows[:, start:]
        block[:, :3] = block[:, :3] * gain + shift
        block[:, 5:20] *= gain[:, :1]  # the texture of darkness
        block[:, 20:22] *= gain[:, 1:2]  # and of hue
        if start:
            block[:, 23:25] *= gain[:, :2]  # their spreads
    return rows


def _local(image: Array) -> tuple[list[Array], list[list[Array]]]:
    dark, hue, brown = cv2.split(image)
    local = [_pool(plane) for plane in (dark, hue, brown, _above(dark, 1), _above(-dark, 1))]
    tensors, smooth = [], []
    for sigma in _GRAINS:
        smooth.append(level := _blur(dark, sigma, 3))
        xx, yy, xy = (
            cv2.Sobel(level, -1, *order, scale=sigma**2 / 8) for order in ((2, 0), (0, 2), (1, 1))
        )
        mean, split = xx + yy, _length(xx - yy, xy + xy)
        # The Hessian's eigenvalues by sign: dark spots, dark lines, pale spots and pale lines.
        for curvature in (mean + split, mean - split):
            pale = _pool(_above(curvature, 0))
            local += [pale, pale - _pool(curvature)]
        dx, dy = (cv2.Sobel(level, -1, *order, scale=sigma / 8) for order in ((1, 0), (0, 1)))
        local.append(_pool(_length(dx, dy)))
        if sigma < _GRAINS[-1]:
            across, down = _pool(dx * dx), _pool(dy * dy)
            tensors.append([across - down, 2 * _pool(dx * dy), across + down])
    hue = _blur(hue, 1, 3)
    detail = hue - _blur(hue, 3, 3)
    together = np.tanh(detail) * np.tanh(smooth[0] - smooth[-1])
    return [*local, _pool(np.abs(detail)), _pool(_above(hue, 0.7)), _pool(together)], tensors


def _color_bins(image: Array) -> list[Array]:
    """A soft histogram of each cell's colors, which tells a mixture from an even middle tone."""
    dark, hue, brown = cv2.split(_pool(image, 2))
    levels = -dark, 1 - np.abs(dark), 1 - np.abs(dark - 1), dark - 1
    bluer, browner = (np.clip(0.5 + 0.7 * plane, 0, 1) for plane in (hue, brown))
    tints = bluer, 1 - bluer, browner
    return [_pool(level.clip(0, 1) * tint, CELL // 2) for level in levels for tint in tints]


def _length(x: Array, y: Array) -> Array:
    # OpenCV's `magnitude` rounds by where its arrays lie in memory, so no two runs would agree.
    return np.sqrt(x * x + y * y)


def _above(plane: Array, level: float) -> Array:
    return cv2.threshold(plane - level if level else plane, 0, 0, cv2.THRESH_TOZERO)[1]


def _blur(plane: Array, sigma: float, truncate: float = _TRUNCATE) -> Array:
    side = 2 * round(truncate * sigma) + 1
    return cv2.GaussianBlur(plane, (side, side), sigma, borderType=cv2.BORDER_REFLECT)


def _pool(plane: Array, side: int = CELL) -> Array:
    size = plane.shape[1] // side, plane.shape[0] // side
    return cv2.resize(plane, size, interpolation=cv2.INTER_AREA)

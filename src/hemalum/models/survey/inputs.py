"""What each of the survey's networks is shown. Training calls the same functions."""

from itertools import pairwise

import cv2
import numpy as np

from hemalum.core.arrays import RGB, Array, Color, Mask
from hemalum.stains.density import density_table
from hemalum.tissue.morphology import square

SAMPLED_COLORS = 2048
COVER_PLANES, PALETTE_FEATURES = 7, 188
SQUARE, SQUARE_MPP = 64, 0.85  # the side of what the scale network judges, and its usual scale

_LEVELS = np.arange(256, dtype=np.float32)
_LOG = np.log10(_LEVELS + 4)  # the 4 keeps the noise of black pixels small
_VEIL = 16  # and this hides their hue, which depends on the camera more than on the stain
_VEILED_LOG = np.log10(_LEVELS + _VEIL)
_SPREAD = (np.arange(SAMPLED_COLORS) + np.arange(SAMPLED_COLORS) * 0.618034 % 1) / SAMPLED_COLORS
_ROUGHNESS = np.log1p(_LEVELS) / 2 - 1
# Tissue's colors are ranked along each of these directions in density, and averaged in bands.
_DARKNESS = np.array([1, 1, 1], np.float32)
_HUES = np.array([[1, 0, -1], [-1, 2, -1], [1, -1, 0], [0, 1, -1]], np.float32)
_DARKNESS_BANDS = np.array(list(pairwise((0, 0.01, 0.05, 0.2, 0.5, 0.8, 0.95, 0.99, 1))))
_HUE_BANDS = np.array([(0, 0.01), (0.01, 0.15), (0.85, 0.99), (0.99, 1)])
_PALE, _HIGHLIGHTS = np.array([(0.88, 0.95)]), np.array([(0.002, 0.02)])


def _roughness(rgb: RGB) -> Array:
    """The range of gray levels around each pixel."""
    return cv2.morphologyEx(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), cv2.MORPH_GRADIENT, square(1))


def _pale_color(rgb: RGB, rough: Array) -> Array:
    """A color near the lamp's, to see the others against before anything is known of the image.

    It is among the palest but not the very palest, and not from a flat area, which may be a frame.
    """
    flat = cv2.dilate((cv2.dilate(rough, square(1)) <= 1).view(np.uint8), square(4))
    textured = np.flatnonzero(flat == 0)
    colors = rgb.reshape(-1, 3)
    colors = colors[thinned(textured)] if len(textured) > 100 else thinned(colors)
    return _band_means(colors[np.argsort(colors @ _DARKNESS)], _PALE)[0]


def cover_input(rgb: RGB) -> Array:
    """COVER_PLANES x H x W: the roughness, and the colors as they are and against a pale one."""
    rough = _roughness(rgb)
    planes = [cv2.LUT(rough, _ROUGHNESS)]
    for channel, level in zip(cv2.split(rgb), _pale_color(rgb, rough), strict=True):
        against = np.arcsinh(25 * (np.float32(np.log10(level + 4)) - _LOG)) / 2
        planes += [cv2.LUT(channel, against), cv2.LUT(channel, _LEVELS / 64 - 3)]
    return np.stack(planes)


def palette(colors: RGB, glass: Array | None) -> tuple[Array, Array]:
    """PALETTE_FEATURES numbers that sum up N x 3 colors of tissue, and the white they refer to.

    That white is the `glass` if some was seen, or else the tissue's own highlights.
    """
    logs = _VEILED_LOG[thinned(colors)]
    logs = logs[np.argsort(-logs @ _DARKNESS)]
    white = _band_means(logs, _HIGHLIGHTS)[0] if glass is None else np.log10(glass + _VEIL)
    density = (white - logs).astype(np.float32)
    hues = density @ _HUES.T
    by_darkness = _band_means(np.hstack([density, hues, hues**2]), _DARKNESS_BANDS)
    means, centers, squares = np.split(by_darkness, (3, 7), axis=1)
    spreads = np.sqrt(np.maximum(squares - centers**2, 0))
    by_hue = (_band_means(density.take(np.argsort(hue), axis=0), _HUE_BANDS) for hue in hues.T)
    amounts = np.vstack([means, *by_hue])
    lamp = white - _VEILED_LOG[-1]
    features = [
        np.arcsinh(10 * amounts),
        4
        * (amounts - amounts.mean(1, keepdims=True))
        / (abs(amounts).mean(1, keepdims=True) + 0.03),
        np.arcsinh(30 * spreads),
        np.arcsinh(20 * lamp),
        np.arcsinh(30 * _HUES @ lamp),
        np.arcsinh(30 * hues.mean(axis=0)),
        np.array([glass is None]),
    ]
    return np.concatenate([part.ravel() for part in features], dtype=np.float32), 10**white - _VEIL


def scale_input(squares: RGB, glass: Color) -> Array:
    """N x 3 x SQUARE x SQUARE from N squares, each brought to one contrast."""
    table = np.arcsinh(8 * np.minimum(density_table(glass), 1.6))
    levels = cv2.LUT(squares.reshape(-1, SQUARE, 3), table[None]).reshape(squares.shape)
    levels = np.ascontiguousarray(levels.transpose(0, 3, 1, 2))
    levels -= levels.mean(axis=(2, 3), keepdims=True)
    return levels / (levels.std(axis=(1, 2, 3), keepdims=True) + 0.02)


def colors_in(rgb: RGB, mask: Mask) -> RGB:
    """An even sample of the colors under a mask, as N x 3."""
    return rgb.reshape(-1, 3)[thinned(np.flatnonzero(mask))]


def thinned(rows: Array) -> Array:
    """At most SAMPLED_COLORS of the rows, evenly spread."""
    if len(rows) <= SAMPLED_COLORS:
        return rows
    # Steps of the golden ratio do not fall into line with an image's columns.
    return rows[(_SPREAD * len(rows)).astype(np.intp)]


def _band_means(ranked: Array, bands: Array) -> Array:
    """The mean row in each band, which is given by the shares at which it starts and ends."""
    start, end = (bands * len(ranked)).astype(np.intp).T
    end = np.maximum(end, start + 1)
    sums = np.cumsum(ranked, axis=0, dtype=np.float64)
    return (sums[end - 1] - sums[start] + ranked[start]) / (end - start)[:, None]

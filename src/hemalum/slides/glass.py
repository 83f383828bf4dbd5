"""The color of a slide's bare glass, and the padding that is not glass at all."""

import cv2
import numpy as np

from hemalum.arrays import RGB, Color, Mask
from hemalum.color.density import WHITE
from hemalum.slides.morphology import dilate, square

BLACK_LEVEL = 4
# The weakest channel of glass over its strongest. Lamps and mountants tint glass this far.
MAX_TINT = 0.8
# Eosin takes out green, so a pink tint is believed only from a wide, even area.
MAX_UNSURE_PINK = 0.99


def black_padding(overview: RGB, mpp: float) -> Mask:
    """Pure black that reaches the image's edge and is longer than any clump of black nuclei."""
    black = cv2.inRange(overview, (0, 0, 0), (BLACK_LEVEL,) * 3)
    if not black.any():
        return black > 0
    _, labels, stats, _ = cv2.connectedComponentsWithStats(black)
    x, y, width, height, _ = stats.T
    rows, columns = black.shape
    at_edge = (x == 0) | (y == 0) | (x + width >= columns) | (y + height >= rows)
    long = (np.maximum(width, height) * mpp >= 80) | (width >= columns) | (height >= rows)
    padding = at_edge & long
    padding[0] = False
    return padding[labels]


def glass_color(overview: RGB, padding: Mask) -> Color:
    """The brightest even color, unless that color is a stain's.

    Pure white may be padding or overexposed glass. It is taken for the glass only when nothing
    else in the image looks like glass.
    """
    white = cv2.inRange(overview, (254, 254, 254), (255, 255, 255)) > 0
    usable = ~dilate(white | padding, 1)
    has_white = white.mean() > 0.002
    if not usable.any():
        return WHITE
    gray = cv2.cvtColor(overview, cv2.COLOR_RGB2GRAY)
    roughness = cv2.morphologyEx(gray, cv2.MORPH_GRADIENT, square(1))
    step = max(1, int((gray.size / 65536) ** 0.5))
    usable = usable[::step, ::step]
    colors, gray, roughness = (a[::step, ::step][usable] for a in (overview, gray, roughness))
    if not len(gray):
        return WHITE
    top = np.percentile(gray, 99.5)
    even = (gray >= 0.96 * top) & (roughness <= max(4, 0.025 * top))
    is_even = even.mean() > 0.005
    color = np.median(colors[even if is_even else gray >= top], axis=0).clip(1)
    tint = color.min() / color.max()
    pink = color[1] < MAX_UNSURE_PINK * min(color[0], color[2])
    if has_white and (pink or tint < MAX_TINT or not is_even or top < 150):
        return WHITE
    if tint < MAX_TINT or (pink and (even & (roughness <= 2)).mean() < 0.05):
        # No glass in view. The least absorbed channel is the nearest thing to it.
        color[:] = min(255.0, color.max() / tint**0.25)
    return float(color[0]), float(color[1]), float(color[2])

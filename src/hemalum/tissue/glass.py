"""The color of a slide's bare glass, and the padding that is not glass at all."""

import cv2
import numpy as np

from hemalum.core.arrays import RGB, Color, Mask
from hemalum.stains.density import WHITE, optical_density
from hemalum.stains.staining import shows_dab, with_clear_hue
from hemalum.tissue.morphology import dilate, erode, square

BLACK_LEVEL = 32  # a camera's black, outside the field stop, is not quite 0
MAX_RAMP = 32  # overview pixels
# A lamp may take this much of red or blue from the strongest channel. Every stain takes green.
MIN_RED_OR_BLUE, MIN_GREEN = 0.6, 0.8
# Eosin takes out green above all, so a pink tint is believed only from a wide, even area.
MAX_UNSURE_PINK = 0.99


def black_padding(overview: RGB, mpp: float) -> Mask:
    """Neutral black that reaches the image's edge and is larger than a clump of black nuclei."""
    dark = cv2.inRange(overview, (0, 0, 0), (BLACK_LEVEL,) * 3) > 0
    neutral = dark.copy()
    neutral[dark] = np.ptp(overview[dark], axis=1) <= 6
    padding = _along_edge(neutral, mpp)
    if not padding.any():
        return padding
    return _with_ramp(dilate(padding, 3) & dark, overview)  # noise tints some of it


def white_padding(overview: RGB, mpp: float, glass: Color) -> Mask:
    """Pure white that reaches the edge of an image whose glass is not white."""
    return _along_edge(_is_white(overview) & (min(glass) < 248), mpp)


def glass_color(overview: RGB, padding: Mask) -> Color:
    """The brightest even color, unless that color is a stain's.

    Pure white may be padding, a label or overexposed glass. It is taken for the glass only when
    nothing else in the image looks like glass.
    """
    white = _is_white(overview)
    usable = ~dilate(white | padding, 1)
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
    stained = tint < MIN_RED_OR_BLUE or color[1] < MIN_GREEN * color.max()
    # If the rest is H-DAB when seen against that pink, the pink is the lamp's.
    pink = color[1] < MAX_UNSURE_PINK * min(color[0], color[2]) and not shows_dab(
        with_clear_hue(optical_density(colors, tuple(color)))
    )
    # Beside true white, tissue shows its stain; a dim photograph's glass is still nearly gray.
    like_glass = not pink and (tint >= 0.8 if is_even else tint >= 0.9 and top < 228)
    # A little white with nothing near it in brightness is a label, such as a scale bar's.
    plenty = white.mean() > (0.002 if top > 210 else 0.05)
    if plenty and not like_glass and not _is_frame(white):
        return WHITE
    if stained or (pink and (even & (roughness <= 2)).mean() < 0.05):
        # No glass in view. The least absorbed channel is the nearest thing to it.
        color[:] = min(255.0, color.max() / tint**0.25)
    return float(color[0]), float(color[1]), float(color[2])


def _is_white(overview: RGB) -> Mask:
    return cv2.inRange(overview, (254, 254, 254), (255, 255, 255)) > 0


def _is_frame(white: Mask) -> bool:
    """Whether white only surrounds a picture. Glass also shows in the gaps and bays of tissue."""
    rest = cv2.findNonZero((~white).view(np.uint8))
    outline = cv2.fillConvexPoly(np.zeros(white.shape, np.uint8), cv2.convexHull(rest), 1)
    inside = erode(outline > 0, 1)
    return bool(inside.any() and white[inside].mean() < 0.002)


def _with_ramp(black: Mask, overview: RGB) -> Mask:
    """Add the dim rim of a field stop that is out of focus, ring by ring."""
    rings = cv2.distanceTransform((~black).view(np.uint8), cv2.DIST_L2, 3).round().astype(np.intp)
    near = (rings > 0) & (rings <= MAX_RAMP)
    totals = np.bincount(rings[near], overview[near].max(axis=1), MAX_RAMP + 1)
    light = totals / np.bincount(rings[near], minlength=MAX_RAMP + 1).clip(1)
    width = int(np.argmin(light[1:] < 0.7 * light.max()))
    # Beside a sharp edge only the first ring is dim, and its nuclei are whole.
    return rings <= width if width > 1 else black


def _along_edge(mask: Mask, mpp: float) -> Mask:
    if not mask.any():
        return mask
    _, labels, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
    x, y, width, height, area = stats.T
    rows, columns = mask.shape
    at_side, at_end = (x == 0) | (x + width == columns), (y == 0) | (y + height == rows)
    long = (np.maximum(width, height) * mpp >= 80) | (width == columns) | (height == rows)
    padding = ((at_side | at_end) & long) | (at_side & at_end & (area * mpp**2 > 250))
    padding[0] = False
    return padding[labels]

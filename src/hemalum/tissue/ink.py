"""Pen strokes and margin dye on an overview."""

import cv2
import numpy as np

from hemalum.core.arrays import Array, Mask
from hemalum.stains.staining import recognize_staining, with_clear_hue
from hemalum.stains.vectors import is_gray_or_green, is_green_ink
from hemalum.tissue.morphology import dilate, square

MILLI = 1000  # overview densities are 16-bit thousandths
STROKE_MICRONS = 56  # narrower than any pen, wider than any gapless clump of nuclei
EDGE_MICRONS = 8  # a pen writes on the coverslip, so its edge is out of focus


def find_ink(density: Array, mpp: float) -> Mask:
    """Where ink lies, from an overview's optical density in thousandths.

    Green is no stain's color, so any fleck of it is ink. Blue, black and red are close to
    hematoxylin, dense DAB and blood. They are told apart by the density's floor: tissue has pale
    gaps between its cells, and a stroke darkens those too.
    """
    radius = max(1, round(STROKE_MICRONS / 2 / mpp))
    red, green, blue = planes = cv2.split(density)
    flecks = is_green_ink(red, green, blue, scale=MILLI)
    floor = [cv2.erode(plane, square(radius)) for plane in planes]
    cores, thin, reddened = _is_dense_pen(*floor), _lacks_eosin(*floor), _is_red(*floor)
    # Thinner ink shows only against the stain of the tissue that is beyond suspicion.
    clear = ~_spread(cores | thin | reddened, radius + 2) & (green > 50)
    step = max(1, int((np.count_nonzero(clear) / 20_000) ** 0.5))
    rest = density[::step, ::step][clear[::step, ::step]]
    staining = recognize_staining(with_clear_hue(rest / MILLI))
    if staining == "H&E":
        flecks |= is_gray_or_green(red, green, blue, scale=MILLI)
        cores |= thin
    if staining == "H-DAB":
        cores |= reddened
    else:
        cores |= _not_blood(reddened & (floor[1] > 500), red, green, radius)
    # The rim of ink is mixed with glass or tissue, and has lost its hue.
    return _spread(cores, radius + max(1, round(EDGE_MICRONS / mpp))) | dilate(flecks, 1)


def _is_dense_pen(red: Array, green: Array, blue: Array) -> Mask:
    """Floors too blue or too gray for any stained tissue."""
    blue_pen = (red > 450) & (red - green > red // 7)
    blue_pen |= (red > 700) & (blue < red // 3) & (red > green - green // 10)
    darkest, palest = cv2.max(red, cv2.max(green, blue)), cv2.min(red, cv2.min(green, blue))
    black_pen = (palest > 550) & (palest > darkest - darkest // 4)
    return blue_pen | black_pen | ((palest > 280) & (palest > darkest - darkest // 7))


def _lacks_eosin(red: Array, green: Array, blue: Array) -> Mask:
    """Floors of thin green, blue or gray ink in H&E, whose own gaps are clear or pink."""
    return (red > 170) & ((red > green + green // 8) | (cv2.min(red, blue) > green - green // 5))


def _is_red(red: Array, green: Array, blue: Array) -> Mask:
    """Floors of red ink or of packed blood. Eosin takes less blue, and DAB more."""
    return (green > 220) & (abs(blue - green) < green // 3) & (red < green // 3)


def _not_blood(scarlet: Mask, red: Array, green: Array, radius: int) -> Mask:
    """A stroke has no grain where it crosses glass, and is followed from there over the tissue."""
    if not scarlet.any():
        return scarlet
    grain = cv2.morphologyEx(green, cv2.MORPH_GRADIENT, square(1))
    bare = ~_spread((grain > green // 6) | (red > green // 4), radius // 2)
    count, strokes = cv2.connectedComponents(scarlet.view(np.uint8))
    strokes = np.asarray(strokes, np.int32)
    return (np.bincount(strokes[scarlet & bare], minlength=count) > radius**2)[strokes]


def _spread(cores: Mask, radius: int) -> Mask:
    return cv2.dilate(cores.view(np.uint8), square(radius)) > 0 if cores.any() else cores

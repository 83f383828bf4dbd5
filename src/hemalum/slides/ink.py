"""Pen strokes and margin dye on an overview."""

import cv2
import numpy as np

from hemalum.arrays import Array, Mask
from hemalum.color.stains import is_gray_or_green, is_green_ink
from hemalum.slides.morphology import dilate, square

MILLI = 1000  # overview densities are 16-bit thousandths
STROKE_MICRONS = 56  # narrower than any pen, wider than any gapless clump of nuclei


def find_ink(density: Array, mpp: float) -> Mask:
    """Where ink lies, from an overview's optical density in thousandths.

    Green is no stain's color, so any fleck of it is ink. Blue, black and red are close to
    hematoxylin, dense DAB and blood. They are told apart by the density's floor: tissue has pale
    gaps between its cells, and a stroke darkens those too.
    """
    radius = max(1, round(STROKE_MICRONS / 2 / mpp))
    red, green, blue = cv2.split(density)
    flecks = is_green_ink(red, green, blue, scale=MILLI)
    pink = np.count_nonzero(green - cv2.max(red, blue) > green // 6 + 20)
    if pink > 0.6 * np.count_nonzero(green > 120):  # H&E
        flecks |= is_gray_or_green(red, green, blue, scale=MILLI)
    r, g, b = (cv2.erode(channel, square(radius)) for channel in (red, green, blue))
    blue_pen = ((r > 450) & (r - g > r // 7)) | ((r > 700) & (b < r // 3) & (r > g - g // 10))
    darkest, palest = cv2.max(r, cv2.max(g, b)), cv2.min(r, cv2.min(g, b))
    black_pen = (palest > 550) & (palest > darkest - darkest // 4)
    red_pen = (g > 600) & (b > g - g // 3) & (r < g // 4)
    if red_pen.any():  # blood has the same color, but is grainy
        red_pen &= cv2.dilate(green, square(radius)) - g < g // 8
    cores = blue_pen | black_pen | red_pen
    strokes = cv2.dilate(cores.view("u1"), square(radius + 1)) > 0 if cores.any() else cores
    # The rim of ink is mixed with glass or tissue, and has lost its hue.
    return strokes | dilate(flecks, 1)

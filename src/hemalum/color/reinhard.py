"""Reinhard's color transfer: match the mean and spread of each channel of a Lab space.

Reinhard, Ashikhmin, Gooch and Shirley, "Color transfer between images", IEEE CG&A 2001. The space
is CIELAB, as in other pathology tools; the paper's logarithmic lαβ did worse on two scanners.
"""

import numpy as np

from hemalum.color.lookup import ColorCounts
from hemalum.core.arrays import RGB, Array

MAX_GAIN = 4.0  # so that the noise of a flat tile is not stretched into tissue


def lab_moments(counted: ColorCounts) -> Array:
    """The mean and the standard deviation (2 x 3) of weighted colors in CIELAB."""
    from skimage.color import rgb2lab

    lab = rgb2lab(counted.colors)
    mean = np.average(lab, axis=0, weights=counted.counts)
    return np.array([mean, np.average((lab - mean) ** 2, axis=0, weights=counted.counts) ** 0.5])


def match_moments(colors: RGB, source: Array, target: Array) -> Array:
    """Move N x 3 colors from the source's `lab_moments` to the target's; floats from 0 to 255."""
    from skimage.color import lab2rgb, rgb2lab

    gain = np.minimum((target[1] + 1e-9) / (source[1] + 1e-9), MAX_GAIN)
    lab = (rgb2lab(colors) - source[0]) * gain + target[0]
    lab[:, 0] = lab[:, 0].clip(0, 100)
    lab[:, 2] = np.minimum(lab[:, 2], 1.7 * (lab[:, 0] + 16))  # any yellower is not a color
    return 255 * lab2rgb(lab)

"""Reinhard's color transfer: match the mean and spread of each channel of the lαβ space.

Reinhard, Ashikhmin, Gooch and Shirley, "Color transfer between images", IEEE CG&A 2001.
"""

import numpy as np

from hemalum.arrays import RGB, Array
from hemalum.color.lookup import ColorCounts

RGB_TO_LMS = np.array(
    [[0.3811, 0.5783, 0.0402], [0.1967, 0.7244, 0.0782], [0.0241, 0.1288, 0.8444]]
)
LOG_LMS_TO_LAB = np.array([[1, 1, 1], [1, 1, -2], [1, -1, 0]]) / np.sqrt([[3], [6], [2]])
MAX_GAIN = 4.0  # so that the noise of a flat tile is not stretched into tissue


def lab_moments(counted: ColorCounts) -> Array:
    """The mean and the standard deviation (2 x 3) of weighted colors in lαβ."""
    lab = _to_lab(counted.colors)
    mean = np.average(lab, axis=0, weights=counted.counts)
    return np.array([mean, np.average((lab - mean) ** 2, axis=0, weights=counted.counts) ** 0.5])


def match_moments(colors: RGB, source: Array, target: Array) -> Array:
    """Move N x 3 colors from the source's `lab_moments` to the target's; floats, not clipped."""
    gain = np.minimum((target[1] + 1e-9) / (source[1] + 1e-9), MAX_GAIN)
    lab = (_to_lab(colors) - source[0]) * gain + target[0]
    return 10 ** (lab @ LOG_LMS_TO_LAB) @ np.linalg.inv(RGB_TO_LMS).T


def _to_lab(colors: RGB) -> Array:
    return np.log10(np.maximum(colors, 1) @ RGB_TO_LMS.T) @ LOG_LMS_TO_LAB.T

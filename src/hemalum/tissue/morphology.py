"""Binary morphology on overview masks."""

import cv2
import numpy as np

from hemalum.core.arrays import Array, Mask


def square(radius: int) -> Array:
    return np.ones((2 * radius + 1, 2 * radius + 1), np.uint8)


def disk(radius: int) -> Array:
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1, 2 * radius + 1))


def dilate(mask: Mask, radius: int) -> Mask:
    return cv2.dilate(mask.view(np.uint8), disk(radius) if radius > 1 else square(radius)) > 0


def erode(mask: Mask, radius: int) -> Mask:
    return ~dilate(~mask, radius)


def fill_holes(mask: Mask, max_pixels: float) -> Mask:
    """Fill enclosed gaps of up to `max_pixels`."""
    _, labels, stats, _ = cv2.connectedComponentsWithStats((~mask).view(np.uint8), connectivity=4)
    labels = np.asarray(labels, np.int32)
    filled = stats[:, cv2.CC_STAT_AREA] <= max_pixels
    for edge in (labels[0], labels[-1], labels[:, 0], labels[:, -1]):
        filled[edge] = False
    filled[0] = True
    return filled[labels]

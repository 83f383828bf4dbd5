"""The HSV cylinder: a color is the point `(S cos 2πH, S sin 2πH, V)`, with H, S and V in 0..1."""

import math

import numpy as np

from hemalum.core.arrays import RGB, Array
from hemalum.core.compiled import kernel


def hsv_points(hsv: Array) -> Array:
    """The cylinder points of N x 3 HSV colors."""
    angle = 2 * np.pi * hsv[:, 0]
    return np.column_stack([hsv[:, 1] * np.cos(angle), hsv[:, 1] * np.sin(angle), hsv[:, 2]])


@kernel
def to_cylinder(colors: RGB) -> Array:
    """The cylinder points of N x 3 8-bit colors."""
    points = np.empty((len(colors), 3))
    for i in range(len(colors)):
        red, green, blue = (
            np.float64(colors[i, 0]),
            np.float64(colors[i, 1]),
            np.float64(colors[i, 2]),
        )
        value = max(red, green, blue)
        chroma = value - min(red, green, blue)
        if chroma == 0:
            sector = 0.0
        elif value == red:
            sector = (green - blue) / chroma
        elif value == green:
            sector = 2 + (blue - red) / chroma
        else:
            sector = 4 + (red - green) / chroma
        angle, saturation = sector * math.pi / 3, chroma / max(value, 1)
        points[i, 0] = saturation * math.cos(angle)
        points[i, 1] = saturation * math.sin(angle)
        points[i, 2] = value / 255
    return points


@kernel
def from_cylinder(points: Array) -> RGB:
    """The 8-bit colors of N x 3 points. Outside the cylinder, S and V are clipped and H is kept."""
    colors = np.empty((len(points), 3), np.uint8)
    for i in range(len(points)):
        x, y, z = points[i, 0], points[i, 1], points[i, 2]
        sector = math.atan2(y, x) * 3 / math.pi
        saturation, value = min(math.sqrt(x * x + y * y), 1), min(max(z, 0), 1)
        for c in range(3):
            turn = (5 - 2 * c + sector) % 6
            colors[i, c] = round(255 * value * (1 - saturation * max(0, min(turn, 4 - turn, 1))))
    return colors

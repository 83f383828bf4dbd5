"""Telling H&E from H-DAB, so that each job can refuse the one it would get wrong."""

from collections.abc import Sequence
from typing import Literal

import cv2
import numpy as np

from hemalum.arrays import Array, Color, Patch
from hemalum.color.density import optical_density
from hemalum.color.stains import DAB, HEMATOXYLIN, is_green_ink

Staining = Literal["H&E", "H-DAB", "unclear"]

MIN_PIXELS = 20


def stained_density(patches: Sequence[Patch], glass: Color, mpp: float) -> Array:
    """Optical density (N x 3) of the tissue with a reliable hue, in pixels about 2 µm wide."""
    step = max(1, round(2 / mpp))  # averaging removes the color fringes of lenses and of JPEG
    parts = [np.zeros((0, 3), np.float32)]
    for rgb, tissue in patches:
        pick = np.s_[step // 2 :: step, step // 2 :: step]
        parts.append(optical_density(cv2.blur(rgb, (step, step))[pick][tissue[pick]], glass))
    density = np.concatenate(parts)
    darkest = np.maximum(np.maximum(density[:, 0], density[:, 1]), density[:, 2])
    # Pale pixels have no reliable hue, and black ones have run out of range.
    return density[(darkest > 0.08) & (darkest < 1.2) & ~is_green_ink(*density.T)]


def stain_colors(stained: Array) -> list[list[int]]:
    """The bluest and the reddest tenth of `stained_density`, as they would look on white glass."""
    if len(stained) < MIN_PIXELS:
        return []
    blueness = stained[:, 0] / stained.sum(axis=1)
    low, high = np.percentile(blueness, (10, 90))
    ends = stained[blueness >= high], stained[blueness <= low]
    return [np.round(255 * 10 ** -end.mean(axis=0)).astype(int).tolist() for end in ends]


def recognize_staining(stained: Array) -> Staining:
    """The stain of tissue, from its `stained_density`.

    Every mix of hematoxylin and DAB lies in one plane, and eosin absorbs more green than that
    plane does. Hematoxylin alone counts as H-DAB.
    """
    if len(stained) < MIN_PIXELS:
        return "unclear"
    normal = np.cross(DAB, HEMATOXYLIN)
    pinkness = stained @ (normal / normal[1]) / np.linalg.norm(stained, axis=1)
    pinkest = np.percentile(pinkness, 90)
    if pinkest < 0.03:
        return "H-DAB"
    red, green, blue = stained.T
    # A purple counterstain leaves the plane a little. Brown beside it shows what it is.
    brown = (blue > 0.2) & (blue > 1.1 * green) & (green > red) & (red > 0.25 * blue)
    if pinkest < 0.15 and np.mean(brown & (pinkness < 0.03)) > 0.01:
        return "H-DAB"
    # With no brown, only eosin's own hue, which takes out hardly any red, tells the two apart.
    return "H&E" if pinkest > 0.2 or np.mean(red < 0.6 * green) > 0.05 else "unclear"

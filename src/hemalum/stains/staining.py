"""Telling H&E from H-DAB, so that each job can refuse the one it would get wrong."""

from collections.abc import Sequence
from typing import Literal

import cv2
import numpy as np

from hemalum.core.arrays import Array, Color, Patch
from hemalum.stains.density import optical_density
from hemalum.stains.vectors import DAB, HEMATOXYLIN, is_green_ink

Staining = Literal["H&E", "H-DAB", "unclear"]

MIN_PIXELS = 20
IN_PLANE = 0.03  # of a density; see `recognize_staining`


def stained_density(patches: Sequence[Patch], glass: Color, mpp: float) -> Array:
    """Optical density (N x 3) of the tissue with a reliable hue, in pixels about 2 µm wide."""
    step = max(1, round(2 / mpp))  # averaging removes the color fringes of lenses and of JPEG
    parts = [np.zeros((0, 3), np.float32)]
    for rgb, tissue in patches:
        pick = np.s_[step // 2 :: step, step // 2 :: step]
        parts.append(optical_density(cv2.blur(rgb, (step, step))[pick][tissue[pick]], glass))
    return with_clear_hue(np.concatenate(parts))


def with_clear_hue(density: Array) -> Array:
    """The rows of N x 3 densities that are stain, and show its hue."""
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
    pinkest = np.percentile(_pinkness(stained), 90)
    # A purple counterstain leaves the plane a little. Brown beside it shows what it is.
    if pinkest < IN_PLANE or shows_dab(stained):
        return "H-DAB"
    # With no brown, only eosin's own hue, which takes out hardly any red, tells the two apart.
    red, green, _ = stained.T
    return "H&E" if pinkest > 0.2 or np.mean(red < 0.6 * green) > 0.05 else "unclear"


def shows_dab(stained: Array) -> bool:
    """Whether `stained_density` holds plain brown, and nothing as pink as eosin."""
    if len(stained) < MIN_PIXELS:
        return False
    (red, green, blue), pinkness = stained.T, _pinkness(stained)
    brown = (blue > 0.2) & (blue > 1.1 * green) & (green > red) & (red > 0.25 * blue)
    return bool(
        np.percentile(pinkness, 90) < 0.15 and np.mean(brown & (pinkness < IN_PLANE)) > 0.01
    )


def _pinkness(stained: Array) -> Array:
    normal = np.cross(DAB, HEMATOXYLIN)
    return stained @ (normal / normal[1]) / np.linalg.norm(stained, axis=1)

"""The colors of an immunostain's counterstain and chromogen, taken from the slide itself."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from hemalum.core.arrays import RGB, Array, Color, Patch
from hemalum.stains.density import optical_density
from hemalum.stains.vectors import DAB, HEMATOXYLIN, separate_stains, unit

FAST_RED = unit((0.21, 0.85, 0.48))  # Ruifrok's; his AEC lies 0.4 of the way here from DAB
MAX_REDNESS = 1.4  # of that way; magenta, as some scanners show Fast Red

CLEAR_HUE = 0.06  # optical density; the hue of anything paler is mostly the error in the glass
MAX_WARMTH = -0.1  # the grayest counterstain; see `_warmth`
PLAIN_CHROMOGEN = 0.3  # for each unit of counterstain; the counterstain's own scatter is less
PUREST = 0.3  # the share of the blue colors that is taken to be free of chromogen
MIN_COLORS = 3
# Real H-DAB lies within these angles of QuPath's vectors; a cyan counterstain and AEC do not.
ORDINARY_DEGREES = (18, 2)
PIXEL_MICRONS = 1.0  # averaging over this removes the color fringes of lenses and of JPEG
MAX_PIXELS = 8_000


@dataclass(frozen=True)
class Stains:
    """Two stain vectors: red, green and blue optical density, of length 1. H-DAB by default."""

    counterstain: tuple[float, ...] = tuple(HEMATOXYLIN.round(4).tolist())
    chromogen: tuple[float, ...] = tuple(DAB.round(4).tolist())

    def separate(self, density: Array) -> Array:
        """The amounts `(..., 2)` of counterstain and chromogen in densities `(..., 3)`."""
        return density @ self._unmixing

    @property
    def is_ordinary(self) -> bool:
        cosines = np.dot(self.counterstain, HEMATOXYLIN), np.dot(self.chromogen, DAB)
        return bool((cosines > np.cos(np.radians(ORDINARY_DEGREES))).all())

    def restain(self, rgb: RGB, glass: Color) -> RGB:
        """A picture of these stains, with the same amounts in the colors of `TYPICAL` H-DAB."""
        change = np.linalg.solve(self._axes, TYPICAL._axes).T * -math.log(10)
        logs = cv2.transform(optical_density(rgb, glass), np.column_stack([change, np.log(glass)]))
        return cv2.convertScaleAbs(cv2.exp(logs))

    @cached_property
    def _unmixing(self) -> Array:
        return np.linalg.inv(self._axes)[:, :2].astype(np.float32)

    @property
    def _axes(self) -> Array:
        rest = unit(np.cross(self.counterstain, self.chromogen))
        return np.array([self.counterstain, self.chromogen, rest])


TYPICAL = Stains((0.7733, 0.5524, 0.3113))  # scanners show hematoxylin bluer than QuPath has it


def fit_stains(density: Array) -> Stains:
    """The stains that N x 3 optical densities, of nuclei or of pixels, are mixtures of.

    The counterstain is the color of the purest of what is blue. A chromogen is never seen
    without counterstain, so its color is known only to lie in their plane. It is taken where that
    plane meets the line from DAB through AEC to Fast Red. A stain that is absent keeps its default.
    """
    density = density[density.max(axis=1) > CLEAR_HUE].astype(np.float64)
    if len(density) < MIN_COLORS:
        return Stains()
    # Toward black a camera loses the hue, so a color counts by the light that is left.
    weighted = density * 10 ** -density.max(axis=1, keepdims=True)
    bluest = _bluest(weighted)
    is_blue = _warmth(bluest) <= MAX_WARMTH
    chromogen = _chromogen(weighted, bluest if is_blue else HEMATOXYLIN)
    counterstain = bluest if is_blue else _without(bluest, chromogen)
    return Stains(*(tuple(vector.round(4).tolist()) for vector in (counterstain, chromogen)))


def stains_in_patches(patches: Sequence[Patch], glass: Color, mpp: float) -> Stains:
    """`fit_stains` on the tissue's pixels, of `mpp` µm, wherever in the cell the chromogen lies."""
    size = max(1, round(PIXEL_MICRONS / mpp))
    tissue = sum(np.count_nonzero(patch.tissue) for patch in patches)
    step = max(size, int((tissue / MAX_PIXELS) ** 0.5))
    pick = np.s_[::step, ::step]
    colors = [cv2.blur(rgb, (size, size))[pick][mask[pick]] for rgb, mask in patches]
    return fit_stains(optical_density(np.concatenate([np.empty((0, 3), "u1"), *colors]), glass))


def _warmth(density: Array) -> Array:
    """Blue minus red density, over the sum: -0.2 to -0.6 in hematoxylin, 0 in gray, 0.3 in DAB."""
    return (density[..., 2] - density[..., 0]) / density.sum(axis=-1)


def _bluest(weighted: Array) -> Array:
    """No chromogen takes much red light, so the least mixed colors are those that take most."""
    totals = weighted.sum(axis=1)
    order = np.argsort(-weighted[:, 0] / totals, kind="stable")
    blue = totals[_warmth(weighted) < MAX_WARMTH].sum()
    count = np.searchsorted(totals[order].cumsum(), PUREST * blue) + 1
    return unit(weighted[order[: max(count, MIN_COLORS)]].sum(axis=0))


def _chromogen(weighted: Array, counterstain: Array) -> Array:
    blue, other = separate_stains(weighted, counterstain, unit(DAB + FAST_RED)).T
    plain = other > np.maximum(PLAIN_CHROMOGEN * np.abs(blue), CLEAR_HUE)
    if not plain.any():
        return DAB
    normals = np.cross(counterstain, weighted[plain])
    redness = ((normals @ DAB) / (normals @ (DAB - FAST_RED))).clip(0, MAX_REDNESS)
    middle = np.percentile(redness, 50, weights=other[plain], method="inverted_cdf")
    return unit(DAB + middle * (FAST_RED - DAB))


def _without(mixture: Array, chromogen: Array) -> Array:
    """The counterstain where even the bluest color holds chromogen, which must not be hidden."""
    amount = (_warmth(mixture) - MAX_WARMTH) / (_warmth(chromogen) - MAX_WARMTH)
    if amount > PLAIN_CHROMOGEN:  # too little is left to show a hue
        return HEMATOXYLIN
    return unit(mixture / mixture.sum() - amount * chromogen / chromogen.sum())

"""The colors of one slide's tissue: all that a normalization is fitted on."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hemalum.color.lookup import ColorCounts, count_colors
from hemalum.color.segmentation import BITS
from hemalum.core.arrays import RGB, Array, Color, Mask
from hemalum.stains.density import optical_density
from hemalum.stains.staining import Stain, stained_density

AVERAGED = 4  # pixels a side; scanners differ less in such means than in their sharpest pixels
AVERAGED_MPP = 2.0  # nominal: a normalization must not depend on the pixel size that a file claims
CLEAR = 0.05  # optical density; anything paler may be glass
LEAST_SHARE = 0.001  # of the tissue; with less, a class is lacking
LEAST_STAINED = 16  # averaged pixels
LEAST_BROWN = 0.2  # optical density; faded eosin is beige too, but paler


@dataclass(frozen=True)
class ColorSample:
    """Full-resolution pixels, their means over small squares, and which means are tissue."""

    rgb: RGB
    averaged: RGB
    tissue: Mask
    glass: Color
    stain: Stain

    @cached_property
    def means(self) -> ColorCounts:
        """The tissue's averaged colors, in the bins that the color segmentation uses."""
        return count_colors(self.averaged, self.tissue, bits=BITS)

    @cached_property
    def pixels(self) -> ColorCounts:
        """The tissue's own pixels."""
        height, width = self.rgb.shape[:2]
        inside = self.tissue.repeat(AVERAGED, axis=0).repeat(AVERAGED, axis=1)
        return count_colors(self.rgb, inside[:height, :width])

    @cached_property
    def stain_density(self) -> Array:
        """The density of a few thousand of the means that show their hue."""
        step = 1 + int((np.count_nonzero(self.tissue) / 8000) ** 0.5)
        colors = self.averaged[::step, ::step][self.tissue[::step, ::step]]
        return stained_density(colors, self.glass)

    @property
    def is_blank(self) -> bool:
        stained = self.darkness(self.means.colors) >= CLEAR
        return bool(self.means.counts[stained].sum() < LEAST_STAINED)

    @property
    def has_glass(self) -> bool:
        """Whether `glass` was seen in or at the tissue, and not just inferred."""
        clear = self.darkness(self.means.colors) < CLEAR
        return bool(self.means.counts[clear].sum() > LEAST_SHARE * self.means.counts.sum())

    @property
    def has_brown(self) -> bool:
        red, green, blue = self.stain_density.T
        brown = (blue > LEAST_BROWN) & (blue > green) & (green > red) & (red > green / 2)
        return bool(np.count_nonzero(brown) > 0.01 * len(brown))

    def darkness(self, colors: RGB) -> Array:
        return darkness(colors, self.glass)


def darkness(colors: RGB, glass: Color) -> Array:
    """The optical density of the most absorbed channel of N x 3 colors."""
    red, green, blue = optical_density(colors, glass).T
    return np.maximum(np.maximum(red, green), blue)

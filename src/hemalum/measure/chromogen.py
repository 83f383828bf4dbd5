"""The chromogen in single pixels."""

import cv2
import numpy as np

from hemalum.core.arrays import RGB, Array, Color, Mask
from hemalum.stains.density import density_table, optical_density
from hemalum.stains.immunostain import Stains

PLAIN = 0.15  # optical density of chromogen that is plain to see


def stain_weights(stains: Stains) -> Array:
    """3 x 2: from red, green and blue density to the chromogen's amount and its tint.

    The tint is the amount that the hue alone shows. Gray fibers, blood and carbon unmix as
    chromogen too, but have no tint.
    """
    hue = np.array(stains.chromogen) - np.mean(stains.chromogen)
    return np.column_stack([stains.separate(np.eye(3))[:, 1], hue / (hue @ hue)]).astype(np.float32)


def stain_table(glass: Color, stains: Stains) -> Array:
    """What each level of each channel adds to the amount and to the tint: 3 x 256 x 2."""
    return np.ascontiguousarray(density_table(glass).T[:, :, None] * stain_weights(stains)[:, None])


def holds_chromogen(rgb: RGB, glass: Color, stains: Stains) -> Mask:
    """The pixels with plain chromogen, and more of its hue than of the counterstain's."""
    both = cv2.transform(optical_density(rgb, glass), stain_weights(stains).T)
    return (both[..., 0] > PLAIN) & (both[..., 1] > 0)

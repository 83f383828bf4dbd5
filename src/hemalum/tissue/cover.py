"""What covers each pixel of an overview, and the color of the glass that is bare."""

import cv2
import numpy as np

from hemalum.core.arrays import RGB, Array, Mask
from hemalum.tissue.morphology import erode, square

#: An overlay is a frame, padding, a caption or a scale bar. Ink is pen, margin dye or dirt.
GLASS, TISSUE, OVERLAY, INK = range(4)

SURE_SHARE = 0.3  # of a stroke's pixels; dark tissue that resembles ink has next to none
RIM = 2  # pixels of glass beside anything else are mixed with it
NEAR = 16  # pixels from tissue; farther off, a frame or an unscanned area looks just like glass
MIN_GLASS = 0.01  # for each unit of tissue; a smaller gap may hold serum or mucus


def believed(mask: Mask, sure: Mask) -> Mask:
    """The connected parts of a mask of which enough is sure."""
    count, labels = cv2.connectedComponents(mask.view(np.uint8))
    inside = labels[mask]
    shares = np.bincount(inside, sure[mask], count) / np.bincount(inside, minlength=count).clip(1)
    kept = np.zeros_like(mask)
    kept[mask] = (shares >= SURE_SHARE)[inside]
    return kept


def bare_glass(overview: RGB, glass: Mask, tissue: Mask) -> Array | None:
    """The median color of the glass beside the tissue, or None if too little is in view."""
    bare = erode(glass, RIM).view(np.uint8)
    if tissue.any():
        bare[cv2.dilate(tissue.view(np.uint8), square(NEAR)) == 0] = 0
    count = cv2.countNonZero(bare)
    if count <= MIN_GLASS * np.count_nonzero(tissue):
        return None
    levels = [cv2.calcHist([overview], [channel], bare, [256], [0, 256]) for channel in range(3)]
    return np.array([np.searchsorted(each.cumsum(), count / 2) for each in levels], float).clip(1)

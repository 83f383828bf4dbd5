"""What covers each pixel of an overview, and the color of the glass that is bare."""

import cv2
import numpy as np

from hemalum.core.arrays import RGB, Array, Mask
from hemalum.tissue.morphology import dilate, erode, square

#: An overlay is a frame, padding, a caption or a scale bar. Ink is pen, margin dye or dirt.
GLASS, TISSUE, OVERLAY, INK = range(4)

SURE_SHARE = 0.3  # of a stroke's pixels; dark tissue that resembles ink has next to none
SAME = 6  # levels; a frame is one color to within this
PLAIN_SHARE = 0.9  # of its pixels, for an overlay to be a frame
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


def fit_frame(overview: RGB, overlay: Mask, tissue: Mask) -> tuple[Mask, Array]:
    """The overlay, fitted to the edge of a frame, and the frame's color (black if there is none).

    The model places that edge only to a pixel or two, which would cost the nuclei along it.
    """
    inner = erode(overlay, RIM)
    if not inner.any():
        return overlay, np.zeros(3)
    color = _median(overview, inner)
    same = cv2.inRange(overview, color - SAME, color + SAME) > 0
    if same[inner].mean() < PLAIN_SHARE:
        return overlay, np.zeros(3)
    edge = dilate(inner, 2 * RIM + 1)
    return (overlay | edge & same) & ~(edge & ~same & dilate(tissue, RIM)), color


def bare_glass(overview: RGB, glass: Mask, tissue: Mask) -> Array | None:
    """The median color of the glass beside the tissue, or None if too little is in view."""
    bare = erode(glass, RIM)
    if tissue.any():
        bare &= cv2.dilate(tissue.view(np.uint8), square(NEAR)) > 0
    if np.count_nonzero(bare) <= MIN_GLASS * np.count_nonzero(tissue):
        return None
    return _median(overview, bare).clip(1)


def _median(rgb: RGB, mask: Mask) -> Array:
    counts = (cv2.calcHist([rgb], [k], mask.view(np.uint8), [256], [0, 256]) for k in range(3))
    return np.array([np.searchsorted(each.cumsum(), each.sum() / 2) for each in counts], float)

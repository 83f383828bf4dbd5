"""The first look at a slide: where its tissue is."""

import math

from hemalum.slides.reader import Slide
from hemalum.tissue.outline import NOMINAL_MPP, Tissue, tissue_of

OVERVIEW_MPP = 4.0
MAX_OVERVIEW_PIXELS = 16_000_000


def find_tissue(slide: Slide, *, mpp: float | None = None, any_stain: bool = False) -> Tissue:
    """Survey a slide at about 4 µm per pixel. `mpp` stands in for the slide's own pixel size.

    With `any_stain`, no color is taken for ink: a trichrome's green or blue is tissue.
    """
    mpp = mpp or slide.mpp or NOMINAL_MPP
    # Averaging at least 4 x 4 pixels puts sensor noise below the palest tissue.
    downsample = 2 ** max(2, round(math.log2(OVERVIEW_MPP / mpp)))
    while slide.width * slide.height > MAX_OVERVIEW_PIXELS * downsample**2:
        downsample *= 2
    overview = slide.read(slide.bounds(downsample), downsample)
    return tissue_of(overview, downsample, mpp * downsample, any_stain)

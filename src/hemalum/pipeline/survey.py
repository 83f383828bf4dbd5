"""The first look at a slide: its tissue, glass and stain."""

import math
from functools import cache

import numpy as np

from hemalum.core.arrays import RGB, Array, Box
from hemalum.io.models import load_model
from hemalum.models.survey.inputs import colors_in
from hemalum.models.survey.model import REACH, SurveyModel
from hemalum.pipeline.job import Run
from hemalum.pipeline.tiles import grid
from hemalum.slides.reader import Slide
from hemalum.stains.density import WHITE
from hemalum.stains.staining import MIN_PIXELS, Stain
from hemalum.tissue.cover import GLASS, INK, OVERLAY, TISSUE, bare_glass, believed, fit_frame
from hemalum.tissue.morphology import dilate
from hemalum.tissue.outline import NOMINAL_MPP, Tissue, outline

# The overview's pixel size in µm, and the most pixels that it may have before it is halved. A
# camera's field needs the finer one to show its scale bar.
FINE_MPP, MAX_FINE_PIXELS = 2.0, 250_000
MIN_OVERVIEW_PIXELS, MAX_OVERVIEW_PIXELS = 32**2, 16_000_000
# Chances, in percent, from which the model is believed. Losing tissue is the worse error.
LIKELY = 68  # of an overlay, and of tissue at the edge of the glass
SURE = 80  # of ink, which dark tissue can resemble, and of tissue that is more than debris
BAND, TILE = 128, 512  # overview pixels that a worker reads, and classifies, at a time


@cache
def survey_model() -> SurveyModel:
    return load_model("survey", "survey")


def overview_downsample(slide: Slide, mpp: float) -> int:
    """A power of two, and at least 2: averaging puts a sensor's noise below the palest tissue."""
    pixels = slide.width * slide.height
    fine, coarse = (2 ** max(1, round(math.log2(n * FINE_MPP / mpp))) for n in (1, 2))
    downsample: int = fine if pixels <= MAX_FINE_PIXELS * fine**2 else coarse
    while downsample > 2 and pixels < MIN_OVERVIEW_PIXELS * downsample**2:
        downsample //= 2
    while pixels > MAX_OVERVIEW_PIXELS * downsample**2:
        downsample *= 2
    return downsample


def find_tissue(
    slide: Slide, *, mpp: float | None = None, any_stain: bool = False, workers: int | None = 1
) -> Tissue:
    """Survey a slide at 2 to 4 µm per pixel. `mpp` stands in for the slide's own pixel size.

    With `any_stain`, nothing is taken for ink.
    """
    mpp = mpp or slide.mpp or NOMINAL_MPP
    downsample = overview_downsample(slide, mpp)
    bounds = slide.bounds(downsample)
    bands = [Box(0, y, bounds.width, BAND).clipped(bounds) for y in range(0, bounds.height, BAND)]
    overview = np.vstack(list(Run(workers).map(lambda box: slide.read(box, downsample), bands)))
    return tissue_of(overview, downsample, mpp * downsample, any_stain, workers)


def tissue_of(
    overview: RGB, downsample: float, mpp: float, any_stain: bool = False, workers: int | None = 1
) -> Tissue:
    """The tissue on an overview whose own pixels are `mpp` µm."""
    cover, chance = _cover(overview, Run(workers))
    inked, bare = cover == INK, cover == GLASS
    likely = believed(cover == OVERLAY, chance >= LIKELY)
    overlay, frame = fit_frame(overview, likely, cover == TISSUE)
    ink = np.zeros_like(inked) if any_stain else believed(inked, chance >= SURE)
    stained = (cover == TISSUE) | (inked & ~ink)
    stained &= (chance >= LIKELY) | ~dilate(bare, 1)
    stained |= likely & ~overlay
    ink = dilate(ink, 1)  # its rim is mixed with what lies beside it
    sure = stained & ((chance >= SURE) | inked & any_stain)
    mask, pieces = outline(stained, sure, ink | overlay, mpp)
    sampled = mask & ~dilate(overlay, 1)
    colors, seen = colors_in(overview, stained & sampled), bare_glass(overview, bare, mask)
    if len(colors) >= MIN_PIXELS:
        stain, glass = survey_model().stain_and_glass(colors, seen)
    else:
        stain, glass = Stain(), WHITE if seen is None else tuple(seen.tolist())
    return Tissue(glass, stain, overview, downsample, mask, pieces, ink, overlay, frame, sampled)


def _cover(overview: RGB, run: Run) -> Array:
    bounds = Box(0, 0, overview.shape[1], overview.shape[0])
    cover, model = np.empty((2, *overview.shape[:2]), np.uint8), survey_model()

    def classify(box: Box) -> Array:
        window = box.grown(REACH).clipped(bounds)
        return model.cover(overview[window.slices])[:, *box.relative_to(window).slices]

    tiles = grid(bounds, TILE)
    for box, part in zip(tiles, run.map(classify, tiles), strict=True):
        cover[:, *box.slices] = part
    return cover

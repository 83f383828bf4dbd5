"""A slide's pixel size, judged by its tissue, and the scale at which nuclei are looked for."""

import math
from typing import NamedTuple

import numpy as np

from hemalum.core.arrays import RGB, Box
from hemalum.core.errors import HemalumError
from hemalum.models.nuclei.model import NucleusModel
from hemalum.models.survey.inputs import SQUARE, SQUARE_MPP
from hemalum.pipeline.job import Run
from hemalum.pipeline.survey import survey_model
from hemalum.pipeline.tiles import sample_boxes
from hemalum.slides.reader import Slide
from hemalum.tissue.outline import NOMINAL_MPP, Tissue

MIN_MPP, MAX_MPP = 0.02, 1.5
SNAP = 1.06  # models tolerate this; a power of two is decoded directly, without resampling
FEW, MANY = 6, 48  # squares of tissue that confirm a stated size, and that estimate one
CONFIRMED = 1.35  # a first look within this factor of the stated size settles it
CONTRADICTED = 1.5  # past the estimate's usual error, and short of a mistaken objective's 2
DOUBTS = 1.7  # and past this many of the errors that the model expects of these squares
MAX_ERROR = 0.4  # as a logarithm; squares that leave more doubt show no cells to judge by
FINEST, COARSEST = 0.06, 2.0  # µm; beyond these, an estimate shows only on which side a size lies


class Estimate(NamedTuple):
    mpp: float
    error: float  # of the clearer squares, as a logarithm


def working_downsample(mpp: float, model: NucleusModel) -> float:
    """How much to shrink pixels of `mpp` µm for a model."""
    if mpp > MAX_MPP:
        raise HemalumError(
            f"pixels of {mpp:.4g} µm are too coarse for nuclei, which need {MAX_MPP} µm or finer "
            "(a 40x scan has about 0.25, and a 20x scan 0.5)"
        )
    if mpp < MIN_MPP:
        raise HemalumError(f"pixels of {mpp:.4g} µm are finer than light can show; check --mpp")
    exact = model.mpp / mpp
    power = 2.0 ** round(math.log2(exact))
    return power if 1 / SNAP <= exact / power <= SNAP else exact


def estimate_mpp(slide: Slide, tissue: Tissue, workers: int | None = 1) -> float | None:
    """The pixel size that the tissue suggests, or None if it shows no cells."""
    if not tissue.sampled.any():
        return None
    mpp, error = _estimate(slide, tissue, Run(workers))
    is_clear = mpp > COARSEST or (error <= MAX_ERROR and mpp > FINEST)
    return float(f"{mpp:.3g}") if is_clear else None


def size_checks(slide: Slide, tissue: Tissue, workers: int | None = 1) -> list[str]:
    """A reason to doubt the stated pixel size, if the tissue contradicts it."""
    if slide.mpp is None or not tissue.sampled.any():
        return []
    first = _look(slide, tissue, _downsample(slide, slide.mpp), FEW, Run(1))
    if _factor(first.mpp, slide.mpp) < CONFIRMED:
        return []
    seen, error = _estimate(slide, tissue, Run(workers))
    least = max(CONTRADICTED, math.exp(DOUBTS * error))
    if _factor(seen, slide.mpp) < least or (error > MAX_ERROR and seen < COARSEST):
        return []
    return [
        f"The size of the nuclei contradicts the pixel size of {slide.mpp:.3g} µm; "
        f"they suggest about {seen:.2g} µm. Check --mpp."
    ]


def _estimate(slide: Slide, tissue: Tissue, run: Run) -> Estimate:
    """The model is best near `SQUARE_MPP`, so each look is at the scale that the last implied."""
    looks: dict[int, Estimate] = {}
    mpp = NOMINAL_MPP
    while (downsample := _downsample(slide, mpp)) not in looks:
        looks[downsample] = _look(slide, tissue, downsample, MANY, run)
        mpp = looks[downsample].mpp
    # Two looks may each point to the other.
    return Estimate(*np.sqrt(np.multiply(looks[downsample], list(looks.values())[-1])))


def _factor(first: float, second: float) -> float:
    finer, coarser = sorted(min(size, COARSEST) for size in (first, second))
    return coarser / finer


def _downsample(slide: Slide, mpp: float) -> int:
    """The power of two that brings `mpp` nearest to the model's, and leaves a whole square."""
    most = math.floor(math.log2(min(slide.width, slide.height) / SQUARE))
    return int(2 ** max(0, min(most, round(math.log2(SQUARE_MPP / mpp)))))


def _look(slide: Slide, tissue: Tissue, downsample: int, count: int, run: Run) -> Estimate:
    bounds = slide.bounds(downsample)

    def read(box: Box) -> RGB:
        x, y = min(box.x, bounds.width - SQUARE), min(box.y, bounds.height - SQUARE)
        box = Box(x, y, SQUARE, SQUARE).clipped(bounds)
        rgb = tissue.without_padding(slide.read(box, downsample), box, downsample)
        return np.pad(rgb, ((0, SQUARE - box.height), (0, SQUARE - box.width), (0, 0)), "symmetric")

    boxes = sample_boxes(slide, tissue, downsample=downsample, size=SQUARE, count=count)
    sizes, errors = survey_model().pixel_sizes(np.stack(list(run.map(read, boxes))), tissue.glass)
    size, error = np.average([sizes, errors], axis=1, weights=errors**-2).tolist()
    return Estimate(math.exp(size) / downsample, error)

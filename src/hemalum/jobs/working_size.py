"""The scale at which a slide's nuclei are looked for."""

import math

from hemalum.errors import HemalumError
from hemalum.nuclei.model import NucleusModel
from hemalum.slides.reader import Slide

MIN_MPP, MAX_MPP = 0.02, 1.5
SNAP = 1.06  # models tolerate this; a power of two is decoded directly, without resampling


def working_downsample(mpp: float, model: NucleusModel) -> float:
    """How much to shrink pixels of `mpp` µm for a model."""
    if mpp > MAX_MPP:
        raise HemalumError(
            f"pixels of {mpp:.4g} µm are too coarse for nuclei, which need {MAX_MPP} µm or finer"
        )
    if mpp < MIN_MPP:
        raise HemalumError(f"pixels of {mpp:.4g} µm are finer than light can show; check --mpp")
    exact = model.mpp / mpp
    power = 2.0 ** round(math.log2(exact))
    return power if 1 / SNAP <= exact / power <= SNAP else exact


def estimated_mpp(slide: Slide) -> float | None:
    raise HemalumError("the file has no pixel size; give it with --mpp")

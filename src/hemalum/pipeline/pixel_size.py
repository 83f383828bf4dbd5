"""The scale at which a slide's nuclei are looked for."""

import math
from functools import cache

from hemalum.core.arrays import Patch
from hemalum.core.errors import HemalumError
from hemalum.io.models import load_model
from hemalum.models.nuclei.model import NucleusModel
from hemalum.models.nuclei.scale import estimate_pixel_size
from hemalum.pipeline.survey import find_tissue
from hemalum.pipeline.tiles import sample_patches
from hemalum.slides.reader import Slide
from hemalum.tissue.outline import Tissue

MIN_MPP, MAX_MPP = 0.02, 1.5
SNAP = 1.06  # models tolerate this; a power of two is decoded directly, without resampling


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


def estimated_mpp(slide: Slide, tissue: Tissue | None = None) -> float | None:
    """The pixel size that a slide's nuclei suggest, or None if it shows none."""
    tissue = tissue or find_tissue(slide)

    def read(downsample: float) -> list[Patch]:
        return sample_patches(slide, tissue, downsample=downsample, count=4)

    estimate = estimate_pixel_size(read, _network(), tissue.glass, slide.mpp)
    return estimate and float(f"{estimate:.3g}")


@cache
def _network() -> NucleusModel:
    # Whatever model then finds the nuclei, only this one has been tried at every scale.
    return load_model("network", "nuclei")

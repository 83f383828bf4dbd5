"""Evaluating the HER2 score against a pathologist's."""

from collections.abc import Callable, Sequence
from typing import Any

from hemalum.core.errors import HemalumError
from hemalum.core.marker import HER2_SCORES, MARKERS
from hemalum.io.datasets import Sample
from hemalum.learn.image_score import ImageScore
from hemalum.models.cell_types.model import CellTypeModel
from hemalum.pipeline.context import SlideContext
from hemalum.pipeline.detection import Detector, shipped_types
from hemalum.pipeline.job import Run
from hemalum.pipeline.nuclei import DEFAULT_MODEL, nucleus_model
from hemalum.pipeline.pattern_pictures import pattern_pictures
from hemalum.pipeline.scale_bar import with_scale_bar
from hemalum.pipeline.score import score_cells
from hemalum.pipeline.within import EVERYTHING
from hemalum.scoring.her2 import PATTERNS


def score_her2(
    score_labels: Callable[[Sample, SlideContext, Run], ImageScore],
    sample: Sample,
    context: SlideContext,
    run: Run,
    *,
    model: Any,
    classes: Sequence[str],
) -> ImageScore:
    """Add the HER2 score, as a number from 0 to 3, to that of the image's other truth.

    The whole image is scored as by `score --marker her2`, with a model of nuclei or of cell types.
    """
    has_other = sample.labels or sample.percent_positive is not None
    score = score_labels(sample, context, run) if has_other else ImageScore({})
    if sample.her2 is None:
        return score
    scope = EVERYTHING
    if isinstance(model, CellTypeModel):
        scope = scope.given(None if model is shipped_types() and not classes else model, classes)
        model = nucleus_model(DEFAULT_MODEL)
    result = score_cells(Detector(context.slide, model, Run(run.workers), scope), MARKERS["her2"])
    if result.her2 is None:
        raise HemalumError("no cells were found, so there is no HER2 score")
    found = HER2_SCORES.index(result.her2)
    score.figures |= {
        "true_her2": sample.her2,
        "her2": found,
        "her2_error": abs(found - sample.her2),
    }
    score.figures |= {name: result.figures[name] for name in PATTERNS}
    score.pictures += [
        with_scale_bar(p, context.slide.mpp) for p in pattern_pictures(result._cells)
    ]
    return score

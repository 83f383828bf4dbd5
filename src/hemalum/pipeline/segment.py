"""`segment`: tissue components by batch-invariant color segmentation."""

import os
from collections.abc import Callable, Sequence
from typing import Any

from hemalum.color.segmentation import ComponentModel, fit_components
from hemalum.core.arrays import RGB, Array, Box
from hemalum.core.errors import HemalumError
from hemalum.core.palette import class_colors
from hemalum.io.models import load_model
from hemalum.pipeline.areas import AreaJob, AreaResult, ClassMap, PixelClass
from hemalum.pipeline.context import SlideContext, Source
from hemalum.pipeline.job import Progress, Run
from hemalum.pipeline.within import EVERYTHING, Scope
from hemalum.slides.reader import Slide

DEFAULT_MODEL = "components"


class Components(AreaResult):
    """The tissue components of one input. `save` writes `components.ome.tif`."""

    _FILE = "components.ome.tif"

    def __init__(self, slide: Slide, model: ComponentModel, run: Run, scope: Scope) -> None:
        context = scope.survey(slide, run, any_stain=not model.he_only)
        paint = component_painter(context, model)
        named = enumerate(zip(model.classes, class_colors(model.classes), strict=True), 1)
        classes = [PixelClass(value, *pair) for value, pair in named]
        labels = ClassMap(context, lambda box: paint(slide.read(box), box, 1), classes, 0)
        super().__init__(labels, run, context.tissue.stain.checks() if model.he_only else [])
        #: The names of labels 1, 2 and so on. Label 0 is not analyzed.
        self.classes = model.classes


def component_painter(
    context: SlideContext, model: ComponentModel
) -> Callable[[RGB, Box, float], Array]:
    """Fit a model to a slide. The result labels the pixels of a box at a downsample."""
    if model.he_only and context.staining == "H-DAB":
        raise HemalumError(
            "no eosin was found, so this looks like IHC, and the color model is for H&E; "
            "use score or nuclei, or train a components model for this stain"
        )
    tissue = context.tissue
    fit = fit_components(model, context.patches, tissue.glass)
    return lambda rgb, box, downsample: fit.paint(tissue.without_padding(rgb, box, downsample))


def segment(
    source: Source,
    *,
    mpp: float | None = None,
    model: str | os.PathLike[str] | ComponentModel = DEFAULT_MODEL,
    within: Any = None,
    classes: Sequence[str] = (),
    workers: int | None = None,
    progress: Progress | None = None,
) -> Components:
    """Divide H&E tissue into nuclei (1), eosinophilic (2), lumen (3) and blood (4).

    Parameters
    ----------
    source
        An image or slide file, an open slide, or an RGB array.
    mpp
        The pixel size in µm, where the file has none. It is needed only for areas in mm².
    model
        A `components` model or its file, for other stains or classes.
    within, classes
        Annotations, a mask or a regions model, and which of its classes to analyze.
    workers
        The cores to use; all by default.
    progress
        Called after each tile with the share that is done, and its area in mm².
    """
    model = model if isinstance(model, ComponentModel) else load_model(model, "components")
    scope = EVERYTHING.given(within, classes)
    return Components(scope.open(source, mpp), model, Run(workers, progress), scope)


class SegmentJob(AreaJob):
    command, result = "segment", Components

"""`segment`: tissue components by batch-invariant color segmentation."""

import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from hemalum.color.segmentation import ComponentModel, Nuclei, fit_components
from hemalum.core.arrays import RGB, Array, Box, Patch
from hemalum.core.errors import HemalumError
from hemalum.core.palette import class_colors
from hemalum.io.models import load_model
from hemalum.pipeline.areas import AreaJob, AreaResult, ClassMap, PixelClass
from hemalum.pipeline.context import SlideContext, Source
from hemalum.pipeline.job import Progress, Run
from hemalum.pipeline.pixel_size import MAX_MPP, MIN_MPP, estimate_mpp, working_downsample
from hemalum.pipeline.tiles import sample_patches
from hemalum.pipeline.within import EVERYTHING, Scope
from hemalum.scoring.quality import MAX_BLUR_MICRONS, focus_checks
from hemalum.slides.reader import Slide

DEFAULT_MODEL = "components"
SQUARES, SIDE = 24, 96  # on which nuclei are found and the focus is judged
REFIT_PIXELS = 8000  # about this many of their pixels


class Components(AreaResult):
    """The tissue components of one input. `save` writes `components.ome.tif`."""

    _FILE = "components.ome.tif"

    def __init__(self, slide: Slide, model: ComponentModel, run: Run, scope: Scope) -> None:
        context = scope.survey(slide, run, any_stain=not model.he_only)
        paint = component_painter(context, model)
        named = enumerate(zip(model.classes, class_colors(model.classes), strict=True), 1)
        classes = [PixelClass(value, *pair) for value, pair in named]
        labels = ClassMap(context, lambda box: paint(slide.read(box), box, 1), classes, 0)
        super().__init__(labels, run, _checks(context, model))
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
    nuclei = None if model.weights is None else _nuclei(context)
    fit = fit_components(model, context.patches, tissue.glass, nuclei)
    # With no rim, a pixel's label does not depend on the box that it is read in.
    return lambda rgb, box, downsample: fit.paint(tissue.without_padding(rgb, box, downsample, 0))


def _squares(context: SlideContext) -> list[Patch]:
    if _squares not in context.cache:
        context.cache[_squares] = _read_squares(context)
    return list(context.cache[_squares])


def _read_squares(context: SlideContext) -> list[Patch]:
    """A small sample at the scale of the nucleus network; none if the pixels cannot show nuclei."""
    slide, tissue = context.slide, context.tissue
    # The classes should not suffer from a stated pixel size that the tissue contradicts.
    mpp = estimate_mpp(slide, tissue, context.workers) if context.size_checks else context.mpp
    if mpp is None or not MIN_MPP <= mpp <= MAX_MPP:
        return []
    downsample = working_downsample(mpp, load_model("network"))
    return sample_patches(slide, tissue, downsample=downsample, size=SIDE, count=SQUARES)


def _nuclei(context: SlideContext) -> Nuclei | None:
    """Color alone cannot tell whether a slide's purple is nuclei or keratin, and shape can."""
    squares = [square for square in _squares(context) if square.tissue.any()]
    if not squares:
        return None
    find = load_model("network").adapt([], context.tissue.glass)
    colors = np.concatenate([rgb[tissue] for rgb, tissue in squares])
    chances = np.concatenate([find(rgb).probability[tissue] for rgb, tissue in squares])
    step = 1 + 2 * (len(colors) // (2 * REFIT_PIXELS))  # odd, so as not to follow a column
    return Nuclei(colors[::step], chances[::step])


def _checks(context: SlideContext, model: ComponentModel) -> list[str]:
    checks = context.tissue.stain.checks() if model.he_only else []
    if context.mpp is not None and context.mpp < MAX_BLUR_MICRONS:  # coarser pixels hide the focus
        mpp = load_model("network").mpp
        checks += focus_checks(_squares(context), mpp, "so the classes run into each other")
    return checks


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
        The pixel size in µm, where the file has none. Without it, areas are only in pixels.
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

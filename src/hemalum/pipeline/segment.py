"""`segment`: tissue components by batch-invariant color segmentation."""

import os
from collections.abc import Sequence
from functools import cached_property
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np

from hemalum.color.segmentation import ComponentModel, fit_components
from hemalum.core.arrays import Array, Box
from hemalum.core.errors import HemalumError, UsageError
from hemalum.io.models import load_model
from hemalum.pipeline.areas import AreaJob, Painter, PixelClass, paint_classes
from hemalum.pipeline.context import Source, survey_slide
from hemalum.pipeline.job import Outcome, Row, Run, Task
from hemalum.pipeline.labels import LazyLabels, label_image
from hemalum.pipeline.pictures import png
from hemalum.pipeline.pieces import TissueArray
from hemalum.slides.reader import Slide, open_slide

DEFAULT_MODEL = "components"
FILE = "components.ome.tif"
# Distinct in lightness as well as hue, for color-blind readers. The first four suit H&E's classes.
COLORS = (
    *((45, 40, 140), (240, 160, 200), (200, 235, 250), (213, 60, 0)),
    *((0, 158, 115), (240, 228, 66), (86, 180, 233), (90, 90, 90)),
)


class Components:
    """The tissue components of one input. Nothing is computed before it is asked for."""

    def __init__(self, painter: Painter, run: Run) -> None:
        self._painter, self._run = painter, run
        #: The names of labels 1, 2 and so on. Label 0 is not analyzed.
        self.classes = tuple(each.name for each in painter.classes)
        #: The pixel size in µm, if known.
        self.mpp = painter.survey.mpp

    @cached_property
    def labels(self) -> Array | LazyLabels:
        """Each pixel's class, as uint8 of the input's full size; lazy for a slide."""
        return label_image(self._painter.survey.slide, self._painter, np.uint8)

    @property
    def figures(self) -> Row:
        """Each class's area, in pixels and mm², and share (0 to 1), as in `summary.csv`."""
        return self._outcome.figures

    @property
    def shares(self) -> dict[str, float | None]:
        """Each class's share of the analyzed pixels, from 0 to 1; None with no tissue."""
        return {name: self.figures[f"{name}_share"] for name in self.classes}

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write `components.ome.tif` into `folder`."""
        self._outcome = paint_classes(self._painter, self._run, Path(folder) / FILE)

    @cached_property
    def _outcome(self) -> Outcome:
        return paint_classes(self._painter, self._run)

    def _repr_png_(self) -> bytes:
        return png(self._outcome.pictures)


def segment(
    source: Source,
    *,
    mpp: float | None = None,
    model: str | os.PathLike[str] | ComponentModel = DEFAULT_MODEL,
    within: Any = None,
    classes: Sequence[str] = (),
    workers: int | None = None,
) -> Components:
    """Divide H&E tissue into nuclei (1), eosinophilic (2), lumen (3) and blood (4).

    Parameters
    ----------
    source
        An image or slide file, or an RGB array.
    mpp
        The pixel size in µm, where the file has none. It is needed only for areas in mm².
    model
        A `components` model or its file, for other stains or classes.
    within, classes
        Annotations, a mask or a regions model, and which of its classes to analyze.
    workers
        The cores to use; all by default.
    """
    model = model if isinstance(model, ComponentModel) else load_model(model, "components")
    run = Run(workers)
    return Components(_painter(open_slide(source, mpp=mpp), model, run, within, classes), run)


class SegmentJob(AreaJob):
    command = "segment"

    def paint(self, slide: Slide, task: Task) -> Outcome:
        painter = _painter(slide, self.model, task.run, task.within, self.classes, self.tma)
        return paint_classes(painter, task.run, task.folder / FILE)


def _painter(
    slide: Slide,
    model: ComponentModel,
    run: Run,
    within: Any,
    classes: Sequence[str],
    tma: TissueArray | None = None,
) -> Painter:
    survey = survey_slide(
        slide, run, within=within, classes=classes, tma=tma, any_stain=not model.he_only
    )
    if survey.selection and survey.selection.of_cells:
        raise UsageError(
            "a cell-types model chooses nuclei, not pixels; use it with nuclei or score"
        )
    if model.he_only and survey.staining == "H-DAB":
        raise HemalumError(
            "no eosin was found, so this looks like IHC, and the color model is for H&E; "
            "use score or nuclei, or train a components model for this stain"
        )
    tissue = survey.tissue
    fit = fit_components(model, survey.patches, tissue.glass)
    # The tissue mask is a little generous, and the glass in its rim is no lumen.
    rim = tissue.outer_glass()
    lumen = model.classes.index("lumen") + 1 if "lumen" in model.classes else None

    def classify(box: Box) -> Array:
        labels = fit.paint(tissue.without_padding(slide.read(box), box))
        if lumen and rim[tissue.cells(box).slices].any():
            np.copyto(labels, 0, where=tissue.enlarge(rim, box) & (labels == lumen))
        return labels

    named = enumerate(zip(model.classes, cycle(COLORS)), 1)
    return Painter(survey, classify, [PixelClass(value, *pair) for value, pair in named], 0)

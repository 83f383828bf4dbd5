"""Models on the visible field, through the steps that the commands take on each tile."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import shapely

from hemalum.annotator.editing.commands import Command
from hemalum.annotator.editing.open_image import OpenImage
from hemalum.annotator.editing.viewport import Raster, Viewport
from hemalum.color.assignment import PlaneClassifier, color_classify
from hemalum.color.clusters import CLASSES
from hemalum.color.segmentation import ComponentModel
from hemalum.core.arrays import Array, Box
from hemalum.core.cells import CellTable
from hemalum.core.geometry import footprint
from hemalum.core.kinds import ResultKind
from hemalum.core.marker import MARKERS
from hemalum.io.nucleus_files import plain_classes
from hemalum.metrics.points import MATCH_RADIUS
from hemalum.models.cell_types.model import FEATURES, CellTypeModel
from hemalum.models.regions.model import RegionModel
from hemalum.pipeline.job import Run
from hemalum.pipeline.region_map import ALIGN, classify_box
from hemalum.pipeline.segment import component_painter

if TYPE_CHECKING:
    import pandas as pd

MAX_REGION_PIXELS = 2000**2  # working pixels of a field that is classified while one waits
NUCLEUS = "Nucleus"  # the class of nuclei that have none


class Detections(NamedTuple):
    """The nuclei of a box of the image shrunk by `downsample`, each with its place in `names`."""

    nuclei: CellTable
    class_index: Array
    names: list[str]
    box: Box
    downsample: float


def predict(image: OpenImage, model: Any, viewport: Viewport) -> Raster | Detections:
    """A model of any kind on the visible field, or on the middle of one that is too large."""
    if isinstance(model, RegionModel):
        downsample = model.downsample(image.view.mpp)
        box = viewport.box(image.slide, downsample, most=MAX_REGION_PIXELS, align=ALIGN)
        labels, step = classify_box(image.view, model, box), model.step
        coarse = Box(box.x // step, box.y // step, *labels.shape[::-1])
        names = dict(zip(model.numbers, model.classes, strict=True))
        return Raster(labels, coarse, downsample * step, names)
    if isinstance(model, ComponentModel):
        context = image.view if model.he_only else image.view.any_stain
        rgb, box, downsample = image.screen(viewport, sharp=True)
        labels = component_painter(context, model)(rgb, box, downsample)
        labels *= context.tissue.mask_in(box, downsample)
        return Raster(labels, box, downsample, dict(enumerate(model.classes, 1)))
    if isinstance(model, PlaneClassifier):
        rgb, box, downsample = image.screen(viewport)
        return Raster(color_classify(rgb, model), box, downsample, dict(enumerate(CLASSES, 1)))
    of_cells = isinstance(model, CellTypeModel)
    detector = image.detector(None if of_cells else model)
    box = detector.field(viewport)
    nuclei, inside = detector.nuclei_in(box)
    index = nuclei.class_index
    if of_cells and len(nuclei):
        shares, staining = model.probabilities(nuclei[FEATURES]), detector.context.staining
        index = (shares * model.prior(shares, nuclei, detector.mpp, staining)).argmax(axis=1)
    classes = list(model.classes or [NUCLEUS])
    return Detections(
        nuclei.select(inside), index[inside], classes, box, detector.context.downsample
    )


def starting_points(
    image: OpenImage, viewport: Viewport, counting: Command, run: Run
) -> dict[str, Any]:
    """What a command finds in a small image, or in the visible field, as the fields of a `Seed`."""
    detector, slide = image.detector(), image.slide
    frame = footprint(slide.bounds())
    if not image.is_field:
        field = footprint(detector.field(viewport), detector.context.downsample)
        frame = shapely.set_precision(field & frame, 1)
        counting = counting.given(within=frame)
        if counting.kind is ResultKind.SCORE:  # or in a field with no tumor all cells would count
            counting = counting.given(cells=MARKERS[counting.options["marker"]].cells)
    nuclei = counting.run(slide, run).nuclei
    # A call alone stands for a tumor cell, so any other cell that was counted keeps its type too.
    names = [
        name if kind in (name, "Tumor") else f"{kind}: {name}"
        for kind, name in zip(_spelled(nuclei["type"]), class_names(nuclei), strict=True)
    ]
    return {
        "points": list(zip(nuclei.x.tolist(), nuclei.y.tolist(), names, strict=True)),
        "frame": frame.bounds,
        "radius": MATCH_RADIUS / detector.mpp,
    }


def class_names(nuclei: "pd.DataFrame") -> list[str]:
    """A class for each row of a result's table: its call if it was counted, or else its type."""
    names = nuclei["type"]
    if "class" in nuclei:
        names = nuclei["class"].where(nuclei["counted"], names)
    return _spelled(names)


def _spelled(names: "pd.Series") -> list[str]:
    distinct, index = np.unique(names.to_numpy(str), return_inverse=True)
    spelled = [name for name, _ in plain_classes(distinct.tolist())]
    return [spelled[number] for number in index]

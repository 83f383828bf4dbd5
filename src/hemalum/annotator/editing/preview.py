"""Models and scores on the visible field, through the jobs that the commands run."""

import math
from typing import Any, NamedTuple

import numpy as np
import shapely

from hemalum.annotator.editing.open_image import MAX_NUCLEUS_PIXELS, OpenImage
from hemalum.annotator.editing.viewport import Raster, Viewport
from hemalum.color.assignment import PlaneClassifier, color_classify
from hemalum.color.clusters import CLASSES
from hemalum.color.segmentation import ComponentModel, fit_components
from hemalum.core.arrays import Array, Box
from hemalum.core.cells import CellTable
from hemalum.core.marker import marker_named
from hemalum.metrics.points import MATCH_RADIUS
from hemalum.models.cell_types.model import FEATURES, CellTypeModel
from hemalum.models.regions.model import RegionModel
from hemalum.pipeline.job import Run
from hemalum.pipeline.nuclei import NucleiResult, count_nuclei
from hemalum.pipeline.region_map import ALIGN, classify_box
from hemalum.pipeline.score import positive_call, score_cells
from hemalum.scoring.call import grades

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
        (rgb, box, downsample), tissue = image.screen(viewport), image.view.tissue
        labels = fit_components(model, image.view.patches, tissue.glass).paint(rgb)
        labels *= tissue.mask_in(box, downsample)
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
        index = model.probabilities(nuclei[FEATURES]).argmax(axis=1)
    classes = list(model.classes or [NUCLEUS])
    return Detections(
        nuclei.select(inside), index[inside], classes, box, detector.context.downsample
    )


def starting_points(image: OpenImage, viewport: Viewport) -> dict[str, Any]:
    """The detections of a small image, or of the visible field, as the fields of a `Seed`."""
    detector = image.detector()
    box, downsample = image.slide.bounds(detector.context.downsample), detector.context.downsample
    if box.width * box.height > MAX_NUCLEUS_PIXELS:
        box = detector.field(viewport)
    nuclei, inside = detector.nuclei_in(box)
    nuclei = nuclei.select(inside)
    names = np.full(len(nuclei), NUCLEUS, object)
    if detector.context.staining != "H&E" and len(nuclei):
        positive = grades(nuclei, positive_call(detector)) > 0
        names = np.where(positive, "Positive", "Negative")
    left, top, right, bottom = (side * downsample for side in (box.x, box.y, box.right, box.bottom))
    return {
        "points": list(zip(nuclei.x.tolist(), nuclei.y.tolist(), names.tolist(), strict=True)),
        "frame": [round(left), round(top), math.ceil(right), math.ceil(bottom)],
        "radius": MATCH_RADIUS / detector.mpp,
    }


def score_region(image: OpenImage, within: shapely.Geometry, marker: str, run: Run) -> NucleiResult:
    """What `hemalum score --within` gives for an area; on H&E, what `hemalum nuclei` gives."""
    detector = image.detector().within(within, run)
    if detector.context.staining == "H&E":
        return count_nuclei(detector)
    return score_cells(detector, marker_named(marker))

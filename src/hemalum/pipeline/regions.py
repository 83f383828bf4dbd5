"""`regions`: tumor, or any regions that a model was trained on."""

import os
from collections.abc import Sequence
from functools import cached_property
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from hemalum.core.arrays import Array, Box
from hemalum.core.errors import UsageError
from hemalum.core.geometry import footprint, trace
from hemalum.core.planes import UNLABELED
from hemalum.io.annotations.read import class_key
from hemalum.io.masks import class_name
from hemalum.io.models import load_model
from hemalum.io.qupath import PathClass, annotation_features, geojson_writer
from hemalum.io.tables import write_table
from hemalum.learn.class_truth import OTHER
from hemalum.learn.samples import stage
from hemalum.models.regions.model import RegionModel
from hemalum.pipeline.areas import AreaJob, Painter, PixelClass, paint_classes
from hemalum.pipeline.context import Source, survey_slide
from hemalum.pipeline.job import Outcome, Row, Run, Task
from hemalum.pipeline.labels import LazyLabels, label_image
from hemalum.pipeline.pictures import Ink, png
from hemalum.pipeline.pieces import TissueArray
from hemalum.pipeline.region_map import View, map_regions, region_checks
from hemalum.pipeline.tiles import grid
from hemalum.slides.reader import Slide, open_slide

# Okabe and Ito's colors, which color-blind readers can tell apart.
COLORS = ((230, 159, 0), (0, 114, 178), (0, 158, 115), (240, 228, 66), (204, 121, 167), (0, 0, 0))
NAMED_COLORS = {"tumor": COLORS[0], "stroma": COLORS[2]}  # as they are drawn in `annotate`
BACKGROUND_COLOR = (190, 215, 235)


class Regions:
    """The regions of one input."""

    def __init__(
        self,
        slide: Slide,
        model: RegionModel,
        run: Run,
        within: Any = None,
        classes: Sequence[str] = (),
        tma: TissueArray | None = None,
    ) -> None:
        survey = survey_slide(
            slide, run, within=within, classes=classes, tma=tma, any_stain=model.any_stain
        )
        if survey.selection and survey.selection.of_cells:
            raise UsageError("a cell-types model chooses nuclei; use it with nuclei or score")
        view = View(slide, tissue=survey.tissue)
        self._plane = map_regions(view, model, stage(run, 0, 0.7), survey.wants)
        self._run = stage(run, 0.7, 1)
        #: The name of each label. 255 is not analyzed.
        self.classes = dict(zip(model.numbers, model.classes, strict=True))
        #: The pixel size in µm, if known.
        self.mpp = survey.mpp
        #: Reasons to doubt the result, in plain words.
        self.checks = survey.checks() + region_checks(model, view)
        colors = class_colors(self.classes, background=0)
        named = [PixelClass(n, name, colors[n]) for n, name in self.classes.items()]
        self._painter = Painter(survey, self._plane.read, named, UNLABELED)

    @cached_property
    def labels(self) -> Array | LazyLabels:
        """Each pixel's class, as uint8 of the input's full size; lazy for a slide."""
        return label_image(self._painter.survey.slide, self._painter, np.uint8)

    @cached_property
    def outlines(self) -> dict[str, list[shapely.Geometry]]:
        """Each class's connected regions, as Shapely areas in full-resolution pixels."""
        return {name: self._trace(number) for number, name in self.classes.items()}

    @property
    def figures(self) -> Row:
        """Each class's area, in pixels and mm², and share (0 to 1), as in `summary.csv`."""
        return self._outcome.figures

    @property
    def shares(self) -> dict[str, float | None]:
        """Each class's share of the analyzed pixels, from 0 to 1; None with no tissue."""
        return {name: self.figures[f"{name}_share"] for name in self.classes.values()}

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write `regions.ome.tif`, its `classes.csv` and `regions.geojson` into `folder`."""
        folder = Path(folder)
        self._outcome = paint_classes(self._painter, self._run, folder / "regions.ome.tif")
        write_table(folder / "classes.csv", [{"id": n, "name": c} for n, c in self.classes.items()])
        with geojson_writer(folder / "regions.geojson") as write:
            for number, name, color in self._painter.classes:
                if number == 0 and name in (OTHER, class_name(0, {})):
                    continue  # all the rest is no region, and QuPath is slow to draw it
                write(
                    annotation_features(
                        (area, PathClass(name, color), "", {"area_um2": self._microns(area)})
                        for area in self._trace(number)
                    )
                )

    @cached_property
    def _outcome(self) -> Outcome:
        return paint_classes(self._painter, self._run)

    def _microns(self, area: shapely.Geometry) -> float | None:
        return self.mpp and round(area.area * self.mpp**2, 1)

    def _trace(self, number: int) -> list[shapely.Geometry]:
        plane, survey = self._plane, self._painter.survey
        mask = np.zeros((plane.height, plane.width), bool)
        for box in grid(Box(0, 0, plane.width, plane.height), plane.chunk_width):
            if survey.wants(box, plane.downsample):
                mask[box.slices] = plane.read(box, plane.downsample) == number
                if survey.selection:
                    mask[box.slices] &= survey.selection.mask_in(box, plane.downsample)
        frame = footprint(survey.slide.bounds())
        areas = (a if frame.covers(a) else a & frame for a in trace(mask, plane.downsample))
        return [part for area in areas for part in shapely.get_parts(area) if part.area]

    def _repr_png_(self) -> bytes:
        return png(self._outcome.pictures)


def find_regions(
    source: Source,
    model: str | os.PathLike[str] | RegionModel,
    *,
    mpp: float | None = None,
    within: Any = None,
    classes: Sequence[str] = (),
    workers: int | None = None,
) -> Regions:
    """Divide the tissue into the regions that a model was trained on.

    Parameters
    ----------
    source
        An image or slide file, or an RGB array.
    model
        A `regions` model from `train`, or its file.
    mpp
        The pixel size in µm. Without it, the file's is used, or else the training images'.
    within, classes
        Annotations, a mask or another regions model, and which of its classes to analyze.
    workers
        The cores to use; all by default.
    """
    model = model if isinstance(model, RegionModel) else load_model(model, "regions")
    return Regions(open_slide(source, mpp=mpp), model, Run(workers), within, classes)


def class_colors(names: dict[int, str], *, background: int | None) -> dict[int, Ink]:
    """A color for each numbered class; by its name where that has one."""
    colors = {n: color for n, name in names.items() if (color := NAMED_COLORS.get(class_key(name)))}
    free = cycle([color for color in COLORS if color not in colors.values()])
    return {
        n: colors.get(n) or (BACKGROUND_COLOR if n == background else next(free)) for n in names
    }


class RegionsJob(AreaJob):
    command = "regions"

    def paint(self, slide: Slide, task: Task) -> Outcome:
        regions = Regions(slide, self.model, task.run, task.within, self.classes, self.tma)
        regions.save(task.folder)
        outcome = regions._outcome
        outcome.checks = regions.checks
        return outcome

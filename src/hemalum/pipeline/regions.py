"""`regions`: tumor, or any regions that a model was trained on."""

import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from hemalum.core.arrays import Box
from hemalum.core.geometry import footprint, trace
from hemalum.core.palette import class_colors
from hemalum.core.planes import UNLABELED
from hemalum.io.masks import class_name
from hemalum.io.models import load_model
from hemalum.io.qupath import PathClass, annotation_features, geojson_writer
from hemalum.io.tables import write_table
from hemalum.models.regions.model import RegionModel
from hemalum.pipeline.areas import AreaJob, AreaResult, ClassMap, PixelClass
from hemalum.pipeline.context import Source
from hemalum.pipeline.job import Progress, Run
from hemalum.pipeline.region_map import map_regions, region_checks
from hemalum.pipeline.tiles import grid
from hemalum.pipeline.within import EVERYTHING, Scope
from hemalum.slides.reader import Slide

DEFAULT_MODEL = "tumor"
OTHER = "Other"  # the name of class 0, unless the training masks give it one


class Regions(AreaResult):
    """The regions of one input."""

    _FILE = "regions.ome.tif"

    def __init__(self, slide: Slide, model: RegionModel, run: Run, scope: Scope) -> None:
        context = scope.survey(slide, run, any_stain=model.any_stain)
        self._plane = map_regions(context, model, run.stage(0, 0.7), context.wants)
        #: The name of each label. 255 is not analyzed.
        self.classes = dict(zip(model.numbers, model.classes, strict=True))
        rest = model.numbers.index(0) if 0 in model.numbers else None
        colors = class_colors(model.classes, background=rest)
        named = list(map(PixelClass, model.numbers, model.classes, colors))
        class_map = ClassMap(context, self._plane.read, named, UNLABELED)
        super().__init__(class_map, run.stage(0.7, 1), region_checks(model, context))

    @cached_property
    def outlines(self) -> dict[str, list[shapely.Geometry]]:
        """Each class's connected regions, as Shapely areas in full-resolution pixels."""
        return {name: self._trace(number) for number, name in self.classes.items()}

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write `regions.ome.tif`, its `classes.csv` and `regions.geojson` into `folder`."""
        folder = Path(folder)
        super().save(folder)
        write_table(folder / "classes.csv", [{"id": n, "name": c} for n, c in self.classes.items()])
        with geojson_writer(folder / "regions.geojson") as write:
            for number, name, color in self._map.classes:
                if number == 0 and name in (OTHER, class_name(0, {})):
                    continue  # all the rest is no region, and QuPath is slow to draw it
                write(
                    annotation_features(
                        (area, PathClass(name, color), "", {"area_um2": self._microns(area)})
                        for area in self._trace(number)
                    )
                )

    def _microns(self, area: shapely.Geometry) -> float | None:
        return self.mpp and round(area.area * self.mpp**2, 1)

    def _trace(self, number: int) -> list[shapely.Geometry]:
        plane, context = self._plane, self._map.context
        mask = np.zeros((plane.height, plane.width), bool)
        for box in grid(Box(0, 0, plane.width, plane.height), plane.chunk_width):
            if context.wants(box, plane.downsample):
                mask[box.slices] = plane.read(box, plane.downsample) == number
                if context.selection:
                    mask[box.slices] &= context.selection.mask_in(box, plane.downsample)
        frame = footprint(context.slide.bounds())
        areas = (a if frame.covers(a) else a & frame for a in trace(mask, plane.downsample))
        return [part for area in areas for part in shapely.get_parts(area) if part.area]


def find_regions(
    source: Source,
    model: str | os.PathLike[str] | RegionModel = DEFAULT_MODEL,
    *,
    mpp: float | None = None,
    within: Any = None,
    classes: Sequence[str] = (),
    workers: int | None = None,
    progress: Progress | None = None,
) -> Regions:
    """Outline the tumor, or the regions that a model was trained on.

    Parameters
    ----------
    source
        An image or slide file, an open slide, or an RGB array.
    model
        A `regions` model from `train`, or its file. The shipped one gives 1 for `Tumor`.
    mpp
        The pixel size in µm. Without it, the file's is used, or else the training images'.
    within, classes
        Annotations, a mask or another regions model, and which of its classes to analyze.
    workers
        The cores to use; all by default.
    progress
        Called after each tile with the share that is done, and its area in mm².
    """
    model = model if isinstance(model, RegionModel) else load_model(model, "regions")
    scope = EVERYTHING.given(within, classes)
    return Regions(scope.open(source, mpp), model, Run(workers, progress), scope)


class RegionsJob(AreaJob):
    command, result = "regions", Regions

"""The true type of each nucleus that is found, from points, outlines or a mask of classes."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import shapely

from hemalum.core.arrays import Array
from hemalum.core.cells import CellTable
from hemalum.core.geometry import footprint
from hemalum.core.planes import UNLABELED
from hemalum.io.annotations import Annotation
from hemalum.io.annotations.read import class_key
from hemalum.io.datasets import Sample
from hemalum.io.masks import class_name
from hemalum.learn.class_truth import OTHER, ClassMask, mask_names
from hemalum.learn.finder import centers
from hemalum.learn.nucleus_truth import NucleusTruth, names_nuclei
from hemalum.metrics.points import MATCH_RADIUS, match_points
from hemalum.slides.reader import Slide

TUMOR = "Tumor"  # what a mark means that names no type


class Types(NamedTuple):
    """For each nucleus: its type or an empty name, and whether it would have been marked."""

    names: Array
    seen: Array


class CellTruth(NucleusTruth):
    """One image's types. Its mask counts only if it has no points and no annotations."""

    def __init__(self, sample: Sample, slide: Slide, classes: dict[int, str]) -> None:
        super().__init__(replace(sample, mask=None), slide)
        alone = sample.mask if sample.labels == [sample.mask] else None
        self.mask = ClassMask(alone, slide, classes) if alone else None
        self._names = {0: OTHER} | mask_names(classes)
        #: The name of a mask's class 0.
        self.rest = self._names[0] if self.mask else ""
        single = self.points + self.outlines
        if any(_named_type(shape.class_name) for shape in self.points):
            self.regions = []  # such points say all; strokes beside them teach a regions model
        if single or any(shape.class_name for shape in self.regions):
            # Beside other marks, an outline with no class is only a frame.
            self.regions = [shape for shape in self.regions if shape.class_name]
        self._region_types = [_named_type(shape.class_name) or TUMOR for shape in self.regions]
        self._any_named = any(_named_type(shape.class_name) for shape in single)

    def places(self) -> list[list[shapely.Geometry]]:
        """Where each class is."""
        if self.mask:
            chunks = (boxes for n, boxes in self.mask.places.items() if n != UNLABELED)
            return [[footprint(box) for box in boxes] for boxes in chunks]
        by_class: dict[str, list[shapely.Geometry]] = {}
        for shape in self.points + self.outlines + self.regions:
            by_class.setdefault(shape.class_name, []).append(shape.geometry)
        return list(by_class.values())

    def types(self, nuclei: CellTable, mpp: float) -> Types:
        """A nucleus takes the type of its point, or else of the smallest outline it lies in."""
        xy = centers(nuclei)
        if self.mask:
            numbers = self.mask.plane.at(*xy.T)
            seen = numbers != UNLABELED
            names = np.array([class_name(n, self._names) for n in numbers.tolist()], object)
            return Types(np.where(seen, names, ""), seen)
        middles = shapely.get_coordinates([shape.geometry.centroid for shape in self.outlines])
        own = self.mark_types(middles, [shape.class_name for shape in self.outlines])
        names = _innermost(self.regions + self.outlines, [*self._region_types, *own], xy)
        true, found = match_points(self.marks.xy, xy, MATCH_RADIUS / mpp)
        names[found] = self.mark_types(*self.marks)[true]
        return Types(names, self.covers(xy))

    def mark_types(self, xy: Array, classes: Array | list[str]) -> Array:
        """The type of marks on single nuclei. One that names none takes that of its region."""
        # With none around it either, it is tumor, unless other labels say which nuclei are.
        outlined = class_key(TUMOR) in map(class_key, self._region_types)
        types = []
        for name, region in zip(
            classes, _innermost(self.regions, self._region_types, xy), strict=True
        ):
            unknown = outlined or (self._any_named and not name)
            types.append(_named_type(name) or region or ("" if unknown else TUMOR))
        return np.array(types, object)


def _named_type(name: str) -> str:
    """`Stroma: Positive` is Stroma, but `Positive` or `Nucleus` alone names no type."""
    base = name.partition(":")[0].strip()
    return "" if names_nuclei(base) else base


def _innermost(areas: list[Annotation], types: list[str], xy: Array) -> Array:
    """For each point, the type of the smallest area that it lies in, or an empty name."""
    shapes = np.array([area.geometry for area in areas], object)
    area, row = shapely.STRtree(shapely.points(xy)).query(shapes, "intersects")
    order = np.argsort(-shapely.area(shapes)[area], kind="stable")
    names = np.full(len(xy), "", object)
    names[row[order]] = np.array(types, object)[area[order]]
    return names

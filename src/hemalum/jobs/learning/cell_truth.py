"""The true type of each nucleus that is found, from points or outlines."""

from typing import NamedTuple

import numpy as np
import shapely

from hemalum.arrays import Array
from hemalum.formats.annotations import Annotation
from hemalum.jobs.learning.nucleus_truth import Marks, NucleusTruth, centers, stain_of
from hemalum.metrics.points import MATCH_RADIUS, match_points
from hemalum.nuclei.table import Nuclei

TUMOR = "Tumor"  # what a mark means that names no type


class Types(NamedTuple):
    """For each nucleus: its type or an empty name, and whether it would have been marked."""

    names: Array
    seen: Array


def type_of(class_name: str) -> str:
    """A class without its stain: `Stroma: Positive` is Stroma, and `Positive` alone is Tumor."""
    base = class_name.partition(":")[0].strip()
    return base if base and stain_of(base) is None else TUMOR


def mark_types(marks: Marks) -> Array:
    return np.array([type_of(name) for name in marks.classes], object)


def true_types(truth: NucleusTruth, nuclei: Nuclei, mpp: float) -> Types:
    """A nucleus takes the type of its point, or else of the smallest outline it lies in."""
    xy, names = centers(nuclei), np.full(len(nuclei), "", object)
    areas = sorted(_classed(truth.regions) + truth.outlines, key=lambda shape: shape.geometry.area)
    if areas and len(nuclei):
        area, row = shapely.STRtree(shapely.points(xy)).query(
            [a.geometry for a in areas], "intersects"
        )
        order = np.argsort(-area, kind="stable")
        names[row[order]] = np.array([type_of(a.class_name) for a in areas], object)[area[order]]
    true, found = match_points(truth.marks.xy, xy, MATCH_RADIUS / mpp)
    names[found] = mark_types(truth.marks)[true]
    return Types(names, truth.covers(xy))


def _classed(shapes: list[Annotation]) -> list[Annotation]:
    """An outline with no class, beside those with one, is only a frame."""
    return [shape for shape in shapes if shape.class_name] or shapes

"""A dataset's classes of pixels, from masks, outlines or scribbles."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
import shapely

from hemalum.core.arrays import Array, Box
from hemalum.core.errors import HemalumError
from hemalum.core.geometry import boxes_meeting, footprint, paint
from hemalum.core.planes import UNLABELED
from hemalum.io.annotations import Annotation, annotations_on, read_annotations
from hemalum.io.annotations.read import class_key
from hemalum.io.annotations.shapes import UNCLASSIFIED
from hemalum.io.datasets import Dataset, Sample
from hemalum.io.masks import open_mask
from hemalum.pipeline.context import SlideContext
from hemalum.pipeline.regions import OTHER
from hemalum.pipeline.tiles import grid
from hemalum.slides.reader import Slide

NUMBERING = (
    f"in a mask, {UNLABELED} is unlabeled; if white is a class, name it in a classes.csv with the "
    f"two lines id,name and {UNLABELED},Tumor"
)


class ClassMask:
    """A mask whose numbers are classes. `classes` are those of the dataset's table."""

    def __init__(self, path: Path, slide: Slide, classes: dict[int, str]) -> None:
        self.plane = plane = open_mask(path, (slide.width, slide.height))
        if white := _white(classes):
            self.plane = replace(
                plane, chunk=lambda *at: np.where(plane.chunk(*at) == white, 1, plane.chunk(*at))
            )
        self.places = self.plane.census()
        if max(self.places) > UNLABELED:
            raise HemalumError(
                f"{path}: holds the number {max(self.places)}, but classes are 0 to "
                f"{UNLABELED - 1}, and {UNLABELED} is unlabeled; is it a mask of objects?"
            )


def mask_names(classes: dict[int, str]) -> dict[int, str]:
    """The names of the numbers in a `ClassMask`."""
    white = _white(classes)
    return {1 if n and white else n: name for n, name in classes.items() if white or n != UNLABELED}


def _white(classes: dict[int, str]) -> int | None:
    """The number of white, if a table names nothing else but black. It becomes the class 1."""
    others = [number for number in classes if number]
    if len(others) != 1 or class_key(classes[others[0]]).startswith(("unlabel", "ignore", "void")):
        return None
    return others[0] if others[0] >= UNLABELED else None


@dataclass(frozen=True)
class Legend:
    """The numbers of a dataset's named classes."""

    names: dict[int, str]
    table: dict[int, str]  # as in classes.csv
    outside: int | None  # the class of all that is not outlined, where only one class is drawn
    classed: bool  # whether any shape has a class; those without are then passed over
    points: bool  # whether points count, which they do only if nothing else is drawn

    def number(self, shape: Annotation) -> int | None:
        """A shape's class; 255 for one that hides what it covers, and None to pass it over."""
        if shape.ignored:
            return self.outside if shape.is_frame else UNLABELED
        if (self.classed and not shape.class_name) or not (shape.dimensions or self.points):
            return None
        key = class_key(shape.class_name or UNCLASSIFIED)
        return next(number for number, name in self.names.items() if class_key(name) == key)


def read_legend(dataset: Dataset) -> Legend:
    """Number the classes that are drawn: as in `classes.csv`, or else from 1 by name."""
    files = [_shape_file(sample, dataset) for sample in dataset.samples if not sample.mask]
    drawn = {
        (shape.class_name, shape.dimensions)
        for path in files
        if path
        for shape in _drawn(read_annotations(path))
        if not shape.ignored
    }
    points = not any(dimensions for _, dimensions in drawn)
    drawn = {(name, dimensions) for name, dimensions in drawn if dimensions or points}
    classed = any(name for name, _ in drawn)
    drawn = {(name or UNCLASSIFIED, size) for name, size in drawn if name or not classed}
    spellings = {class_key(name): name for name, _ in sorted(drawn, reverse=True)}
    names = mask_names(dataset.classes)
    new = sorted(spellings.keys() - set(map(class_key, names.values())))
    if new and any(sample.mask for sample in dataset.samples):
        raise HemalumError(
            f"{dataset.folder} has both masks and annotations, so classes.csv must give the mask "
            f"number of {spellings[new[0]]!r}"
        )
    names |= {number: spellings[key] for number, key in enumerate(new, max(names, default=0) + 1)}
    if max(names, default=0) >= UNLABELED:
        raise HemalumError(f"{dataset.folder}: class numbers go from 0 to {UNLABELED - 1}")
    alone = len(spellings) == 1 and len(names.keys() - {0}) == 1
    outlined = alone and all(dimensions == 2 for _, dimensions in drawn)
    outside = 0 if outlined and class_key(names.get(0, "")) not in spellings else None
    if outside is not None:
        names.setdefault(0, "Background" if class_key(OTHER) in spellings else OTHER)
    return Legend(dict(sorted(names.items())), dataset.classes, outside, classed, points)


def with_class_truth(dataset: Dataset) -> Dataset:
    """The samples that have a mask or shapes."""
    kept = [sample for sample in dataset.samples if sample.mask or _shape_file(sample, dataset)]
    if not kept:
        raise HemalumError(f"{dataset.folder}: no image has a file in masks or annotations")
    return dataset.keep(kept, "with no labels")


class ClassTruth:
    """One image's class numbers, with 255 where there is none. A mask goes before annotations."""

    def __init__(self, sample: Sample, context: SlideContext, legend: Legend) -> None:
        self.context, slide = context, context.slide
        self.mask = ClassMask(sample.mask, slide, legend.table) if sample.mask else None
        self._places = self.mask.places if self.mask else {}
        path = None if sample.mask else sample.annotations or sample.points
        drawn = _drawn(annotations_on(slide, path)) if path else []
        # Small shapes lie on top, so that a gland drawn inside the stroma's outline is a gland.
        drawn.sort(key=lambda s: (not s.is_frame, s.ignored, -s.geometry.area))
        numbered = [(s.geometry, n) for s in drawn if (n := legend.number(s)) is not None]
        self._tree = shapely.STRtree([geometry for geometry, _ in numbered])
        self._numbers = np.array([number for _, number in numbered], int)
        self._rest = legend.outside if path else None
        # Where fields are framed, nothing is known of the slide around them.
        self._outside = None if any(shape.is_frame for shape in drawn) else self._rest
        outside = () if self._outside is None else (self._outside,)
        #: The classes in the files, though a shape may be hidden or too small to hold a pixel.
        self.numbers = sorted({*self._places, *self._numbers.tolist(), *outside} - {UNLABELED})

    def read(self, box: Box, downsample: float = 1.0) -> Array:
        """The class at the center of each pixel of a box of the image shrunk by `downsample`."""
        if self.mask:
            return self.mask.plane.read(box, downsample).astype(np.uint8)
        fill = UNLABELED if self._outside is None else self._outside
        labels = np.full((box.height, box.width), fill, np.uint8)
        near = np.sort(self._tree.query(footprint(box.grown(1), downsample)))
        paint(self._tree.geometries[near], self._numbers[near].tolist(), labels, box, downsample)
        return labels

    def read_scribbles(self, box: Box, downsample: float) -> Array:
        """As `read`, but a stroke thinner than these pixels is not lost between their centers."""
        finer = min(4, math.ceil(downsample))
        if finer == 1 or not self.mask:
            return self.read(box, downsample)
        fine = self.read(Box(*(side * finer for side in box)), downsample / finer)
        lowest = cv2.erode(fine, np.ones((finer, finer), np.uint8), anchor=(0, 0))[::finer, ::finer]
        center = fine[finer // 2 :: finer, finer // 2 :: finer]
        return np.where(center == UNLABELED, lowest, center)

    def share_on_ink(self) -> float:
        """How much of what was labeled lies on colors that the survey took for ink."""
        tissue = self.context.tissue
        if not tissue.ink.any():
            return 0
        labels = self.read(Box(0, 0, *tissue.ink.shape[::-1]), tissue.downsample)
        drawn = (labels != UNLABELED) & (labels != self._rest) & (tissue.ink | tissue.mask)
        return float(tissue.ink[drawn].mean()) if drawn.any() else 0

    def tiles(self, size: int, downsample: float = 1.0) -> dict[int, list[Box]]:
        """For each class, the squares of a grid that may hold some of it, in raster order."""
        boxes = grid(self.context.slide.bounds(downsample), size)
        found = {}
        for number in self.numbers:
            shapes = [footprint(chunk).buffer(-0.1) for chunk in self._places.get(number, ())]
            shapes += list(self._tree.geometries[self._numbers == number])
            found[number] = boxes_meeting(boxes, shapes, downsample)
        # What is not tumor on a slide is mostly glass, which no model is asked about.
        for number in self.numbers if self.context.slide.is_slide else ():
            listed = boxes if number == self._outside else found[number]
            on_tissue = [box for box in listed if self.context.tissue.touches(box, downsample)]
            found[number] = on_tissue or found[number]
        if self._outside is not None and not (self.context.slide.is_slide and found[self._outside]):
            found[self._outside] = boxes
        return found


def _shape_file(sample: Sample, dataset: Dataset) -> Path | None:
    # Beside masks or outlines, the points of a dataset mark its nuclei, which is another job.
    if sample.annotations or not sample.points:
        return sample.annotations
    return None if dataset.has_areas else sample.points


def _drawn(shapes: list[Annotation]) -> list[Annotation]:
    return [shape for shape in shapes if not shape.detection] or shapes

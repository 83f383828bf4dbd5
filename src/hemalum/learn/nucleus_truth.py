"""A dataset's nuclei, from masks of objects, outlines or points."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np
import shapely

from hemalum.core.arrays import Array, Box, Mask
from hemalum.core.geometry import boxes_meeting, footprint, paint
from hemalum.core.planes import LabelPlane
from hemalum.io.annotations import Annotation, annotations_on
from hemalum.io.annotations.read import class_key
from hemalum.io.datasets import Sample
from hemalum.io.masks import open_mask
from hemalum.pipeline.tiles import grid
from hemalum.slides.reader import Slide
from hemalum.tissue.outline import NOMINAL_MPP

BACKGROUND = "background"  # the class of strokes on what is no nucleus
POSITIVE = ("positive", "pos", "+", "1+", "2+", "3+")
NEGATIVE = ("negative", "neg", "-")
MAX_FIELD_PIXELS = 25_000_000  # nobody marks every nucleus of a larger image
MAX_NUCLEUS = 1000  # µm²; a larger outline is a region
NEAR_MARKS = 50  # µm
TILE = 2048


class Marks(NamedTuple):
    """One point for each marked nucleus, and its class, which may be empty."""

    xy: Array
    classes: Array

    def select(self, rows: Array) -> "Marks":
        return Marks(self.xy[rows], self.classes[rows])

    @property
    def positive(self) -> Mask:
        return np.array([stain_of(name) is True for name in self.classes], bool)

    @property
    def called(self) -> Mask:
        """Which marks say whether they are positive."""
        return np.array([stain_of(name) is not None for name in self.classes], bool)


def stain_of(name: str) -> bool | None:
    """Whether a class, such as `Tumor: Positive`, is positive; None if it does not say."""
    last = class_key(name.rsplit(":", 1)[-1])
    return True if last in POSITIVE else False if last in NEGATIVE else None


class NucleusTruth:
    """What is known of one image's nuclei, in full-resolution pixels."""

    def __init__(self, sample: Sample, slide: Slide) -> None:
        self._slide, self._mpp = slide, slide.mpp or NOMINAL_MPP
        self.notes: list[str] = []
        self.plane = self._open_mask(sample) if sample.mask else None
        shapes = [
            shape
            for path in (sample.points, sample.annotations)
            if path
            for shape in annotations_on(slide, path)
        ]
        self._frames = [s.geometry for s in shapes if s.is_frame]
        self._hidden = [s.geometry for s in shapes if s.ignored and not s.is_frame]
        shapes = [shape for shape in shapes if not shape.ignored]
        self.background = [s for s in shapes if class_key(s.class_name) == BACKGROUND]
        shapes = [shape for shape in shapes if class_key(shape.class_name) != BACKGROUND]
        self.points, self.strokes, areas = (
            [s for s in shapes if s.dimensions == n] for n in range(3)
        )
        small = [self._is_one_nucleus(shape) for shape in areas]
        #: Outlines of single nuclei, and outlines around many.
        self.outlines = [shape for shape, single in zip(areas, small, strict=True) if single]
        self.regions = [shape for shape, single in zip(areas, small, strict=True) if not single]
        self._tree = shapely.STRtree([shape.geometry for shape in self.outlines])

    @property
    def has_objects(self) -> bool:
        return self.plane is not None or bool(self.outlines)

    @property
    def nucleus_strokes(self) -> list[Annotation]:
        """Scribbles on nuclei. Beside strokes of background, outlines are brush strokes too."""
        if not self.background:
            return self.strokes
        wide = [shape for shape in self.regions if names_nuclei(shape.class_name)]
        return self.strokes + self.outlines + wide

    @cached_property
    def stroked(self) -> shapely.Geometry:
        """An area around all scribbles."""
        shapes = [s.geometry for s in self.background + self.nucleus_strokes + self.points]
        return shapely.union_all(shapely.buffer(shapely.envelope(shapes), 2, quad_segs=1))

    @cached_property
    def extent(self) -> shapely.Geometry | None:
        """The part of the image in which every nucleus is taken to be marked; None for all."""
        slide, shapes = self._slide, self.points + self.outlines + self.regions
        known = None
        # As for regions, what lies outside the outlines of a single class is not of that class.
        single = self.points + self.outlines
        partial = bool(single) or len({shape.class_name for shape in self.regions}) > 1
        if self._frames:
            known = shapely.union_all(self._frames)
        elif slide.width * slide.height > MAX_FIELD_PIXELS and partial and not self.plane:
            parts = shapely.get_parts([shape.geometry for shape in shapes])
            reach = NEAR_MARKS / self._mpp
            # A closing: gaps among the marks count, and the unmarked slide around them does not.
            near = shapely.union_all(shapely.buffer(shapely.envelope(parts), reach, quad_segs=2))
            known = near if self.regions else near.buffer(-0.9 * reach)
            self.notes.append("Only the nuclei among the marks count, as no Region* is outlined.")
        if self._hidden:
            whole = footprint(slide.bounds()) if known is None else known
            known = whole.difference(shapely.union_all(self._hidden))
        return known

    def covers(self, xy: Array) -> Mask:
        """Which points lie in the image and in `extent`."""
        x, y = xy.T
        inside = (x >= 0) & (x <= self._slide.width) & (y >= 0) & (y <= self._slide.height)
        return inside if self.extent is None else inside & shapely.intersects_xy(self.extent, xy)

    def tiles(self, size: int = TILE) -> list[Box]:
        """The squares of a grid that meet `extent`."""
        boxes = grid(self._slide.bounds(), size)
        return boxes if self.extent is None else boxes_meeting(boxes, [self.extent])

    def objects(self, box: Box, downsample: float = 1.0) -> Array:
        """A number for each nucleus: the mask's, or its place in `outlines` from 1."""
        if self.plane:
            return self.plane.read(box, downsample)
        labels = np.zeros((box.height, box.width), np.int32)
        near = np.sort(self._tree.query(footprint(box, downsample)))
        paint(self._tree.geometries[near], (near + 1).tolist(), labels, box, downsample)
        return labels

    @cached_property
    def marks(self) -> Marks:
        """The points if there are any, or else the centroids of the objects."""
        if self.points:
            marks = marks_of(self.points)
        elif self.plane:
            xy = self._centroids()
            marks = Marks(xy, np.full(len(xy), "", object))
        else:
            marks = marks_of([s._replace(geometry=s.geometry.centroid) for s in self.outlines])
        return marks.select(self.covers(marks.xy))

    def _is_one_nucleus(self, shape: Annotation) -> bool:
        # Where points mark the nuclei, a small shape of Tumor is a dab of the brush.
        named = not self.points or not shape.class_name or names_nuclei(shape.class_name)
        return shape.detection or (named and shape.geometry.area * self._mpp**2 <= MAX_NUCLEUS)

    def _centroids(self) -> Array:
        rows = np.concatenate([np.zeros((0, 4)), *self._sums()])
        _, index = np.unique(rows[:, 0], return_inverse=True)
        count, x, y = (np.bincount(index, column) for column in rows[:, 1:].T)
        return np.column_stack([x / count, y / count]) + 0.5

    def _sums(self) -> Iterator[Array]:
        for box in self.tiles():
            labels = self.objects(box)
            y, x = np.nonzero(labels)
            numbers, index = np.unique(labels[y, x], return_inverse=True)
            sums = (np.bincount(index, weights) for weights in (None, x + box.x, y + box.y))
            yield np.column_stack([numbers, *sums])

    def _open_mask(self, sample: Sample) -> LabelPlane:
        assert sample.mask
        whole = self._slide.bounds()
        plane = open_mask(sample.mask, (whole.width, whole.height))
        if whole.width * whole.height <= MAX_FIELD_PIXELS and len(plane.census().keys() - {0}) == 1:
            marked = (plane.read(whole) > 0).view(np.uint8)
            count, blobs = cv2.connectedComponents(marked, connectivity=4)
            if count > 5:  # no nucleus is in that many pieces
                self.notes.append("The mask is black and white, so each blob is one nucleus.")
                return LabelPlane.of(blobs)
        return plane


def names_nuclei(name: str) -> bool:
    """Whether a class, such as `Nucleus` or `Positive`, is one of single nuclei."""
    return stain_of(name) is not None or class_key(name).startswith("nucle")


def marks_of(points: list[Annotation]) -> Marks:
    xy, owner = shapely.get_coordinates([shape.geometry for shape in points], return_index=True)
    return Marks(xy, np.array([shape.class_name for shape in points], object)[owner])

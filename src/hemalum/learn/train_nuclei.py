"""Training a dictionary of nuclei from masks, outlines, scribbles or points."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from hemalum.core.arrays import Array, Box
from hemalum.core.errors import HemalumError
from hemalum.core.geometry import boxes_meeting, footprint, paint, rasterize
from hemalum.core.planes import UNLABELED
from hemalum.io.annotations import Annotation
from hemalum.io.annotations.read import class_key
from hemalum.io.datasets import Dataset, Sample
from hemalum.learn.nucleus_truth import NucleusTruth, marks_of, stain_of
from hemalum.learn.samples import TooLittle, spread, tile_side
from hemalum.models.nuclei.dictionary import WORKING_MPP, DictionaryModel, Example, train_dictionary
from hemalum.pipeline.context import SlideContext
from hemalum.pipeline.job import Run
from hemalum.pipeline.pixel_size import MAX_MPP
from hemalum.pipeline.tiles import grid, read_patch

TILE = 768  # working pixels
TILES = 48  # of a whole dataset, though every image gives at least one
CORE = 2.5  # µm around a point that are surely its nucleus
CLEAR = 6.5  # µm from every point is surely background


class LabeledTiles(NamedTuple):
    """One image's tiles. Their classes count from 1 in `names`; an empty name is no class."""

    names: list[str]
    examples: list[Example]


class NucleusTrainer:
    def __init__(self, dataset: Dataset) -> None:
        self._dataset = dataset
        self.notes: list[str] = []

    def collect(self, sample: Sample, context: SlideContext, run: Run) -> LabeledTiles:
        slide = context.slide
        mpp = context.mpp or WORKING_MPP
        if mpp > MAX_MPP:
            raise HemalumError(f"pixels of {mpp:.4g} µm are too coarse for nuclei")
        downsample, truth = WORKING_MPP / mpp, NucleusTruth(sample, slide)
        self.notes += truth.notes
        strokes = truth.nucleus_strokes
        shapes = truth.points + truth.outlines + strokes
        names = sorted({_class_of(shape) for shape in shapes} | {""})
        side = tile_side(TILE, TILES, len(self._dataset.samples))
        boxes = _labeled_tiles(truth, shapes, grid(slide.bounds(downsample), side), downsample)

        def draw(box: Box) -> Example:
            rgb, tissue = read_patch(slide, context.tissue, box, downsample)
            labels = _labels(truth, strokes, names, box, downsample)
            return Example(context.restain(rgb), tissue, context.tissue.glass, *labels)

        count = max(1, TILES // len(self._dataset.samples))
        return LabeledTiles(names, list(run.map(draw, spread(boxes, count))))

    def fit(
        self, labeled: Sequence[LabeledTiles], every: Sequence[LabeledTiles]
    ) -> DictionaryModel:
        spellings = {class_key(name): name for each in every for name in each.names if name}
        keys = sorted(spellings) if len(spellings) > 1 else []
        examples = []
        for names, tiles in labeled:
            table = np.full(256, UNLABELED, np.uint8)
            table[0] = 0
            for number, key in enumerate(map(class_key, names), 1):
                table[number] = 1 if not keys else keys.index(key) + 1 if key else UNLABELED
            examples += [
                tile._replace(
                    scribbles=None if tile.scribbles is None else table[tile.scribbles],
                    instance_classes=None
                    if tile.instances is None
                    else table[tile.instance_classes],
                )
                for tile in tiles
            ]
        try:
            return train_dictionary(examples, classes=[spellings[key] for key in keys])
        except HemalumError as error:
            raise TooLittle(f"{self._dataset.folder}: {error}") from error


def _class_of(shape: Annotation) -> str:
    stain = stain_of(shape.class_name)
    return shape.class_name if stain is None else "positive" if stain else "negative"


def _labeled_tiles(
    truth: NucleusTruth, shapes: list[Annotation], boxes: list[Box], downsample: float
) -> list[Box]:
    if truth.plane:
        drawn = [
            footprint(b)
            for b in {b for n, boxes in truth.plane.census().items() if n for b in boxes}
        ]
    else:
        drawn = [shape.geometry for shape in shapes + truth.background]
    near = boxes_meeting(boxes, drawn, downsample)
    # A sliver at the edge has too little tissue to standardize its color on.
    largest = max((box.width * box.height for box in near), default=0)
    return [box for box in near if truth.background or box.width * box.height > largest / 8]


def _labels(
    truth: NucleusTruth, strokes: list[Annotation], names: list[str], box: Box, downsample: float
) -> tuple[Array | None, Array, Array | None]:
    """A tile's instances, scribbles and instances' classes, as `Example` takes them."""
    marks = marks_of([shape._replace(class_name=_class_of(shape)) for shape in truth.points])
    x, y = np.floor(marks.xy / downsample).astype(int).T - np.array([[box.x], [box.y]])
    here = (x >= 0) & (x < box.width) & (y >= 0) & (y < box.height)
    x, y = x[here], y[here]
    marked = np.array([names.index(name) + 1 for name in marks.classes[here]], np.uint8)
    known = np.ones((box.height, box.width), bool)
    if truth.extent is not None:
        known = rasterize(truth.extent, box, downsample)
    instances = classes = None
    if truth.plane or (truth.outlines and not truth.background):
        objects = truth.objects(box, downsample) * known
        numbers, flat = np.unique(np.append(0, objects), return_inverse=True)
        instances = flat[1:].reshape(objects.shape)
        classes = np.ones(len(numbers), np.uint8)
        if not truth.plane:
            classes[1:] = [names.index(_class_of(truth.outlines[n - 1])) + 1 for n in numbers[1:]]
        classes[instances[y, x]] = marked
        scribbles = np.where(known, 0, UNLABELED).astype(np.uint8)
    else:
        scribbles = _around_points(x, y, marked, known & (not truth.background))
    drawn = [(s, 0) for s in truth.background] + [
        (s, names.index(_class_of(s)) + 1) for s in strokes
    ]
    paint([s.geometry for s, _ in drawn], [n for _, n in drawn], scribbles, box, downsample)
    return instances, scribbles, classes


def _around_points(x: Array, y: Array, classes: Array, complete: Array) -> Array:
    """Points as scribbles. Where they are `complete`, what is far from all is background."""
    scribbles = np.full(complete.shape, UNLABELED, np.uint8)
    if not len(x):
        return scribbles
    free = np.ones(complete.shape, np.uint8)
    free[y, x] = 0
    distance, nearest = cv2.distanceTransformWithLabels(
        free, cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL
    )
    distance, nearest = distance * WORKING_MPP, nearest.astype(np.intp)
    between = cv2.morphologyEx(nearest.astype(np.float32), cv2.MORPH_GRADIENT, np.ones((2, 2))) > 0
    scribbles[complete & ((distance > CLEAR) | (between & (distance > 1.5 * CORE)))] = 0
    class_of = np.zeros(nearest.max() + 1, np.uint8)
    class_of[nearest[y, x]] = classes
    return np.where(distance <= CORE, class_of[nearest], scribbles)

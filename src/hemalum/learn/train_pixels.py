"""Training the models that give each pixel a class: regions and components."""

import statistics
import zlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hemalum.color.learning import Example, train_components
from hemalum.color.segmentation import ComponentModel
from hemalum.core.arrays import Array, Box, Mask
from hemalum.core.planes import UNLABELED
from hemalum.io.datasets import Dataset, Sample
from hemalum.io.masks import class_name
from hemalum.learn.class_truth import NUMBERING, ClassTruth, Legend, read_legend
from hemalum.learn.samples import TooLittle, spread, tile_side
from hemalum.models.regions import dictionary
from hemalum.models.regions.context import WORKING_MPP, ContextModel, fit_context, sample_context
from hemalum.models.regions.model import RegionModel
from hemalum.pipeline.context import SlideContext
from hemalum.pipeline.job import Run
from hemalum.pipeline.region_map import ALIGN, standard, standardized
from hemalum.tissue.outline import NOMINAL_MPP

LEARNERS = ("context", "dictionary")
TILE = 512  # working pixels
TILES = 96  # of a whole dataset, though every image gives at least one for each of its classes
ON_INK = 0.15  # a larger share of the labels is no slip of the brush: that color is a stain
ROWS = 120_000  # of features, from a whole dataset
SCRIBBLE_ROWS = 4096  # from one tile of strokes


class LabeledPixels(NamedTuple):
    """What was drawn from one image: pairs of inputs and mask numbers."""

    sample: Sample
    numbers: set[int]
    pairs: list[tuple[Array, Array]]
    any_stain: bool = True


class RegionTrainer:
    def __init__(self, dataset: Dataset, sizes: Sequence[float | None], learner: str) -> None:
        """`sizes` are the images' pixel sizes in µm."""
        self._dataset, self._legend, self._learner = dataset, read_legend(dataset), learner
        known = [size for size in sizes if size]
        typical = statistics.median(known) if known else NOMINAL_MPP
        working = WORKING_MPP if learner == "context" else dictionary.WORKING_MPP
        self._scale = max(working, typical), typical, bool(known)
        self.notes = []
        if len(known) < len(sizes):
            self.notes.append(
                f"{len(sizes) - len(known)} of the images have no pixel size, and were taken to "
                f"have {typical:g} µm like the others."
                if known
                else "The images have no pixel size, so the model suits only their magnification."
            )

    def collect(self, sample: Sample, context: SlideContext, run: Run) -> LabeledPixels:
        working, typical, _ = self._scale
        downsample = working / (context.slide.mpp or typical)
        truth = ClassTruth(sample, context, self._legend)
        any_stain = truth.share_on_ink() > ON_INK
        if any_stain:
            truth.context = context = context.any_stain
        images = len(self._dataset.samples)
        boxes = _chosen(truth.tiles(tile_side(TILE, TILES, images), downsample), images)
        rows = ROWS // (images * max(1, len(boxes))) + 1
        standard(context, downsample)

        def draw(box: Box) -> tuple[Array, Array] | None:
            labels = _on_tissue(
                truth.read_scribbles(box, downsample), context.tissue.mask_in(box, downsample)
            )
            # A sliver at the image's edge must not weigh as much as a whole tile.
            count = rows * labels.size // max(each.width * each.height for each in boxes) + 1
            if (labels == UNLABELED).mean() > 0.75:
                # A round number, so that one more stroke elsewhere leaves this tile's as it was.
                count = min(SCRIBBLE_ROWS, 1 << count.bit_length())
            seed = zlib.crc32(repr((sample.name, tuple(box))).encode(errors="replace"))
            key = zlib.crc32(labels.tobytes()), count, seed, self._learner
            known, pair = context.cache.get(("rows", downsample, box), (None, None))
            if known != key:
                pair = self._draw(context, labels, box, downsample, count, seed)
                context.cache["rows", downsample, box] = key, pair
            return pair

        pairs = [pair for pair in run.map(draw, boxes) if pair]
        return LabeledPixels(sample, _numbers(pairs), pairs, any_stain)

    def _draw(
        self,
        context: SlideContext,
        labels: Array,
        box: Box,
        downsample: float,
        rows: int,
        seed: int,
    ) -> tuple[Array, Array] | None:
        if (tight := _around_labels(labels, box)) is None:
            return None
        margin = ContextModel.margin if self._learner == "context" else 2 * ALIGN
        image, around = standardized(context, tight, downsample, margin)
        placed = np.full(image.shape[:2], UNLABELED, np.uint8)
        placed[tight.relative_to(around).slices] = labels[tight.relative_to(box).slices]
        if self._learner != "context":
            return image, placed
        return sample_context(image, placed, rows=rows, seed=seed)

    def fit(self, labeled: Sequence[LabeledPixels], every: Sequence[LabeledPixels]) -> RegionModel:
        names = _classes(self._dataset, self._legend, labeled, every)
        index = _indices(names, 0)
        inputs = [pair[0] for each in labeled for pair in each.pairs]
        labels = [index[pair[1]] for each in labeled for pair in each.pairs]
        common = (
            tuple(names.values()),
            tuple(names),
            *self._scale,
            any(each.any_stain for each in every),
        )
        if self._learner == "dictionary":
            learned = dictionary.fit_dictionary(inputs, labels, len(names))
            return dictionary.RegionDictionary(*common, *learned)
        groups = len({each.sample.group for each in labeled if each.numbers})
        rows = np.concatenate(inputs), np.concatenate(labels)
        weights = fit_context(*rows, len(names), groups=groups)
        return ContextModel(*common, *weights)


class ComponentTrainer:
    def __init__(self, dataset: Dataset, references: int) -> None:
        self._dataset, self._legend, self._references = dataset, read_legend(dataset), references
        self._glass: dict[str, tuple[float, float, float]] = {}
        self.notes: list[str] = []

    def collect(self, sample: Sample, context: SlideContext, run: Run) -> LabeledPixels:
        context = context.any_stain
        truth, slide = ClassTruth(sample, context, self._legend), context.slide
        # A reference needs its slide's whole range of color, so unlabeled pixels are labeled too.
        side = tile_side(2 * TILE, TILES, len(self._dataset.samples))
        boxes = _chosen(truth.tiles(side), max(8, len(self._dataset.samples)))
        pairs = list(run.map(lambda box: (slide.read(box), truth.read(box)), boxes))
        self._glass[sample.name] = context.tissue.glass
        return LabeledPixels(sample, _numbers(pairs), [_stacked(pairs)] if pairs else [])

    def fit(
        self, labeled: Sequence[LabeledPixels], every: Sequence[LabeledPixels]
    ) -> ComponentModel:
        names = _classes(self._dataset, self._legend, labeled, every)
        index = _indices(names, 1)
        examples = (
            Example(rgb, index[labels], self._glass[each.sample.name])
            for each in labeled
            for rgb, labels in each.pairs
        )
        return train_components(examples, list(names.values()), references=self._references)


def _chosen(tiles: dict[int, list[Box]], images: int) -> list[Box]:
    """An image's share of the tiles, spread over each of its classes."""
    share = max(1, TILES // images)
    every = sorted({box for boxes in tiles.values() for box in boxes})
    if len(every) <= share:
        return every
    count = -(-share // len(tiles))
    return sorted({box for boxes in tiles.values() for box in spread(boxes, count)})


def _on_tissue(labels: Array, tissue: Mask) -> Array:
    """Less the glass, which no model is asked about. A class that is only on glass stays."""
    seen = np.bincount(labels[tissue], minlength=256) > 0
    return np.where(~tissue & seen[labels], UNLABELED, labels)


def _around_labels(labels: Array, box: Box) -> Box | None:
    rows, columns = (np.flatnonzero((labels != UNLABELED).any(axis)) for axis in (1, 0))
    if not len(rows):
        return None
    x, y = (int(found[0]) // ALIGN * ALIGN for found in (columns, rows))
    return Box(box.x + x, box.y + y, int(columns[-1]) + 1 - x, int(rows[-1]) + 1 - y)


def _stacked(pairs: list[tuple[Array, Array]]) -> tuple[Array, Array]:
    """Tiles of one slide as one tall image, cut into strips of one width."""
    width = max(labels.shape[1] for _, labels in pairs)
    images, masks = [], []
    for rgb, labels in pairs:
        missing = width - labels.shape[1]
        images.append(np.pad(rgb, [(0, 0), (0, missing), (0, 0)], "symmetric"))
        masks.append(np.pad(labels, [(0, 0), (0, missing)], constant_values=UNLABELED))
    return np.vstack(images), np.vstack(masks)


def _numbers(pairs: Sequence[tuple[Array, Array]]) -> set[int]:
    counts = sum((np.bincount(labels.ravel(), minlength=256) for _, labels in pairs), np.zeros(256))
    return set(np.flatnonzero(counts[:UNLABELED]).tolist())


def _indices(names: dict[int, str], first: int) -> Array:
    table = np.full(256, UNLABELED, np.uint8)
    table[list(names)] = np.arange(len(names)) + first
    return table


def _classes(
    dataset: Dataset,
    legend: Legend,
    labeled: Sequence[LabeledPixels],
    every: Sequence[LabeledPixels],
) -> dict[int, str]:
    """The dataset's classes, of which `labeled` must show each."""
    numbers = sorted(set(legend.names).union(*(each.numbers for each in every)))
    names = {number: class_name(number, legend.names) for number in numbers}
    shown = set().union(*(each.numbers for each in labeled))
    if missing := [number for number in numbers if number not in shown]:
        source = dataset.folder / "classes.csv" if missing[0] in dataset.classes else dataset.folder
        more = ", ".join(repr(names[number]) for number in missing[1:])
        raise TooLittle(
            f"{source}: the class {names[missing[0]]!r} has no pixels in the training images"
            + (f", nor have {more}" if more else "")
            + "; label some, or remove the class"
        )
    if len(names) < 2:
        found = f"only {next(iter(names.values()))!r} has" if names else "none has"
        raise TooLittle(
            f"{dataset.folder}: two or more classes are needed, but {found} any pixels "
            f"({NUMBERING})"
        )
    return names

"""Evaluating the models that give each pixel a class: regions and components."""

import math
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import shapely

from hemalum.color.segmentation import ComponentModel
from hemalum.core.arrays import Array, Box
from hemalum.core.errors import HemalumError
from hemalum.core.geometry import footprint
from hemalum.core.palette import class_colors
from hemalum.core.planes import UNLABELED
from hemalum.io.annotations.read import class_key
from hemalum.io.datasets import Sample
from hemalum.io.masks import class_name
from hemalum.learn.class_truth import ClassTruth, Legend
from hemalum.learn.image_score import SIDE, ImageScore, tinted
from hemalum.metrics.pixels import accuracy, class_dice, confusion
from hemalum.models.regions.model import RegionModel
from hemalum.pipeline.context import SlideContext
from hemalum.pipeline.job import Picture, Run
from hemalum.pipeline.region_map import map_regions, region_checks
from hemalum.pipeline.scale_bar import with_scale_bar
from hemalum.pipeline.segment import component_painter
from hemalum.pipeline.within import DEFAULT_CLASS

TILE = 2048
MAX_EXACT_PIXELS = 100_000_000  # regions of a larger image are compared at every fourth pixel
NO_CLASS = "none"


class _Pairing(NamedTuple):
    """The classes that are compared, and how true and found labels map to their indices."""

    names: list[str]
    true: Array
    found: Array
    background: int | None


def score_pixels(
    sample: Sample,
    context: SlideContext,
    run: Run,
    model: RegionModel | ComponentModel,
    legend: Legend,
) -> ImageScore:
    any_stain = model.any_stain if isinstance(model, RegionModel) else not model.he_only
    context = context.any_stain if any_stain else context
    truth, slide = ClassTruth(sample, context, legend), context.slide
    if not truth.numbers:
        raise HemalumError(f"{sample.labels[0]}: no pixel is labeled")
    pairing = _pair(model, truth.numbers, legend, sample)
    is_regions = isinstance(model, RegionModel)
    step = 4 if is_regions and slide.width * slide.height > MAX_EXACT_PIXELS else 1
    boxes = sorted({box for tiles in truth.tiles(TILE, step).values() for box in tiles})
    predict = _predictor(context, model, run, [footprint(box, step) for box in boxes])

    def count(box: Box) -> Array:
        true, found = pairing.true[truth.read(box, step)], pairing.found[predict(box, step)]
        if is_regions and not truth.mask:  # an outline around a biopsy does not mean its glass
            true[~context.tissue.mask_in(box, step)] = UNLABELED
        return confusion(true, found, len(pairing.names))

    counts = np.sum(list(run.map(count, boxes)), axis=0)
    dice = dict(zip(pairing.names, class_dice(counts).tolist(), strict=True))
    scored = [d for i, d in enumerate(dice.values()) if i != pairing.background and d == d]
    figures = {"dice": np.mean(scored) if scored else None, "accuracy": accuracy(counts)}
    found_names = [*pairing.names, NO_CLASS]
    return ImageScore(
        figures | {f"dice_{name}": value for name, value in dice.items()},
        _pictures(
            context,
            truth,
            predict,
            pairing,
            shapely.total_bounds([footprint(b, step) for b in boxes]),
        ),
        Counter({(found_names[i], found_names[j]): int(n) for (i, j), n in np.ndenumerate(counts)}),
        region_checks(model, context) if isinstance(model, RegionModel) else [],
        set(truth.mask.places if truth.mask else ()),
    )


def _predictor(
    context: SlideContext,
    model: RegionModel | ComponentModel,
    run: Run,
    labeled: list[shapely.Geometry],
) -> Callable[[Box, float], Array]:
    tissue = context.tissue
    if isinstance(model, ComponentModel):
        paint = component_painter(context, model)
        return lambda box, step: paint(context.slide.read(box, step), box, step)
    tree = shapely.STRtree(labeled)

    def wanted(box: Box, downsample: float) -> bool:
        return len(tree.query(footprint(box, downsample))) > 0 and tissue.touches(box, downsample)

    return map_regions(context, model, run, wanted).read


def _pair(
    model: RegionModel | ComponentModel, numbers: list[int], legend: Legend, sample: Sample
) -> _Pairing:
    """Classes match by name, or by number where either side has no name for it."""
    labels = model.numbers if isinstance(model, RegionModel) else range(1, len(model.classes) + 1)
    by_label = dict(zip(labels, model.classes, strict=True))
    by_key = {class_key(name): label for label, name in by_label.items()}
    partner: dict[int, int] = {}
    for number in sorted({*numbers, *legend.names}):
        label = by_key.get(class_key(class_name(number, legend.names)))
        if label is None:
            label = by_key.get(class_name(number, {}))
        if label is None and number not in legend.names and number in by_label:
            label = None if by_label[number].startswith("class_") else number
        if label is not None:
            partner[number] = label
        elif number in numbers and number != 0:
            raise HemalumError(
                f"{sample.labels[0]}: the model has no class {class_name(number, legend.names)!r}; "
                f"it has {', '.join(model.classes)}"
            )
    true, found = np.full((2, 256), UNLABELED, np.uint8)
    # Where the truth only says "not these", all the model's other classes are right.
    rest = 0 in numbers and (0 not in partner or legend.outside == 0)
    kept = [
        label
        for label in by_label
        if not rest or (label in partner.values() and label != partner.get(0))
    ]
    names = [by_label[label] for label in kept]
    background = None
    if rest:
        background = len(names)
        names.append(by_label[partner[0]] if 0 in partner else class_name(0, legend.names))
        true[0] = found[:] = background
    elif isinstance(model, RegionModel) and 0 in kept and class_key(by_label[0]) != DEFAULT_CLASS:
        background = found[UNLABELED] = kept.index(0)  # glass is no region
    found[kept] = range(len(kept))
    for number, label in partner.items():
        true[number] = found[label]
    return _Pairing(names, true, found, background)


def _pictures(
    context: SlideContext,
    truth: ClassTruth,
    predict: Callable[[Box, float], Array],
    pairing: _Pairing,
    bounds: Array,
) -> list[Picture]:
    left, top, right, bottom = bounds
    step = max(1, math.ceil(max(right - left, bottom - top) / SIDE))
    box = Box(
        *(int(v // step) for v in (left, top, right - left + step - 1, bottom - top + step - 1))
    )
    rgb = context.slide.read(box, step)
    by_index = dict(enumerate(class_colors(pairing.names, background=pairing.background)))
    colors = list(by_index.values())
    legend = dict(zip(pairing.names, colors, strict=True))
    maps = {
        "Truth": pairing.true[truth.read(box, step)],
        "Found": pairing.found[predict(box, step)],
    }
    return [
        with_scale_bar(Picture(tinted(rgb, labels, colors), name, legend, step), context.slide.mpp)
        for name, labels in maps.items()
    ]

"""Run a regions model over a slide, tile by tile."""

from collections.abc import Callable

import numpy as np

from hemalum.core.arrays import RGB, Array, Box, Patch
from hemalum.core.errors import HemalumError
from hemalum.core.planes import UNLABELED, LabelPlane
from hemalum.io.models import load_model
from hemalum.models.regions.model import RegionModel
from hemalum.models.regions.standard import color_standard, standardize
from hemalum.models.regions.tumor import TumorRegions
from hemalum.pipeline.context import SlideContext
from hemalum.pipeline.detect import detect
from hemalum.pipeline.job import Run
from hemalum.pipeline.pixel_size import working_downsample
from hemalum.pipeline.tiles import grid, sample_patches

TILE = 1280  # working pixels
ALIGN = 4  # a box whose corner is a multiple of this gets the labels that the whole slide would
MAX_ENLARGEMENT = 4


def seen_by(model: RegionModel, context: SlideContext) -> SlideContext:
    return context.any_stain if model.any_stain else context


def standard(context: SlideContext, downsample: float) -> Array:
    """The slide's color standard at a working size."""
    if (key := ("standard", downsample)) not in context.cache:
        slide, tissue = context.slide, context.tissue
        patches = sample_patches(slide, tissue, downsample=downsample, size=128, count=64)
        context.cache[key] = color_standard(patches, tissue.glass)
    return context.cache[key]


def standardized(
    context: SlideContext, box: Box, downsample: float, margin: int
) -> tuple[Array, Box]:
    """A box with its margin in standard color, and where that image lies."""
    rgb, around = _read(context, box, downsample, margin)
    return standardize(rgb, standard(context, downsample)), around


def _read(context: SlideContext, box: Box, downsample: float, margin: int) -> tuple[RGB, Box]:
    around = box.grown(margin).clipped(context.slide.bounds(downsample))
    rgb = context.slide.read(around, downsample)
    return context.tissue.without_padding(rgb, around, downsample), around


def _input_of(context: SlideContext, model: RegionModel) -> tuple[float, Callable[[RGB], Array]]:
    """How much to shrink a slide for a model, and what makes of its pixels what the model reads."""
    if not isinstance(model, TumorRegions):
        downsample = model.downsample(context.mpp)
        if downsample < 1 / MAX_ENLARGEMENT:
            raise HemalumError(
                f"pixels of {context.mpp:g} µm are too coarse for a model of {model.mpp:g} µm"
            )
        colors = standard(context, downsample)
        return downsample, lambda rgb: standardize(rgb, colors)
    finder, types = load_model("network"), load_model("cell-types")
    downsample, tissue = working_downsample(context.mpp or finder.mpp, finder), context.tissue
    if TumorRegions not in context.cache:
        patches = sample_patches(context.slide, tissue, downsample=downsample)
        patches = [Patch(context.restain(rgb), mask) for rgb, mask in patches]
        context.cache[TumorRegions] = finder.adapt(patches, tissue.glass), context.staining
    mapper, staining = context.cache[TumorRegions]

    def odds(pixels: RGB) -> Array:
        rgb = context.restain(pixels)
        return types.tumor_odds(detect(rgb, mapper(rgb), finder, tissue.glass), staining)

    return downsample, odds


def map_regions(
    context: SlideContext,
    model: RegionModel,
    run: Run,
    wanted: Callable[[Box, float], bool] | None = None,
) -> LabelPlane:
    """The mask number of each part of the tissue, and 255 elsewhere.

    `wanted` takes a box and its downsample, and says whether to look at it.
    """
    context = seen_by(model, context)
    downsample, _ = _input_of(context, model)
    wanted = wanted or context.tissue.touches
    boxes = [box for box in grid(context.slide.bounds(downsample), TILE) if wanted(box, downsample)]
    whole = _coarse(context.slide.bounds(downsample), model.step)
    labels = np.full((whole.height, whole.width), UNLABELED, np.uint8)
    tiles = run.map(lambda box: classify_box(context, model, box), boxes)
    for box, tile in zip(boxes, tiles, strict=True):
        labels[_coarse(box, model.step).slices] = tile
    return LabelPlane.of(labels, downsample * model.step)


def classify_box(context: SlideContext, model: RegionModel, box: Box) -> Array:
    """Mask numbers for a box of working pixels, one for each `model.step`; 255 off the tissue.

    The box lies inside the image, with its corner on multiples of `ALIGN`.
    """
    context = seen_by(model, context)
    downsample, prepare = _input_of(context, model)
    rgb, around = _read(context, box, downsample, model.margin)
    classes = model.classify(prepare(rgb))[_coarse(box.relative_to(around), model.step).slices]
    labels = np.array(model.numbers, np.uint8)[classes]
    labels[~context.tissue.mask_in(_coarse(box, model.step), downsample * model.step)] = UNLABELED
    return labels


def region_checks(model: RegionModel, context: SlideContext) -> list[str]:
    """Doubts about whether this input is like the images that the model learned from."""
    checks = model.spec.stain_checks("regions", context.staining)
    if not model.any_stain:
        checks += context.tissue.stain.checks()
    return _scale_checks(model, context) + checks


def _scale_checks(model: RegionModel, context: SlideContext) -> list[str]:
    if model.calibrated and context.mpp is None:
        return [
            "The pixel size is unknown, so the regions model took it for the "
            f"{model.training_mpp:g} µm of its training images. Give --mpp if that is wrong."
        ]
    if not model.calibrated and context.slide.mpp:
        return [
            "The regions model was trained on images with no pixel size. "
            "It is right only if this input has their magnification."
        ]
    return []


def _coarse(box: Box, step: int) -> Box:
    return Box(box.x // step, box.y // step, -(-box.width // step), -(-box.height // step))

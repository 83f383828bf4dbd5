"""Run a regions model over a slide, tile by tile."""

from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any

import numpy as np

from hemalum.core.arrays import Array, Box
from hemalum.core.errors import HemalumError
from hemalum.core.planes import UNLABELED, LabelPlane
from hemalum.models.regions.model import RegionModel
from hemalum.models.regions.standard import color_standard, standardize
from hemalum.pipeline.job import Run
from hemalum.pipeline.survey import find_tissue
from hemalum.pipeline.tiles import grid, sample_patches
from hemalum.slides.reader import Slide
from hemalum.stains.staining import Staining, recognize_staining, stained_density
from hemalum.tissue.outline import NOMINAL_MPP, Tissue

TILE = 1280  # working pixels
ALIGN = 4  # a box whose corner is a multiple of this gets the labels that the whole slide would
MAX_ENLARGEMENT = 4


class View:
    """An open slide, and what is learned of it once however often it is trained on or mapped."""

    def __init__(
        self, slide: Slide, mpp: float | None = None, tissue: Tissue | None = None
    ) -> None:
        self.slide = slide
        self.mpp = slide.mpp or mpp
        #: What training last drew from each tile, and from what, so that an edit redoes one tile.
        self.lessons: dict[tuple[float, Box], tuple[Hashable, Any]] = {}
        #: What found the nuclei when cell types were last trained here.
        self.finder: Any = None
        self._tissue = tissue
        self._standards: dict[float, Array] = {}

    @cached_property
    def tissue(self) -> Tissue:
        return self._tissue or find_tissue(self.slide, mpp=self.mpp)

    @cached_property
    def any_stain(self) -> "View":
        """The view in which no color is taken for ink."""
        if not self.tissue.ink.any():
            return self
        return View(self.slide, self.mpp, find_tissue(self.slide, mpp=self.mpp, any_stain=True))

    @cached_property
    def staining(self) -> Staining:
        patches = sample_patches(self.slide, self.tissue, size=128, count=12)
        mpp = self.mpp or NOMINAL_MPP
        return recognize_staining(stained_density(patches, self.tissue.glass, mpp))

    def seen_by(self, model: RegionModel) -> "View":
        return self.any_stain if model.any_stain else self

    def standard(self, downsample: float) -> Array:
        """The slide's color standard at a working size."""
        if downsample not in self._standards:
            patches = sample_patches(
                self.slide, self.tissue, downsample=downsample, size=128, count=64
            )
            self._standards[downsample] = color_standard(patches, self.tissue.glass)
        return self._standards[downsample]

    def standardized(self, box: Box, downsample: float, margin: int) -> tuple[Array, Box]:
        """A box with its margin in standard color, and where that image lies."""
        slide = self.slide
        around = box.grown(margin).clipped(slide.bounds(downsample))
        rgb = self.tissue.without_padding(slide.read(around, downsample), around, downsample)
        return standardize(rgb, self.standard(downsample)), around


def map_regions(
    view: View,
    model: RegionModel,
    run: Run,
    wanted: Callable[[Box, float], bool] | None = None,
) -> LabelPlane:
    """The mask number of each part of the tissue, and 255 elsewhere.

    `wanted` takes a box and its downsample, and says whether to look at it.
    """
    view, downsample = view.seen_by(model), model.downsample(view.mpp)
    if downsample < 1 / MAX_ENLARGEMENT:
        raise HemalumError(
            f"pixels of {view.mpp:g} µm are too coarse for a model that works at {model.mpp:g} µm"
        )
    wanted = wanted or view.tissue.touches
    boxes = [box for box in grid(view.slide.bounds(downsample), TILE) if wanted(box, downsample)]
    whole = _coarse(view.slide.bounds(downsample), model.step)
    labels = np.full((whole.height, whole.width), UNLABELED, np.uint8)
    view.standard(downsample)
    tiles = run.map(lambda box: classify_box(view, model, box), boxes)
    for box, tile in zip(boxes, tiles, strict=True):
        labels[_coarse(box, model.step).slices] = tile
    return LabelPlane.of(labels, downsample * model.step)


def classify_box(view: View, model: RegionModel, box: Box) -> Array:
    """Mask numbers for a box of working pixels, one for each `model.step`; 255 off the tissue.

    The box lies inside the image, with its corner on multiples of `ALIGN`.
    """
    view, downsample = view.seen_by(model), model.downsample(view.mpp)
    image, around = view.standardized(box, downsample, model.margin)
    classes = model.classify(image)[_coarse(box.relative_to(around), model.step).slices]
    labels = np.array(model.numbers, np.uint8)[classes]
    labels[~view.tissue.mask_in(_coarse(box, model.step), downsample * model.step)] = UNLABELED
    return labels


def region_checks(model: RegionModel, view: View) -> list[str]:
    """Doubts about whether this input is like the images that the model learned from."""
    checks = _scale_checks(model, view.mpp)
    if {model.staining, view.staining} == {"H&E", "H-DAB"}:
        checks.append(
            f"The regions model was trained on {model.staining}, but this looks like "
            f"{view.staining}, so its regions are probably wrong."
        )
    return checks


def _scale_checks(model: RegionModel, mpp: float | None) -> list[str]:
    if model.calibrated and mpp is None:
        return [
            "The pixel size is unknown, so the regions model took it for the "
            f"{model.training_mpp:g} µm of its training images. Give --mpp if that is wrong."
        ]
    if not model.calibrated and mpp is not None:
        return [
            "The regions model was trained on images with no pixel size. "
            "It is right only if this input has their magnification."
        ]
    return []


def _coarse(box: Box, step: int) -> Box:
    return Box(box.x // step, box.y // step, -(-box.width // step), -(-box.height // step))

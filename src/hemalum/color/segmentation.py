"""The default color segmentation: the published vote and refit, checked, and fitted once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from hemalum.color import guards, referee
from hemalum.color.discriminant import best_class
from hemalum.color.lookup import ColorCounts, ColorTable, as_pixels, count_colors
from hemalum.color.quantiles import Ranking, channel_histograms
from hemalum.color.references import UNLABELLED, Reference, refit, vote
from hemalum.core.arrays import RGB, Array, Color, Mask, Patch
from hemalum.stains.density import optical_density

RANKING: Ranking = "common-colors"
BITS = 6  # finer bins only tell noise apart
MAX_REFERENCES = 100
REFITS = 4  # each moves the borders from where ranks put them toward the gaps between classes


@dataclass(frozen=True)
class ComponentModel:
    """R labelled references for K tissue components; a few kilobytes, and no image."""

    classes: tuple[str, ...]
    histograms: Array  # R x 3 x 256, each reference's ranked values
    discriminants: Array  # R x K x 4, each reference's LDA
    densities: Array  # K x 3, each class's typical optical density
    hues: Array  # 2 x 3, the bounds of `guards.is_foreign`
    he_only: bool = False  # the classes are `referee.HE_CLASSES`, and other stains are refused
    learned_from: tuple[str, ...] = ()  # as in `ModelSpec`
    weights: Array | None = None  # of a `referee`, which then takes the place of the `guards`

    def __post_init__(self) -> None:
        count, references = len(self.classes), len(self.histograms)
        if not 2 <= count < UNLABELLED or not all(isinstance(c, str) for c in self.classes):
            raise ValueError(f"2 to {UNLABELLED - 1} class names are needed")
        if not 1 <= references <= MAX_REFERENCES:
            raise ValueError(f"1 to {MAX_REFERENCES} references are needed")
        arrays = self.histograms, self.discriminants, self.densities, self.hues
        shapes = (references, 3, 256), (references, count, 4), (count, 3), (2, 3)
        if tuple(array.shape for array in arrays) != shapes:
            raise ValueError("the arrays do not fit the classes and references")
        if tuple(array.dtype for array in arrays) != (np.int64, *[np.float64] * 3):
            raise ValueError("the arrays are of the wrong type")
        if not 0 <= self.histograms.min() <= self.histograms.max() < 2**40:
            raise ValueError("a reference's counts are out of range")
        if not self.histograms.any(axis=2).all():
            raise ValueError("a reference is empty")
        if self.he_only and self.classes != referee.HE_CLASSES:
            raise ValueError("an H&E model has other classes")
        if (weights := self.weights) is not None and not (
            self.he_only
            and weights.shape == (referee.NETWORKS, referee.WEIGHTS)
            and weights.dtype == np.float16
        ):
            raise ValueError("the referee does not fit the model")

    @property
    def references(self) -> list[Reference]:
        return list(map(Reference, self.histograms, self.discriminants))


class Nuclei(NamedTuple):
    """N x 3 colors of tissue, and the chance that each lies in a nucleus."""

    colors: RGB
    chances: Array


@dataclass(frozen=True)
class ComponentFit:
    """A model fitted to one slide: a function of color alone. Threads may share it."""

    #: The class of each of N x 3 colors, from 1; 0 for dye and other foreign colors.
    classify: Callable[[RGB], Array]

    def paint(self, rgb: RGB) -> Array:
        """The uint8 label image of a tile: `classify`, through a look-up table."""
        return self._table(rgb)

    @cached_property
    def _table(self) -> ColorTable:
        return ColorTable(self.classify, channels=1)


def averaged(patch: Patch, size: int) -> Patch:
    """The means of squares of `size` pixels, which hold less noise and sharpening."""
    step = min(size, *patch.tissue.shape)
    height, width = (side // step for side in patch.tissue.shape)
    rgb, tissue = (plane[: height * step, : width * step] for plane in patch)
    means = cv2.resize(rgb, (width, height), interpolation=cv2.INTER_AREA)
    return Patch(means, tissue[step // 2 :: step, step // 2 :: step].copy())


def fit_components(
    model: ComponentModel, patches: Sequence[Patch], glass: Color, nuclei: Nuclei | None = None
) -> ComponentFit:
    """Fit a model to one slide, from a sample of its tissue.

    Parameters
    ----------
    model
        The references.
    patches
        Pieces of the slide at full resolution, each with its tissue mask.
    glass
        The color of the slide's bare glass, 0 to 255.
    nuclei
        Where a model of nuclei finds them in a sample of this slide, for the referee's refit.
    """
    means = [averaged(patch, 2) for patch in patches if patch.tissue.any()]
    if not any(patch.tissue.any() for patch in means):
        means = [Patch(np.array([[glass]]).astype(np.uint8), np.ones((1, 1), bool))]
    counted = tissue_colors(means)
    if model.weights is None:
        return _guarded(model, counted, glass)
    ruling = referee.rule(model.weights, evidence(model, means, counted))
    if nuclei is not None:
        ruling = ruling.refitted(*nuclei)
    return ComponentFit(lambda colors: (ruling.classify(colors) + 1) % (referee.DYE + 1))


def tissue_colors(means: Sequence[Patch]) -> ColorCounts:
    inside = [rgb.reshape(-1, 3).compress(tissue.ravel(), axis=0) for rgb, tissue in means]
    return count_colors(np.concatenate(inside), bits=BITS)


def evidence(
    model: ComponentModel, means: Sequence[Patch], counted: ColorCounts
) -> referee.Evidence:
    """Run the published method on `tissue_colors`, and sum up its result for the referee."""
    return referee.gather_evidence(means, refit(counted, _vote(model, counted), len(model.classes)))


def _vote(model: ComponentModel, counted: ColorCounts) -> Array:
    return vote(counted.colors, channel_histograms(counted, RANKING), model.references, RANKING)


def _guarded(model: ComponentModel, counted: ColorCounts, glass: Color) -> ComponentFit:
    def is_native(colors: RGB) -> Mask:
        return ~guards.is_foreign(optical_density(colors, glass), model.hues)

    if (native := is_native(counted.colors)).any():
        counted = ColorCounts(counted.colors[native], counted.counts[native])
    densities = optical_density(counted.colors, glass)
    labels = guards.merge_alike(densities, _vote(model, counted), counted.counts, model.densities)
    for _ in range(REFITS):
        discriminant = refit(counted, labels, len(model.classes))
        labels = best_class(as_pixels(counted.colors), discriminant)
    return ComponentFit(
        lambda colors: (best_class(as_pixels(colors), discriminant) + 1) * is_native(colors)
    )

"""The default color segmentation: the published vote and refit, with guards, fitted once."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from hemalum.color import guards
from hemalum.color.discriminant import best_class
from hemalum.color.lookup import ColorCounts, ColorTable, as_pixels, count_colors
from hemalum.color.quantiles import Ranking, channel_histograms
from hemalum.color.references import UNLABELLED, Reference, refit, vote
from hemalum.core.arrays import RGB, Array, Color, Patch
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
    he_only: bool = False  # the classes are `guards.HE_CLASSES`, held to what H&E can look like
    learned_from: tuple[str, ...] = ()  # as in `ModelSpec`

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
        if self.he_only and self.classes != guards.HE_CLASSES:
            raise ValueError("an H&E model has other classes")

    @property
    def references(self) -> list[Reference]:
        return list(map(Reference, self.histograms, self.discriminants))


@dataclass(frozen=True)
class ComponentFit:
    """A model fitted to one slide: a function of color alone. Threads may share it."""

    discriminant: Array  # K x 4, the refitted LDA
    glass: Color
    hues: Array
    eosin: Array | None  # the density that the H&E bounds are relative to

    def classify(self, colors: RGB) -> Array:
        """The class of each of N x 3 colors, from 1; 0 for ink and other foreign colors."""
        densities = optical_density(colors, self.glass)
        labels = best_class(as_pixels(colors), self.discriminant)
        if self.eosin is not None:
            labels = guards.bound_he(densities, labels, self.eosin)
        return (labels + 1) * ~guards.is_foreign(densities, self.hues, self.eosin is not None)

    def paint(self, rgb: RGB) -> Array:
        """The uint8 label image of a tile: `classify`, through a look-up table."""
        return self._table(rgb)

    @cached_property
    def _table(self) -> ColorTable:
        return ColorTable(self.classify, channels=1)


def averaged_tissue(patches: Sequence[Patch], size: int) -> RGB:
    """The mean colors of the tissue's squares of `size` pixels, as N x 3.

    Averages hold less of a scanner's noise and sharpening than pixels do.
    """
    parts = [np.empty((0, 3), np.uint8)]
    for rgb, tissue in patches:
        step = min(size, *tissue.shape)
        height, width = (side // step for side in tissue.shape)
        whole = slice(height * step), slice(width * step)
        means = cv2.resize(rgb[whole], (width, height), interpolation=cv2.INTER_AREA)
        inside = tissue[whole][step // 2 :: step, step // 2 :: step]
        parts.append(means.reshape(-1, 3).compress(inside.ravel(), axis=0))
    return np.concatenate(parts)


def fit_components(model: ComponentModel, patches: Sequence[Patch], glass: Color) -> ComponentFit:
    """Fit a model to one slide, from a sample of its tissue.

    Parameters
    ----------
    model
        The references.
    patches
        Pieces of the slide at full resolution, each with its tissue mask.
    glass
        The color of the slide's bare glass, 0 to 255.
    """
    return fit_to_colors(model, count_colors(averaged_tissue(patches, 2), bits=BITS), glass)


def fit_to_colors(model: ComponentModel, counted: ColorCounts, glass: Color) -> ComponentFit:
    """The same from the tissue's colors, counted with `BITS`."""
    native = ~guards.is_foreign(optical_density(counted.colors, glass), model.hues, model.he_only)
    if native.any():
        counted = ColorCounts(counted.colors[native], counted.counts[native])
    else:
        counted = count_colors(np.array([glass]).astype(np.uint8))
    colors, counts = as_pixels(counted.colors), counted.counts
    densities = optical_density(colors, glass)
    labels = vote(colors, channel_histograms(counted, RANKING), model.references, RANKING)
    classes = len(model.classes)
    if not model.he_only:
        labels = guards.merge_alike(densities, labels, counts, model.densities)
        for _ in range(REFITS):
            discriminant = refit(counted, labels, classes)
            labels = best_class(colors, discriminant)
        return ComponentFit(discriminant, glass, model.hues, None)
    for _ in range(REFITS):
        eosin = guards.eosin_density(densities, labels, counts)
        discriminant = refit(counted, guards.bound_he(densities, labels, eosin), classes)
        labels = guards.bound_he(densities, best_class(colors, discriminant), eosin)
    eosin = guards.eosin_density(densities, labels, counts)
    return ComponentFit(discriminant, glass, model.hues, eosin)

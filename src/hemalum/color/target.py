"""Six normalizations on one path: describe a sample, then map its colors to a target's."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from hemalum.color.assignment import TARGET_HSV, PlaneClassifier
from hemalum.color.blending import BANDS, blend_shifts, class_bands, fit_blend
from hemalum.color.cylinder import from_cylinder, hsv_points, to_cylinder
from hemalum.color.discriminant import class_means
from hemalum.color.lookup import as_pixels
from hemalum.color.macenko import remix_stains, stain_vectors
from hemalum.color.quantiles import channel_histograms, map_channels, match_quantiles
from hemalum.color.reinhard import lab_moments, match_moments
from hemalum.color.sample import CLEAR, LEAST_SHARE, ColorSample, darkness
from hemalum.core.arrays import RGB, Array, Color
from hemalum.stains.density import WHITE, density_table, optical_density

ColorMap: TypeAlias = Callable[[RGB], RGB]  # of N x 3 colors; always picklable

# Each method, and the shape of its statistics.
METHODS = {
    "classes": (sum(BANDS.values()), 4),
    "zarella": (4, 4),
    "color-map": (3, 256),
    "all-pixels": (3, 256),
    "reinhard": (2, 3),
    "macenko": (2, 3),
}
STANDARD_DENSITY = np.array([0.17, 0.36, 0.19])  # the mean of stained H&E
GLASS_FADE = (0.03, 0.12)  # optical densities between which glass gives way to tissue
PADDING_FADE = (16, 32)  # the same for black padding, in its brightest channel; no stain is so dark


@dataclass(frozen=True)
class Target:
    """What one method keeps of an image's colors: a few kilobytes at most."""

    method: str
    statistics: Array
    glass: Color
    has_glass: bool

    def __post_init__(self) -> None:
        if self.statistics.shape != METHODS[self.method] or np.shape(self.glass) != (3,):
            raise ValueError("the statistics do not fit the method")


@dataclass(frozen=True)
class Classifier:
    """Planes for `zarella`, which see a slide's colors through `levels` (3 x 256)."""

    planes: PlaneClassifier
    levels: Array

    def classify(self, colors: RGB, glass: Color) -> Array:
        """Classes from 0. The slide's glass is lumen, whatever its tint."""
        labels = self.planes.classify(map_channels(colors, self.levels)) - 1
        return labels * (darkness(colors, glass) >= CLEAR)


def standard_levels(sample: ColorSample) -> Array:
    """Levels that give a sample white glass and a usual stain, as the shipped planes expect."""
    colors, counts = sample.means
    stained = counts * (sample.darkness(colors) >= CLEAR)
    mean = np.average(optical_density(colors, sample.glass), axis=0, weights=stained)
    gain = np.clip(STANDARD_DENSITY / mean.clip(1e-3), 1 / 3, 3)
    return _rounded(255 * 10 ** -(gain * density_table(sample.glass))).T


def published_target() -> Target:
    """The four colors of Zarella et al."""
    return Target("zarella", np.column_stack([hsv_points(TARGET_HSV), np.ones(4) / 4]), WHITE, True)


def describe(sample: ColorSample, method: str, model: Any) -> Target:
    """Fit a method to a sample that is not blank.

    `model` is a `ComponentModel` for `classes`, a `Classifier` for `zarella`, and otherwise unused.
    """
    match method:
        case "classes":
            statistics = class_bands(sample, model)
        case "zarella":
            colors, counts = sample.pixels
            labels = model.classify(colors, sample.glass)
            totals, means = class_means(to_cylinder(as_pixels(colors)), labels, counts, 4)
            statistics = np.column_stack([means, totals / totals.sum()])
        case "color-map" | "all-pixels":
            statistics = channel_histograms(sample.pixels, method)
        case "reinhard":
            statistics = lab_moments(sample.pixels)
        case _:
            statistics = stain_vectors(sample.pixels, sample.glass)
    return Target(method, statistics, sample.glass, sample.has_glass)


def color_map(source: Target, target: Target, model: Any) -> ColorMap:
    """The function of color that takes a source to a target, both from `describe`."""
    return partial(_sparing_padding, function=_method_map(source, target, model))


def _method_map(source: Target, target: Target, model: Any) -> ColorMap:
    ours, theirs = source.statistics, target.statistics
    both_have_glass = source.has_glass and target.has_glass
    lit = target.glass if both_have_glass else source.glass
    match target.method:
        case "classes":
            blend = fit_blend(ours, theirs, source.glass, lit if both_have_glass else None)
            return partial(blend_shifts, blend=blend)
        case "zarella":
            shared = np.minimum(ours[:, 3], theirs[:, 3]) > LEAST_SHARE
            shared[0] &= both_have_glass
            shifts = (theirs - ours)[:, :3] * shared[:, None]
            return partial(_hard_shifts, classifier=model, glass=source.glass, shifts=shifts)
        case "color-map" | "all-pixels":
            # Counted many times over, the only color of a flat tile ranks in the middle, not last.
            tissue = partial(map_channels, levels=match_quantiles(1000 * ours, theirs))
        case "reinhard":
            tissue = partial(match_moments, source=ours, target=theirs)
        case _:
            tissue = partial(
                remix_stains, source=ours, target=theirs, glass=source.glass, lit=target.glass
            )
    return partial(_sparing_glass, tissue=tissue, glass=source.glass, lit=lit)


def unchanged(colors: RGB) -> RGB:
    """The map of an image with nothing to fit on."""
    return colors.copy()


def _hard_shifts(colors: RGB, classifier: Classifier, glass: Color, shifts: Array) -> RGB:
    moves = shifts.take(classifier.classify(colors, glass), axis=0)
    return from_cylinder(to_cylinder(as_pixels(colors)) + moves)


def _sparing_glass(colors: RGB, tissue: Callable[[RGB], Array], glass: Color, lit: Color) -> RGB:
    """A map that was fitted on tissue says little of glass, which just becomes `lit`."""
    stained = np.interp(darkness(colors, glass), GLASS_FADE, (0, 1))[:, None]
    as_glass = colors * np.divide(lit, glass)
    return _rounded(as_glass + stained * (tissue(colors).clip(0, 255) - as_glass))


def _sparing_padding(colors: RGB, function: ColorMap) -> RGB:
    """Black padding stays black. In any other color, later steps would take it for tissue."""
    moved = function(colors)
    brightest = np.maximum(np.maximum(colors[:, 0], colors[:, 1]), colors[:, 2])
    if len(dark := np.flatnonzero(brightest < PADDING_FADE[1])):
        part = np.interp(brightest[dark], PADDING_FADE, (0, 1))[:, None]
        moved[dark] = _rounded(part * moved[dark] + (1 - part) * colors[dark])
    return moved


def _rounded(colors: Array) -> RGB:
    return np.rint(colors).clip(0, 255).astype(np.uint8)

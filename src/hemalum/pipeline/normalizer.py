"""`Normalizer`: a stain normalization fitted to a target, for images, patches and slides."""

import functools
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from hemalum.color.assignment import PlaneClassifier, as_classifier
from hemalum.color.blending import BANDS
from hemalum.color.lookup import ColorTable
from hemalum.color.references import SAME_LEVELS
from hemalum.color.sample import LEAST_SHARE, ColorSample
from hemalum.color.target import (
    METHODS,
    Classifier,
    ColorMap,
    Target,
    color_map,
    describe,
    published_target,
    standard_levels,
    unchanged,
)
from hemalum.core.arrays import RGB, Box
from hemalum.core.errors import HemalumError, UsageError
from hemalum.io.matlab import load_classifier
from hemalum.io.models import load_model
from hemalum.pipeline.color_sample import sample_colors
from hemalum.pipeline.context import Source
from hemalum.slides.layers import MAX_PIECE_PIXELS
from hemalum.slides.pictures import as_rgb
from hemalum.slides.reader import Slide, open_slide

QUANTILES = 10_000  # at which several targets' histograms are averaged
NOT_HE = "no eosin was found, so this looks like IHC"
OTHER_STAINS = "give a target of the same stain, and the method reinhard or macenko"


class SlideColors:
    """The look-up table that was fitted on one slide. Call it on any patch of that slide.

    Every patch gets the colors that it has in the whole normalized slide. It is picklable, and
    threads may share it.
    """

    def __init__(self, function: ColorMap) -> None:
        self._table = ColorTable(function, channels=3)

    def __call__(self, rgb: ArrayLike) -> Any:
        """Normalize 8-bit RGB of any shape `(..., 3)`, or an image or batch of another type."""
        if _is_batch(rgb) and getattr(rgb, "dtype", None) != np.uint8:
            return _each(self, rgb)
        return self._table(_pixels(rgb))


@dataclass(frozen=True, eq=False)
class Normalizer:
    """Gives images the stain colors of a target. Make one with `Normalizer.fit`.

    It holds a few kilobytes and no image, so it is cheap to send to a data loader's workers.
    """

    target: Target
    classifier: PlaneClassifier | None = None  # the user's own, for `zarella`
    he_only: bool = True

    @classmethod
    def fit(
        cls,
        target: Source | Slide | Sequence[Source | Slide] | None = None,
        *,
        method: str = "classes",
        model: str | os.PathLike[str] | PlaneClassifier | ArrayLike | None = None,
    ) -> Self:
        """Learn the colors to normalize to.

        Parameters
        ----------
        target
            An image or slide file, or an RGB array; or a list or batch of them, which count
            equally. By default, a shipped H&E reference; for `zarella`, the published colors.
        method
            `classes`, `zarella`, `color-map`, `all-pixels`, `reinhard` or `macenko`.
        model
            For `zarella`, a classifier in place of the shipped one: a 3 x 4 matrix, a `.mat` file
            or a model file.
        """
        if method not in METHODS:
            raise UsageError(f"no method is named {method!r}; choose from {', '.join(METHODS)}")
        if model is not None and method != "zarella":
            raise UsageError(f"a model is for the method zarella, not {method}")
        classifier = None if model is None else _classifier(model)
        needs_he = method == "classes" or (method == "zarella" and classifier is None)
        if target is None:
            stored = published_target() if method == "zarella" else _shipped(f"target-{method}")
            return cls(stored, classifier, needs_he or classifier is None)
        images: Any = target if _is_batch(target) else [target]
        described = []
        for number, image in enumerate(images, 1):
            name = f"target {number} of {len(images)}" if len(images) > 1 else "the target"
            sample = _sample(image)
            if sample.is_blank:
                raise HemalumError(f"{name} is blank: no tissue was found in it")
            if needs_he and _lacks_eosin(sample):
                raise HemalumError(f"{name}: {NOT_HE}, and {method} is for H&E; {OTHER_STAINS}")
            described.append(describe(sample, method, _model(method, classifier, sample)))
            if not described[-1].statistics.any():
                raise HemalumError(f"{name} does not show the two stains that {method} needs")
        if not described:
            raise UsageError("the list of targets is empty")
        return cls(_average(described), classifier, needs_he)

    @property
    def method(self) -> str:
        return self.target.method

    def __call__(self, rgb: ArrayLike | os.PathLike[str] | Sequence[Source]) -> Any:
        """Normalize one image (a file, or rows x columns x RGB) by its own colors, to 8-bit RGB.

        A batch (images x rows x columns x RGB) gives a batch, and a list a list, with each image
        normalized as it would be alone. Blank glass comes back as it is. Patches of one slide agree
        better through `for_slide`.
        """
        if _is_batch(rgb):
            return _each(self, rgb)
        pixels = _pixels(rgb)
        sample = _sample(pixels)
        # One blue patch, as of lymphocytes, must not end a training run; brown ones are a mistake.
        if self.he_only and _lacks_eosin(sample) and not sample.has_brown:
            return pixels.copy()
        return self.for_sample(sample)(pixels)

    def for_slide(self, source: Source | Slide) -> SlideColors:
        """Fit once on a slide (a file, an open slide or an array), to apply to its patches."""
        return self.for_sample(_sample(source))

    def for_sample(self, sample: ColorSample) -> SlideColors:
        """The same, from a survey that was already made."""
        if sample.is_blank:
            return SlideColors(unchanged)
        if self.he_only and _lacks_eosin(sample):
            raise HemalumError(f"{NOT_HE}, and this normalization is for H&E; {OTHER_STAINS}")
        model = _model(self.method, self.classifier, sample)
        return SlideColors(color_map(describe(sample, self.method, model), self.target, model))


def _is_batch(images: Any) -> bool:
    """Whether these are several images, and not one image written out as nested lists."""
    if not isinstance(images, list | tuple):
        return getattr(images, "ndim", 0) == 4
    return all(isinstance(i, str | os.PathLike | Slide) or np.ndim(i) == 3 for i in images[:1])


def _each(function: Callable[[Any], RGB], batch: Any) -> RGB | list[RGB]:
    if isinstance(batch, list | tuple):
        return [function(image) for image in batch]
    images = np.asarray(batch)
    return np.array([function(image) for image in images], np.uint8).reshape(*images.shape[:3], 3)


def _average(targets: Sequence[Target]) -> Target:
    """The mean of the images' statistics. Their pooled pixels would spread wider than any one's."""
    if len(targets) == 1:
        return targets[0]
    method, each = targets[0].method, np.array([target.statistics for target in targets])
    if method in ("classes", "zarella"):  # a color and its share, for each class that an image has
        present = each[..., 3:] > LEAST_SHARE / max(BANDS.values())
        colors = (each[..., :3] * present).sum(axis=0) / present.sum(axis=0).clip(1)
        mean = np.column_stack([colors, each[..., 3].mean(axis=0)])
    elif method in ("color-map", "all-pixels"):  # histograms, of which the quantiles are averaged
        ranks = (np.arange(QUANTILES) + 0.5) / QUANTILES
        shares = each.cumsum(axis=2) / each.sum(axis=2, keepdims=True)
        levels = np.mean([[np.searchsorted(c, ranks) for c in image] for image in shares], axis=0)
        mean = np.array([np.bincount(np.rint(c).astype(int), minlength=256) for c in levels])
    else:
        mean = each.mean(axis=0)
    lit = [target for target in targets if target.has_glass]
    red, green, blue = np.mean([target.glass for target in lit or targets], axis=0).tolist()
    return Target(method, mean, (red, green, blue), bool(lit))


def _pixels(image: Any) -> RGB:
    if isinstance(image, str | os.PathLike):
        with open_slide(image) as slide:
            if slide.width * slide.height > MAX_PIECE_PIXELS:
                raise HemalumError("the slide is too large for one array; use `for_slide`")
            return slide.read(slide.bounds())
    array = np.asarray(image)
    return array if array.dtype == np.uint8 and array.shape[-1:] == (3,) else as_rgb(array)


def _sample(source: Source | Slide) -> ColorSample:
    if isinstance(source, Slide):
        return sample_colors(source.read, source.bounds())
    if isinstance(source, str | os.PathLike):
        with open_slide(source) as slide:
            return _sample(slide)
    rgb = _pixels(source)
    if rgb.ndim != 3 or not rgb.size:
        raise HemalumError(f"the array's shape is {rgb.shape}, not (rows, columns, 3)")
    return sample_colors(lambda box: rgb[box.slices], Box(0, 0, *rgb.shape[1::-1]))


def _lacks_eosin(sample: ColorSample) -> bool:
    return sample.stain.staining == "H-DAB"


def _classifier(model: str | os.PathLike[str] | PlaneClassifier | ArrayLike) -> PlaneClassifier:
    if not isinstance(model, str | os.PathLike):
        return as_classifier(model, None)
    if Path(model).suffix.lower() == ".mat":
        return load_classifier(model)
    return load_model(model, "color-classifier")


def _model(method: str, classifier: PlaneClassifier | None, sample: ColorSample) -> Any:
    if method == "zarella":
        if classifier:
            return Classifier(classifier, SAME_LEVELS)
        return Classifier(_shipped("zarella"), standard_levels(sample))
    return _shipped("components") if method == "classes" else None


@functools.cache
def _shipped(name: str) -> Any:
    return load_model(name)

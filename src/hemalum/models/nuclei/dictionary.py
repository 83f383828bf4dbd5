"""The patch dictionary as a model of nuclei, and training one from a few labels.

Kårsnäs, Dahl and Larsen, "Learning histopathological patterns", J Pathol Inform 2011.
"""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np

from hemalum.core.arrays import RGB, Array, Color, Mask, Patch
from hemalum.core.errors import HemalumError
from hemalum.core.spec import ModelSpec
from hemalum.models.nuclei.contrast import (
    CHANNELS,
    Contrast,
    fit_contrast,
    nearby_peak,
    standardize,
)
from hemalum.models.nuclei.model import Mapper, NucleusMap
from hemalum.models.patches.dictionary import (
    UNLABELED,
    PatchDictionary,
    class_probabilities,
    learn_dictionary,
)
from hemalum.nuclei.separation import THRESHOLD, Rules, separate

WORKING_MPP = 0.5
STRIDE = 2
MAX_CLASSES = 16
AREAS = 4.0, 400.0  # µm²: the range of a standard area
_USUAL_AREA = 30.0  # µm²
# The weight dips inside vesicular nuclei, so paths must run on to the background.
_RULES = Rules(reach=math.inf, shallow=0.25, deep=0.5)
_LEAST_PEAK = 0.45
_CALIBRATION_PIXELS = 3_000_000
_LARGEST_HOLE = 40.0  # µm²


class Example(NamedTuple):
    """A labeled image at the working pixel size.

    Attributes
    ----------
    instances
        One number for each nucleus. 0 is background, or unlabeled if there are `scribbles`.
    scribbles
        uint8: 0 is background, 1 to K a nucleus of that class (1 if there are no classes), and 255
        unlabeled.
    instance_classes
        The class, 1 to K, of each number in `instances`; 255 where it is not known.
    """

    rgb: RGB
    tissue: Mask
    glass: Color
    instances: Array | None = None
    scribbles: Array | None = None
    instance_classes: Array | None = None


@dataclass(frozen=True, eq=False)
class DictionaryModel:
    """A `NucleusModel` whose first four fields are a `PatchDictionary` of standardized color.

    Its label patches hold the background, and then each class of nuclei. `edge` places the
    outline, as a share of the peak probability nearby.
    """

    basis: Array
    mean: Array
    atoms: Array
    labels: Array
    mpp: float
    standard_area: float
    classes: tuple[str, ...] = ()
    edge: float = 0.44
    staining: str = "unclear"
    learned_from: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not (0.1 <= self.mpp <= 2 and AREAS[0] <= self.standard_area <= AREAS[1]):
            raise ValueError("the pixel size or the standard area is out of range")
        if not 0.1 <= self.edge <= 0.9:
            raise ValueError("the edge is out of range")
        named = isinstance(self.classes, tuple) and all(isinstance(c, str) for c in self.classes)
        if not named or len(self.classes) > MAX_CLASSES:
            raise ValueError(f"the classes must be at most {MAX_CLASSES} names")
        self.dictionary.check(channels=CHANNELS, n_classes=1 + max(1, len(self.classes)))
        if self.labels.shape[1] < 3:
            raise ValueError("the patches must be at least 3 x 3 pixels")

    @property
    def dictionary(self) -> PatchDictionary:
        return PatchDictionary(self.basis, self.mean, self.atoms, self.labels)

    @property
    def spec(self) -> ModelSpec:
        outputs = ("probability", "weight", *(["classes"] if self.classes else []))
        learned = self.classes, self.staining, self.learned_from
        return ModelSpec(self.mpp, "standardized contrast", outputs, *learned)

    def adapt(self, patches: Sequence[Patch], glass: Color) -> Mapper:
        """The map for a slide, with its color standardized on `patches`."""
        return partial(_map, self, fit_contrast(patches, glass))


def train_dictionary(
    examples: Sequence[Example],
    *,
    mpp: float = WORKING_MPP,
    classes: Sequence[str] = (),
    patches: int = 200_000,
    seed: int = 0,
) -> DictionaryModel:
    """Learn a model of nuclei from masks, outlines or scribbles.

    Parameters
    ----------
    mpp
        The pixel size of the examples, in µm.
    classes
        Names of the classes of nuclei, such as negative and positive; none for a single class.
    patches
        The most training patches.
    """
    if len(classes) > MAX_CLASSES:
        raise HemalumError(f"{len(classes)} classes of nuclei, but the limit is {MAX_CLASSES}")
    names = ["background", *(classes or ["nucleus"])]
    labels = [pixel_classes(example) for example in examples]
    counts = sum((np.bincount(label.ravel(), minlength=256) for label in labels), np.zeros(256))
    for name, count in zip(names, counts, strict=False):
        if count == 0:
            raise HemalumError(f"no pixel is labeled {name}; every class needs some")
    images = [
        standardize(e.rgb, fit_contrast([Patch(e.rgb, e.tissue)], e.glass), classed=bool(classes))
        for e in examples
    ]
    learned = learn_dictionary(images, labels, n_classes=len(names), patches=patches, seed=seed)
    model = DictionaryModel(*learned, mpp, _USUAL_AREA, tuple(classes))
    outlined = [
        (e, image) for e, image in zip(examples, images, strict=True) if np.any(e.instances)
    ]
    if outlined:
        return _fitted_to_outlines(model, outlined)
    return _fitted_to_scribbles(model, labels, images)


def _map(model: DictionaryModel, contrast: Contrast, rgb: RGB) -> NucleusMap:
    return _map_of(model, standardize(rgb, contrast, classed=bool(model.classes)))


def _relative(shares: Array) -> Array:
    """Probability as a share of its peak nearby, and none where that peak is low.

    A pale nucleus is less probable throughout, which must not make it smaller.
    """
    probability = 1 - shares[..., 0]
    peak = nearby_peak(probability, (9, 9), (3, 3))
    return probability * np.clip((peak - _LEAST_PEAK) * 10 + 0.5, 0, 1) / np.maximum(peak, 0.5)


def _map_of(model: DictionaryModel, image: Array) -> NucleusMap:
    shares = class_probabilities(image, model.dictionary, stride=STRIDE)
    probability = _relative(shares) * (THRESHOLD / model.edge)
    np.clip(probability, 0, 1, out=probability)
    _fill_holes(probability, _LARGEST_HOLE / model.mpp**2)
    # Overlapping patches blur the faint line between two nuclei; the image still shows it.
    weight = probability * np.clip(cv2.blur(image[..., 1], (3, 3)) * 0.4 + 0.6, 0, 1)
    return NucleusMap(
        probability, weight * weight, shares[..., 1:] if model.classes else None, rules=_RULES
    )


def _fill_holes(probability: Array, largest: float) -> None:
    """A patch in the clear middle of a vesicular nucleus sees only background."""
    outside = probability <= THRESHOLD
    _, gaps, stats, _ = cv2.connectedComponentsWithStats(outside.view(np.uint8), connectivity=4)
    left, top, width, height, area = stats.T
    enclosed = (left > 0) & (top > 0) & (left + width < gaps.shape[1]) & (top + height < len(gaps))
    probability[(enclosed & (area < largest)).take(gaps) & outside] = THRESHOLD + 0.1


def pixel_classes(example: Example) -> Array:
    """An example's labels for each pixel, in the form of `Example.scribbles`."""
    shape, instances = example.rgb.shape[:2], example.instances
    if any(part is not None and part.shape != shape for part in (instances, example.scribbles)):
        raise HemalumError("labels must have the size of their image")
    if example.scribbles is not None:
        labels = example.scribbles.astype(np.uint8)
    else:
        labels = np.full(shape, UNLABELED if instances is None else 0, np.uint8)
    if instances is not None:
        inside, known = instances > 0, example.instance_classes
        labels[inside] = 1 if known is None else known[instances[inside]]
        labels[_seams(instances)] = 0
    return labels


def _seams(instances: Array) -> Mask:
    """Where two nuclei all but touch. Taught as background, it is the line that parts them."""
    numbers = instances.astype(np.float64)
    disk = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5))
    lowest = cv2.erode(np.where(instances > 0, numbers, np.inf), disk)
    return (instances > 0) & (cv2.dilate(numbers, disk) != lowest)


def _fitted_to_outlines(
    model: DictionaryModel, outlined: Sequence[tuple[Example, Array]]
) -> DictionaryModel:
    """Take the median area, and the edge at which nuclei cover as much as they do in the labels."""
    masks = [np.asarray(example.instances) for example, _ in outlined]
    areas = [np.unique(mask[mask > 0], return_counts=True)[1] for mask in masks]
    step = 1 + sum(mask.size for mask in masks) // _CALIBRATION_PIXELS
    levels, covered = [], 0
    for (example, image), mask in zip(outlined[::step], masks[::step], strict=True):
        level = _relative(class_probabilities(image, model.dictionary, stride=STRIDE))
        known = True if example.scribbles is None else example.scribbles != UNLABELED
        levels.append(level[known | (mask > 0)])
        covered += int(np.count_nonzero(mask))
    known_levels = np.concatenate(levels)
    edge = float(np.clip(np.quantile(known_levels, 1 - covered / len(known_levels)), 0.3, 0.5))
    return _with_area(dataclasses.replace(model, edge=round(edge, 3)), areas)


def _fitted_to_scribbles(
    model: DictionaryModel, labels: Sequence[Array], images: Sequence[Array]
) -> DictionaryModel:
    """Take the median area of the nuclei that the model finds under the scribbles."""
    areas, usual = [], _USUAL_AREA / model.mpp**2
    for label, image in zip(labels, images, strict=True):
        found = _map_of(model, image)
        nuclei = separate(found.probability, found.weight, standard_area=usual, rules=_RULES)
        marked = nuclei[(label != 0) & (label != UNLABELED)]
        areas.append(np.bincount(nuclei.ravel())[np.unique(marked[marked > 0])])
    return _with_area(model, areas)


def _with_area(model: DictionaryModel, areas: Sequence[Array]) -> DictionaryModel:
    pixels = np.concatenate(areas)
    area = np.median(pixels) * model.mpp**2 if len(pixels) else _USUAL_AREA
    return dataclasses.replace(model, standard_area=float(np.clip(area, *AREAS)))

"""The default learner of regions: a small network on texture and its surroundings."""

import math
from dataclasses import dataclass
from typing import ClassVar

import cv2
import numpy as np

from hemalum.core.arrays import Array
from hemalum.core.planes import UNLABELED
from hemalum.models.perceptron import Perceptron, fit_perceptron
from hemalum.models.regions import features
from hemalum.models.regions.features import CELL, context_features
from hemalum.models.regions.model import RegionModel
from hemalum.models.regions.standard import variants

WORKING_MPP = 1.0
VARIANTS = 9  # with fewer, a model of two slides depends on its luck
SCRIBBLE_VARIANTS = 5  # someone who scribbles waits for the result


@dataclass(frozen=True)
class ContextModel(RegionModel):
    hidden: Array
    output: Array

    margin: ClassVar[int] = features.REACH + 4 * CELL
    step: ClassVar[int] = 2

    def __post_init__(self) -> None:
        super().__post_init__()
        Perceptron(self.hidden, self.output).check(
            features=features.COUNT, classes=len(self.classes)
        )

    def classify(self, image: Array) -> Array:
        planes = context_features(_whole_cells(image))
        rows = planes.reshape(len(planes), -1).T
        shares = Perceptron(self.hidden, self.output).probabilities(rows).T
        height, width = planes.shape[1:]
        size = width * CELL // self.step, height * CELL // self.step
        best, labels = np.zeros(size[::-1], np.float32), np.zeros(size[::-1], np.uint8)
        for index, share in enumerate(shares):
            smooth = cv2.resize(cv2.GaussianBlur(share.reshape(height, width), (5, 5), 0.8), size)
            np.copyto(labels, index, where=smooth > best)
            np.maximum(best, smooth, out=best)
        return labels[: -(-image.shape[0] // self.step), : -(-image.shape[1] // self.step)]


def sample_context(image: Array, labels: Array, *, rows: int, seed: int) -> tuple[Array, Array]:
    """Features and labels of labeled pixels, from a standardized image and random variants of it.

    `rows` is about how many to draw from all variants together. A class that has few
    pixels gets more than its share, so that a short scribble still counts.
    """
    rng = np.random.default_rng(seed)
    image = _whole_cells(image)
    spots = np.flatnonzero(labels != UNLABELED)
    found = labels.ravel()[spots]
    by_class = [spots[found == number] for number in np.unique(found)]
    count = VARIANTS if len(spots) > labels.size / 4 else SCRIBBLE_VARIANTS
    counts = [
        min(len(s), math.ceil(rows / count * max(len(s) / len(spots), 0.1))) for s in by_class
    ]
    drawn, numbers = [np.zeros((0, features.COUNT), np.float32)], [found[:0]]
    for variant in variants(image, count, rng) if len(spots) else ():
        planes = context_features(variant)
        chosen = np.concatenate([rng.choice(s, n) for s, n in zip(by_class, counts, strict=True)])
        y, x = np.divmod(chosen, labels.shape[1])
        drawn.append(features.restain(planes[:, y // CELL, x // CELL].T, rng))
        numbers.append(labels[y, x])
    return np.concatenate(drawn), np.concatenate(numbers)


def fit_context(rows: Array, labels: Array, classes: int, *, groups: int) -> Perceptron:
    """Learn from the rows of `sample_context`, which came from `groups` slides or patients."""
    # The fewer slides were seen, the less any one feature can be trusted on the next.
    noise = float(np.clip(1.4 / math.sqrt(groups), 0.3, 0.8))
    steps = int(np.clip(len(rows) // 40, 400, 1200))
    return fit_perceptron(rows, labels, classes, noise=noise, balanced=True, steps=steps)


def _whole_cells(image: Array) -> Array:
    below, beside = (-side % CELL for side in image.shape[:2])
    return cv2.copyMakeBorder(image, 0, below, 0, beside, cv2.BORDER_REFLECT)

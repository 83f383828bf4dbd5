"""The published learner of regions: a dictionary of 5 x 5 patches.

Kårsnäs, Dahl and Larsen, "Learning histopathological patterns", J Pathol Inform 2011. The
standardized color, the pixel size and the smoothing are ours.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import cv2
import numpy as np

from hemalum.core.arrays import Array
from hemalum.models.patches.dictionary import PatchDictionary, class_probabilities, learn_dictionary
from hemalum.models.regions.model import RegionModel

WORKING_MPP = 2.0
PATCH = 5


@dataclass(frozen=True)
class RegionDictionary(RegionModel):
    basis: Array
    mean: Array
    atoms: Array
    labels: Array

    margin: ClassVar[int] = 48
    step: ClassVar[int] = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        self._dictionary.check(channels=3, n_classes=len(self.classes))

    def classify(self, image: Array) -> Array:
        shares = class_probabilities(image, self._dictionary).transpose(2, 0, 1)
        smooth = [cv2.GaussianBlur(share, (0, 0), 3) for share in shares]
        return np.argmax(smooth, axis=0).astype(np.uint8)

    @property
    def _dictionary(self) -> PatchDictionary:
        return PatchDictionary(self.basis, self.mean, self.atoms, self.labels)


def fit_dictionary(
    images: Sequence[Array], labels: Sequence[Array], classes: int
) -> PatchDictionary:
    """Learn from standardized images, and labels from 0 with 255 for none."""
    return learn_dictionary(images, labels, n_classes=classes, size=PATCH, patches=100_000)

"""The shipped model of regions, which reads the tumor from the network of cell types."""

from dataclasses import dataclass
from typing import ClassVar

import cv2
import numpy as np

from hemalum.core.arrays import Array
from hemalum.models.regions.model import RegionModel


@dataclass(frozen=True)
class TumorRegions(RegionModel):
    """It has no weights of its own.

    Attributes
    ----------
    smoothing
        The σ of a Gaussian over the log odds of tumor, in steps of their map.
    least_odds
        Tumor is where the smoothed log odds are higher.
    """

    smoothing: float
    least_odds: float

    reads: ClassVar[str] = "the log odds of tumor"
    margin: ClassVar[int] = 160
    step: ClassVar[int] = 8

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.classes) != 2 or not 0 < self.smoothing <= 4:
            raise ValueError("two classes are needed, and a smoothing of up to 4 steps")

    def classify(self, image: Array) -> Array:
        return (cv2.GaussianBlur(image, (0, 0), self.smoothing) > self.least_odds).view(np.uint8)

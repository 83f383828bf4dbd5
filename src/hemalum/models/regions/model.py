"""What every learner of regions has in common."""

from dataclasses import dataclass, field
from typing import ClassVar

from hemalum.core.arrays import Array
from hemalum.core.planes import UNLABELED
from hemalum.core.spec import ModelSpec


@dataclass(frozen=True)
class RegionModel:
    """A learned map from an image to classes of regions.

    Attributes
    ----------
    classes, numbers
        Each class's name, and its number in masks.
    mpp
        The pixel size that the model works at, in µm.
    training_mpp
        The training images' pixel size, which stands in where an input has none.
    calibrated
        False if the training images had no pixel size. The model then knows sizes only in pixels,
        and treats every input as having `training_mpp`.
    any_stain
        True if labels lay on colors that on H&E or IHC would be ink, as a trichrome's green does.
    staining, learned_from
        As in `ModelSpec`.
    """

    classes: tuple[str, ...]
    numbers: tuple[int, ...]
    mpp: float
    training_mpp: float
    calibrated: bool
    any_stain: bool
    staining: str = field(default="unclear", kw_only=True)
    learned_from: tuple[str, ...] = field(default=(), kw_only=True)

    reads: ClassVar[str] = "standardized color"
    margin: ClassVar[int]  # working pixels of context that a label can depend on
    step: ClassVar[int]  # working pixels a side that share one label

    def __post_init__(self) -> None:
        require_class_names(self.classes)
        if len(set(self.numbers)) != len(self.classes) or len(self.numbers) != len(self.classes):
            raise ValueError("each class needs a number of its own")
        if not all(isinstance(n, int) and 0 <= n < UNLABELED for n in self.numbers):
            raise ValueError(f"class numbers go from 0 to {UNLABELED - 1}")
        if not 0.01 <= self.training_mpp <= self.mpp <= 1000 or self.mpp * self.step < 1:
            raise ValueError("the pixel size is out of range")

    @property
    def spec(self) -> ModelSpec:
        learned = self.classes, self.staining, self.learned_from
        return ModelSpec(self.mpp, self.reads, ("regions",), *learned)

    def downsample(self, mpp: float | None) -> float:
        """How much to shrink an input with the pixel size `mpp`."""
        return self.mpp / (mpp if mpp and self.calibrated else self.training_mpp)

    def classify(self, image: Array) -> Array:
        """The index into `classes`, as uint8, for each `step` pixels of what it `reads`."""
        raise NotImplementedError


def require_class_names(classes: tuple[str, ...]) -> None:
    named = isinstance(classes, tuple) and all(isinstance(name, str) for name in classes)
    if not named or not 2 <= len(set(classes)) == len(classes) <= UNLABELED:
        raise ValueError(f"2 to {UNLABELED} different class names are needed")

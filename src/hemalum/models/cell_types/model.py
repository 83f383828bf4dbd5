"""What every model of cell types has in common: features of each nucleus, and a head on those."""

from dataclasses import dataclass, field
from functools import partial
from typing import ClassVar

import numpy as np

from hemalum.core.arrays import Array
from hemalum.core.cells import CellTable
from hemalum.core.measure import Measure, Tile
from hemalum.core.spec import ModelSpec
from hemalum.models.perceptron import Perceptron
from hemalum.models.regions.model import require_class_names

TUMOR = "tumor"
FEATURES = "_type_features"  # the column that training reads


@dataclass(frozen=True, eq=False)
class CellTypeModel:
    """A learned map from a tile's nuclei to their types.

    Attributes
    ----------
    unmarked
        The class that stands for nuclei that nobody marked; empty if there is none.
    hidden, output
        The layers of the `Perceptron` that reads `features`.
    staining, learned_from
        As in `ModelSpec`.
    """

    classes: tuple[str, ...]
    unmarked: str
    hidden: Array
    output: Array
    staining: str = field(default="unclear", kw_only=True)
    learned_from: tuple[str, ...] = field(default=(), kw_only=True)

    feature_count: ClassVar[int]
    reads: ClassVar[str]

    def __post_init__(self) -> None:
        require_class_names(self.classes)
        if self.unmarked not in ("", *self.classes):
            raise ValueError("the class of unmarked nuclei is not among the classes")
        self._head.check(features=self.feature_count, classes=len(self.classes))

    @property
    def spec(self) -> ModelSpec:
        outputs = "type_index", "tumor_probability"
        return ModelSpec(1.0, self.reads, outputs, self.classes, self.staining, self.learned_from)

    def adapt(self, staining: str, *, features: bool = False) -> Measure:
        """The measure that types a tile's nuclei, on a slide of that stain.

        It gives `type_index`, into `classes`, and `tumor_probability`, which is NaN if no class is
        named tumor. With `features`, it also gives the column `FEATURES`.
        """
        return partial(self._measure, staining, features)

    def features(self, tile: Tile, staining: str) -> Array:
        """`feature_count` float32 values for each nucleus of a tile that has some."""
        raise NotImplementedError

    def probabilities(self, features: Array) -> Array:
        """For each row of `features`, the probability of each class."""
        return self._head.probabilities(features)

    def prior(self, shares: Array, cells: CellTable, mpp: float, staining: str) -> Array:
        """A factor on each of the cells' `probabilities`, from their stain and their company."""
        return np.ones_like(shares)

    @property
    def _head(self) -> Perceptron:
        return Perceptron(self.hidden, self.output)

    def _measure(self, staining: str, keep_features: bool, tile: Tile) -> dict[str, Array]:
        none = np.zeros((0, self.feature_count), np.float32)
        features = self.features(tile, staining) if len(tile.cells) else none
        shares = self.probabilities(features)
        shares *= self.prior(shares, tile.cells, tile.mpp, staining)
        shares /= shares.sum(axis=1, keepdims=True)
        names = [name.casefold() for name in self.classes]
        tumor = shares[:, names.index(TUMOR)] if TUMOR in names else np.full(len(shares), np.nan)
        columns = {
            "type_index": shares.argmax(axis=1).astype(np.uint8),
            "tumor_probability": tumor.astype(np.float32),
        }
        return columns | {FEATURES: features} if keep_features else columns

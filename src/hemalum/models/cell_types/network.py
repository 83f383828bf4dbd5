"""The shipped model of cell types: a small 8-bit network, read at each nucleus."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import cv2
import numpy as np

from hemalum.core.arrays import Array
from hemalum.core.cells import CellTable
from hemalum.core.errors import HemalumError
from hemalum.core.measure import Tile
from hemalum.models import onnx
from hemalum.models.cell_types import planes
from hemalum.models.cell_types.model import CellTypeModel
from hemalum.models.perceptron import fit_perceptron

CHANNELS = 32  # of the network's map
STEP = 4  # µm from one place on that map to the next
_SQUARE, _VOTERS = 16, 35  # µm: votes are summed in squares, and weighed by a Gaussian of this σ
_NOISE = 0.8  # see `fit_perceptron`
_OVERLOOKED = 0.4  # log odds: a mark is sure, but some unmarked nuclei were only missed


@dataclass(frozen=True, eq=False)
class TypeNetwork(CellTypeModel):
    """A user's model is the shipped one with another head, so it is as blind to the marker.

    Attributes
    ----------
    graph
        An ONNX graph, as uint8. From the bytes `planes`, 1 x H x W x 4, it makes the bytes `map`,
        1 x H/4 x W/4 x `CHANNELS`.
    region
        The weights, and last the bias, that turn the map into the log odds of lying in a tumor.
    lean, vote
        On H&E, and on other stains: what is added to a cell's log odds of the first class, and how
        much of the mean log odds around it is.
    """

    graph: Array
    region: Array
    lean: tuple[float, float] = 0.0, 0.0
    vote: tuple[float, float] = 0.0, 0.0

    feature_count: ClassVar[int] = CHANNELS + 2
    reads: ClassVar[str] = "nuclear outlines and the tissue between"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.graph.dtype != np.uint8 or self.region.shape != (CHANNELS + 1,):
            raise ValueError("the network is not bytes, or does not fit its head of regions")
        if not len(self.lean) == len(self.vote) == 2 or np.abs(self.lean + self.vote).max() > 10:
            raise ValueError("the lean or the vote is out of range")
        self._run(np.zeros((planes.STRIDE, planes.STRIDE, 4), np.uint8))

    def features(self, tile: Tile, staining: str) -> Array:
        cells, scale = tile.cells, tile.mpp / STEP
        found = self._run(planes.of_tile(tile, staining))
        read = _interpolated(found, cells.x * scale, cells.y * scale)
        return np.hstack([read, planes.shapes(cells, tile.mpp)])

    def prior(self, shares: Array, cells: CellTable, mpp: float, staining: str) -> Array:
        # A pale negative is outlined smaller than a positive, and alone would pass for stroma.
        lean, vote = (pair[staining != "H&E"] for pair in (self.lean, self.vote))
        first, prior = shares[:, 0].clip(0.01, 0.99), np.ones_like(shares)
        if vote and len(cells):
            lean = lean + vote * _mean_around(np.log(first / (1 - first)), cells, mpp)
        prior[:, 0] = np.exp(lean)
        return prior

    def tumor_odds(self, tile: Tile, staining: str) -> Array:
        """The log odds of tumor for each square of `STEP` µm. The far edges may overhang."""
        found = self._run(planes.of_tile(tile, staining))
        return found.astype(np.float32) @ self.region[:-1] + self.region[-1]

    def refitted(
        self, rows: Array, labels: Array, classes: tuple[str, ...], *, unmarked: str, clicked: bool
    ) -> "TypeNetwork":
        """A model of other types, from rows of `features` and their indices into `classes`, or -1.

        `clicked` says that nuclei were marked one by one, and not by the area that they lie in.
        """
        # How many of each type someone clicked says nothing, unless most nuclei were looked at.
        known = labels >= 0
        balanced = bool(known.mean() < 0.5)
        hidden, output = fit_perceptron(
            rows[known], labels[known], len(classes), noise=_NOISE, balanced=balanced, steps=400
        )
        if unmarked and clicked:
            output[-1, classes.index(unmarked)] -= _OVERLOOKED
        return TypeNetwork(classes, unmarked, hidden, output, self.graph, self.region)

    @cached_property
    def _graph_bytes(self) -> bytes:
        return self.graph.tobytes()

    def _run(self, seen: Array) -> Array:
        session = onnx.session(self._graph_bytes)
        try:
            (found,) = session.run(["map"], {"planes": seen[None]})
        except Exception as error:  # ONNX Runtime's errors share no narrower base.
            raise HemalumError("the network of cell types failed to run") from error
        shape = 1, seen.shape[0] // STEP, seen.shape[1] // STEP, CHANNELS
        if not (isinstance(found, np.ndarray) and found.shape == shape and found.dtype == np.uint8):
            raise HemalumError("the network of cell types does not give its map in the right size")
        return found[0]


def _mean_around(values: Array, cells: CellTable, mpp: float) -> Array:
    """For each nucleus, the mean of the nuclei's `values` near it."""
    x, y = (axis * mpp / _SQUARE for axis in (cells.x, cells.y))
    x, y = x - int(x.min()), y - int(y.min())
    sums = np.zeros((int(y.max()) + 2, int(x.max()) + 2, 2), np.float32)
    np.add.at(sums, (y.astype(int), x.astype(int)), np.column_stack([values, np.ones_like(values)]))
    spread = cv2.GaussianBlur(sums, (0, 0), _VOTERS / _SQUARE, borderType=cv2.BORDER_CONSTANT)
    total, count = _interpolated(spread, x, y).T
    return total / count


def _interpolated(image: Array, x: Array, y: Array) -> Array:
    """The channels of an image at points, as float32. The first pixel's center is 0.5, 0.5."""
    height, width = image.shape[:2]
    x, y = np.clip(x - 0.5, 0, width - 1), np.clip(y - 0.5, 0, height - 1)
    left, top = x.astype(np.intp), y.astype(np.intp)
    right, bottom = np.minimum(left + 1, width - 1), np.minimum(top + 1, height - 1)
    across, down = (part.astype(np.float32)[:, None] for part in (x - left, y - top))
    upper = image[top, left] * (1 - across) + image[top, right] * across
    lower = image[bottom, left] * (1 - across) + image[bottom, right] * across
    return upper * (1 - down) + lower * down

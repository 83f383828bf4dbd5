"""The shipped model of cell types: small 8-bit networks, read at each nucleus."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import cv2
import numpy as np

from hemalum.core.arrays import Array
from hemalum.core.cells import CellTable
from hemalum.core.errors import HemalumError
from hemalum.core.measure import Tile
from hemalum.core.raster import interpolated
from hemalum.models import onnx
from hemalum.models.cell_types import planes
from hemalum.models.cell_types.model import CellTypeModel
from hemalum.models.perceptron import fit_perceptron

CHANNELS = 32  # of the network's map
HALF = CHANNELS + 3
STEP = 4  # µm from one place on that map to the next
_SQUARE, _VOTERS = 16, 35  # µm: votes are summed in squares, and weighed by a Gaussian of this σ
_NOISE = 0.8  # see `fit_perceptron`
_OVERLOOKED = 0.4  # log odds: a mark is sure, but some unmarked nuclei were only missed


@dataclass(frozen=True, eq=False)
class TypeNetwork(CellTypeModel):
    """Two networks, for H&E and for any other stain. Each pair below is in that order.

    A nucleus's features are in its network's half of the row, which ends in a one. A user's model
    is the shipped one with another head, so it is as blind to the marker.

    Attributes
    ----------
    he_graph, graph
        ONNX graphs, as uint8. From the bytes `planes`, 1 x H x W x 4, each makes the bytes `map`,
        1 x H/4 x W/4 x `CHANNELS`.
    region
        The weights, and last the bias, that turn each map into the log odds of lying in a tumor.
    halves
        The network that each kind of stain goes to: the same for both, if the head knows only one.
    lean, vote
        What is added to a cell's log odds of the first class, and how much of the mean log odds
        around it is.
    """

    he_graph: Array
    graph: Array
    region: Array
    halves: tuple[int, int] = 0, 1
    lean: tuple[float, float] = 0.0, 0.0
    vote: tuple[float, float] = 0.0, 0.0

    feature_count: ClassVar[int] = 2 * HALF
    reads: ClassVar[str] = "nuclear outlines and the tissue between"

    def __post_init__(self) -> None:
        super().__post_init__()
        if {self.he_graph.dtype.name, self.graph.dtype.name} != {"uint8"}:
            raise ValueError("the networks are not bytes")
        if self.region.shape != (2, CHANNELS + 1) or self.halves not in ((0, 1), (0, 0), (1, 1)):
            raise ValueError("the heads do not fit the networks")
        if not len(self.lean) == len(self.vote) == 2 or np.abs(self.lean + self.vote).max() > 10:
            raise ValueError("the lean or the vote is out of range")

    def features(self, tile: Tile, staining: str) -> Array:
        cells, scale, half = tile.cells, tile.mpp / STEP, self._half(staining)
        found = self.run(planes.of_tile(tile, as_he=not half), half)
        rows = np.zeros((len(cells), 2, HALF), np.float32)
        rows[:, half, :CHANNELS] = interpolated(found, cells.x * scale, cells.y * scale)
        rows[:, half, CHANNELS:-1], rows[:, half, -1] = planes.shapes(cells, tile.mpp), 1
        return rows.reshape(len(cells), -1)

    def prior(self, shares: Array, cells: CellTable, mpp: float, staining: str) -> Array:
        # A pale negative is outlined smaller than a positive, and alone would pass for stroma.
        lean, vote = (pair[self._half(staining)] for pair in (self.lean, self.vote))
        first, prior = shares[:, 0].clip(0.01, 0.99), np.ones_like(shares)
        votes = _mean_around(np.log(first / (1 - first)), cells, mpp) if vote and len(first) else 0
        prior[:, 0] = np.exp(lean + vote * votes)
        return prior

    def tumor_odds(self, tile: Tile, staining: str) -> Array:
        """The log odds of tumor for each square of `STEP` µm. The far edges may overhang."""
        half = self._half(staining)
        found = self.run(planes.of_tile(tile, as_he=not half), half)
        return found.astype(np.float32) @ self.region[half, :-1] + self.region[half, -1]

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
        learned = np.flatnonzero(rows[known, HALF - 1 :: HALF].any(axis=0)).tolist()
        networks = self.he_graph, self.graph, self.region, (learned[0], learned[-1])
        return TypeNetwork(classes, unmarked, hidden, output, *networks)

    def _half(self, staining: str) -> int:
        return self.halves[staining != "H&E"]

    @cached_property
    def _graphs(self) -> tuple[bytes, bytes]:
        return self.he_graph.tobytes(), self.graph.tobytes()

    def run(self, seen: Array, half: int) -> Array:
        """One network's map of some `planes.input_planes`."""
        session = onnx.session(self._graphs[half])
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
    total, count = interpolated(spread, x, y).T
    return total / count

"""A measure: a function of a tile's nuclei and pixels that gives columns."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from hemalum.core.arrays import RGB, Array, Color
from hemalum.core.cells import CellTable
from hemalum.core.ragged import Ragged
from hemalum.core.raster import fill


@dataclass(frozen=True, eq=False)
class Tile:
    """Pixels of `mpp` µm, and the nuclei in them.

    Attributes
    ----------
    cells
        The columns so far, in the tile's own pixels.
    spans
        Each nucleus's pixels, as runs: a row, a first column and one past the last.
    maps
        The nucleus model's outputs, by name.
    """

    rgb: RGB
    glass: Color
    mpp: float
    cells: CellTable
    spans: Ragged
    maps: Mapping[str, Array] = field(default_factory=dict)

    @property
    def probability(self) -> Array:
        return self.maps["probability"]

    @cached_property
    def labels(self) -> Array:
        """int32: each pixel's row in `cells` plus one, or 0."""
        rows = np.arange(1, len(self.cells) + 1, dtype=np.int32)
        return fill(self.spans, self.rgb.shape[:2], rows)

    def select(self, rows: Array) -> "Tile":
        return replace(self, cells=self.cells.select(rows), spans=self.spans.select(rows))

    def measured(self, measures: Iterable["Measure"]) -> "Tile":
        """The tile with more columns. Each measure sees those of the ones before it."""
        tile = replace(self)
        for measure in measures:
            columns = dict(measure(tile))
            whole = columns.pop("cell_outlines", tile.cells.cell_outlines)
            # In place, so that `labels` is drawn once for all.
            tile.__dict__["cells"] = replace(
                tile.cells.with_columns(**columns), cell_outlines=whole
            )
        return tile


# A column has a value for each cell, also where there are none. It reaches `nuclei.csv` unless its
# name begins with `_`. The key `cell_outlines` takes the whole cells' polygons, as a `Ragged`.
Measure: TypeAlias = Callable[[Tile], Mapping[str, Any]]

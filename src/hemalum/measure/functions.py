"""Users' own measures: a function of one nucleus's mask and pixels becomes a column."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from hemalum.core.arrays import RGB, Array, Mask
from hemalum.core.errors import UsageError
from hemalum.core.measure import Measure, Tile
from hemalum.core.ragged import Ragged
from hemalum.core.raster import fill

NucleusFunction: TypeAlias = Callable[[Mask, RGB], float]


def per_nucleus(functions: Sequence[NucleusFunction]) -> Measure:
    """A column for each function, under its name. A nucleus that holds no pixel gets NaN."""
    names = [getattr(function, "__name__", "") for function in functions]
    if not all(map(callable, functions)) or "" in names or len(set(names)) < len(names):
        raise UsageError("measures takes functions f(mask, rgb), each with a name of its own")

    def measure(tile: Tile) -> dict[str, Array]:
        columns = {name: np.full(len(tile.cells), np.nan) for name in names}
        for row in np.flatnonzero(tile.spans.lengths).tolist():
            spans = tile.spans.row(row)
            (top, left, _), (last, _, right) = spans.min(axis=0), spans.max(axis=0)
            rgb = tile.rgb[top : last + 1, left:right]
            own = Ragged(spans - np.array([top, left, left]), np.array([0, len(spans)]))
            mask = fill(own, rgb.shape[:2], np.ones(1, bool))
            for name, function in zip(names, functions, strict=True):
                value = function(mask.copy(), rgb.copy())
                try:
                    columns[name][row] = value
                except (TypeError, ValueError):
                    raise UsageError(f"the measure {name} must return one number") from None
        return columns

    return measure

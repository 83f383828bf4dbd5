"""The one aggregator: counts of pixels or of cells, for a slide and for each of its parts."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from hemalum.core.arrays import Array
from hemalum.pipeline.context import SlideContext
from hemalum.pipeline.job import Outcome, Row


class Counts(NamedTuple):
    """One tile's counts: in all, by the index of each piece, and by part of the selection."""

    total: Array
    pieces: Mapping[int, Array]
    parts: Mapping[int, Array]


class Tally:
    def __init__(self, context: SlideContext, *shape: int) -> None:
        self._context = context
        self._parts = context.selection.parts if context.selection else ()
        self.total = np.zeros(shape, np.int64)
        self.by_piece = np.zeros((len(context.pieces.rows), *shape), np.int64)
        self.by_part = np.zeros((len(self._parts), *shape), np.int64)

    def add(self, counts: Counts) -> None:
        self.total += counts.total
        for table, rows in ((self.by_piece, counts.pieces), (self.by_part, counts.parts)):
            for row, count in rows.items():
                table[row] += count

    def outcome(self, figures: Callable[[Array], Row]) -> Outcome:
        """The `figures` of the slide's counts, of each piece's and of each annotation's."""
        context = self._context
        pieces = zip(context.pieces.rows, self.by_piece, strict=True)
        return Outcome(
            figures(self.total),
            checks=context.checks(),
            details=context.details(),
            pieces=[row | figures(counts) for row, counts in pieces],
            annotations=[
                {"kind": part.kind, "annotation": part.name, "class": part.class_name} | figures(n)
                for part, n in zip(self._parts, self.by_part, strict=True)
            ],
            estimated_mpp=None if context.slide.mpp else context.mpp,
        )

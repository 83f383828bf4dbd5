"""The one aggregator: counts of pixels or of cells, for a slide and for each of its parts."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from hemalum.core.arrays import Array, Box, Mask
from hemalum.pipeline.context import SlideContext
from hemalum.pipeline.job import Outcome, Row


class Counts(NamedTuple):
    """Some counts: in all, by the index of each piece, and by part of the selection."""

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

    @property
    def rows(self) -> Array:
        """The counts of the slide, then of each piece, then of each part."""
        return np.concatenate([self.total[None], self.by_piece, self.by_part])

    def outcome(self, figures: Callable[..., Row], *others: list) -> Outcome:
        """The `figures` of each of `rows`, which are also given that row's item of `others`."""
        context = self._context
        total, *rest = map(figures, self.rows, *others)
        pieces, parts = rest[: len(self.by_piece)], rest[len(self.by_piece) :]
        return Outcome(
            total,
            checks=context.checks(),
            details=context.details(),
            pieces=[row | own for row, own in zip(context.pieces.rows, pieces, strict=True)],
            annotations=[
                {"kind": part.kind, "annotation": part.name, "class": part.class_name} | own
                for part, own in zip(self._parts, parts, strict=True)
            ],
            estimated_mpp=None if context.slide.mpp else context.mpp,
        )


def areas_of(context: SlideContext, analyzed: Mask) -> list[float | None]:
    """For each of a tally's `rows`, the mm² of it that a mask on the overview holds.

    They are None unless the pixel size is known, and not just estimated.
    """
    slide, selection, tally = context.slide, context.selection, Tally(context)
    if slide.mpp is None:
        return [None] * len(tally.rows)
    whole = Box(0, 0, *analyzed.shape[::-1])
    parts = selection.part_masks(whole, context.tissue.downsample) if selection else ()
    pieces = np.bincount(context.pieces.labels[analyzed])[1:]
    by_part = {part: (analyzed[window] & inside).sum() for part, window, inside in parts}
    tally.add(Counts(analyzed.sum(), dict(enumerate(pieces)), by_part))
    return (tally.rows * context.pixel_mm2).tolist()

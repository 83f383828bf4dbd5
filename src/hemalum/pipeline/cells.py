"""The gather of jobs that find nuclei: numbering them, choosing those that count, and tallying."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from hemalum.core.arrays import Array, Mask
from hemalum.core.cells import CellTable
from hemalum.core.errors import UsageError
from hemalum.core.marker import Marker
from hemalum.io.nucleus_files import published
from hemalum.io.nucleus_store import NucleusStore
from hemalum.pipeline.context import SlideContext
from hemalum.pipeline.detection import Batch, Detector
from hemalum.pipeline.job import Outcome
from hemalum.pipeline.stained_area import stained_share
from hemalum.pipeline.tally import Counts, Tally, areas_of
from hemalum.scoring.counting import GRADES, TUMOR, Counting, count_by_group, count_cells

ALL = "all"
_COUNTED_BY = ("counted", "type_index", "grade")
_HELD = ("x", "y", "type_index", "grade")  # in memory for the whole slide, beside what is added


@dataclass(frozen=True)
class SlideCells:
    """A slide's cells. `store` has every column, a batch at a time.

    Attributes
    ----------
    points
        All cells at once, with `x`, `y`, `type_index`, `grade`, `piece` and `counted`. Any column
        that a later step adds here reaches the files. Those that are `_outside` the selection were
        found for the sake of a margin, and are in no other figure.
    members
        The rows of `points` in each part of the selection.
    analyzed
        On the overview, the tissue that the cells come from.
    stained
        The points of the analyzed area that hold chromogen, and all of them.
    """

    detector: Detector
    counting: Counting
    store: NucleusStore
    points: CellTable
    members: Mapping[int, Array]
    analyzed: Mask
    stained: Tally
    widen: bool = False

    @property
    def context(self) -> SlideContext:
        return self.detector.context

    def with_columns(self, **columns: Array) -> "SlideCells":
        return replace(self, points=self.points.with_columns(**columns))

    def counts(self, rows: Array) -> Array:
        """The counts of some rows of `points`, as `Counting` takes them."""
        inside = ~self.points["_outside"][rows]
        counted, types, grades = (self.points[key][rows][inside] for key in _COUNTED_BY)
        return count_cells(counted, types, grades, len(self.counting.types))

    @cached_property
    def tally(self) -> Tally:
        tally = Tally(self.context, 2, len(self.counting.types), GRADES)
        inside = ~self.points["_outside"]
        piece, counted, types, grades = (self.points[k][inside] for k in ("piece", *_COUNTED_BY))
        groups = len(tally.by_piece) + 1  # the first holds the cells of no piece
        pieces = count_by_group(piece, groups, counted, types, grades, len(self.counting.types))
        parts = {part: self.counts(rows) for part, rows in self.members.items()}
        tally.add(Counts(pieces.sum(axis=0), dict(enumerate(pieces[1:])), parts))
        return tally

    def outcome(self) -> Outcome:
        """The figures, with the counts behind them so that results can be pooled and corrected."""
        areas = areas_of(self.context, self.analyzed)
        outcome, tally = self.tally.outcome(self.counting.figures, areas), self.tally
        if self.counting.marker:
            rows = [outcome.figures, *outcome.pieces, *outcome.annotations]
            for row, counts in zip(rows, self.stained.rows, strict=True):
                row["stained_share"] = stained_share(counts)
        outcome.details["counting"] = self.counting.to_json()
        outcome.details["counts"] = {
            "total": tally.total.tolist(),
            "pieces": tally.by_piece.tolist(),
            "annotations": tally.by_part.tolist(),
        }
        return outcome

    def published(self, batch: CellTable) -> CellTable:
        """Some of the stored cells, with the columns of `nuclei.csv`."""
        context, rows = self.context, batch.id - 1
        added = {k: column[rows] for k, column in self.points.columns.items() if k not in _HELD}
        cells = batch.with_category("type", batch.type_index, self.counting.types)
        cells = replace(
            cells.with_columns(**added), categories={**cells.categories, **self.points.categories}
        )
        if context.tma:
            names = [row["piece"] for row in context.pieces.rows]
            cells = cells.with_category("piece", cells.piece - 1, names)
        parts = context.selection.parts if context.selection else ()
        cells = cells.with_category("region", self._regions[rows], [part.name for part in parts])
        with_dab = bool(self.counting.marker) or context.staining == "H-DAB"
        return published(cells, context.slide.mpp, with_dab=with_dab)

    @cached_property
    def _regions(self) -> Array:
        """Each cell's last part, since an annotation comes after its class and says more."""
        regions = np.full(len(self.points), -1, np.int32)
        for part in sorted(self.members):
            regions[self.members[part]] = part
        return regions


def counting_of(detector: Detector, marker: Marker | None, cells: str | None) -> Counting:
    """What to count: the types that `within` chose, or else `cells`, or else the marker's own."""
    selection, types = detector.context.selection, tuple(detector.types.classes)
    place = selection.description if selection else ""
    if selection and selection.type_model:
        if cells not in (None, ALL):
            raise UsageError("with a cell-types model in --within, choose the cells with --class")
        return Counting(types, selection.counted_types, "nuclei", place, marker, of_tumor=True)
    wanted = cells or (marker.cells if marker else ALL)
    if wanted not in (*types, ALL):
        raise UsageError(f"the cells to count are {', '.join(types)} or all, not {wanted!r}")
    # A marker file may define its categories on other cells than the tumor's.
    own = bool(marker and marker.categories and wanted == marker.cells)
    if wanted == ALL:
        # Whoever counts every cell in an area that they chose vouches for that area.
        return Counting(types, types, "nuclei", place, marker, of_tumor=own or bool(selection))
    of_tumor = own or wanted == TUMOR
    return Counting(types, (wanted,), f"{wanted} cells", place, marker, of_tumor=of_tumor)


def gather_cells(
    detector: Detector,
    batches: Iterable[Batch],
    counting: Counting,
    folder: Path | None = None,
    *,
    widen: bool = False,
) -> SlideCells:
    """Take in all batches. `folder` holds the overflow, and `widen` is that of `counted`."""
    context, store = detector.context, NucleusStore(folder)
    held, members, stained = [], defaultdict(list), Tally(context, 2)
    for cells, parts, points_stained in batches:
        if points_stained:
            stained.add(points_stained)
        for part, rows in parts.items():
            members[part].append(rows + store.count)
        store.add(cells)
        held.append(_held(cells, context))
    points = CellTable.concatenate(held)
    cores = points.piece if context.tma else None
    counted = counting.counted(points.type_index, ~points["_outside"], cores, widen=widen)
    return SlideCells(
        detector,
        counting,
        store,
        points.with_columns(counted=counted),
        {part: np.concatenate(rows) for part, rows in members.items()},
        context.analyzed,
        stained,
        widen,
    )


def _held(cells: CellTable, context: SlideContext) -> CellTable:
    return CellTable.of(
        x=cells.x.astype(np.float32),
        y=cells.y.astype(np.float32),
        type_index=cells.type_index,
        grade=cells.columns.get("grade", np.zeros(len(cells), np.uint8)),
        piece=context.piece_at(cells.x, cells.y).astype(np.int32),
        _outside=cells.columns.get("_outside", np.zeros(len(cells), bool)),
    )

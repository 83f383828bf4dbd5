"""The gather of jobs that find nuclei: numbering, tallying and writing them."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hemalum.core.arrays import Array, Box
from hemalum.core.cells import CellTable
from hemalum.io.nucleus_files import published, write_cells
from hemalum.io.nucleus_store import NucleusStore
from hemalum.io.ome import EncodedTile, encode_tile, id_dtype, write_pyramid
from hemalum.pipeline.detection import Batch, Detector, Step
from hemalum.pipeline.job import Run
from hemalum.pipeline.labels import TILE
from hemalum.pipeline.tally import Counts, Tally
from hemalum.pipeline.tiles import grid

GRADES = 4


@dataclass(frozen=True)
class SlideCells:
    """A slide's cells. Only `points` is held whole; the tally has a bin for each grade."""

    detector: Detector
    store: NucleusStore
    points: CellTable
    tally: Tally
    with_dab: bool

    def published(self, cells: CellTable) -> CellTable:
        """A batch with the columns of `nuclei.csv`."""
        return published(cells, self.detector.context.slide.mpp, with_dab=self.with_dab)

    def write(self, folder: Path) -> None:
        write_cells(folder, map(self.published, self.store))

    def write_labels(self, folder: Path) -> None:
        """Write `nuclei.tif`."""
        slide, dtype = self.detector.context.slide, id_dtype(self.store.count)

        def tile(box: Box) -> tuple[Box, EncodedTile | None]:
            labels = self.store.labels(box)
            return box, encode_tile(labels.astype(dtype), kind="labels") if labels.any() else None

        write_pyramid(
            folder / "nuclei.tif",
            Run(self.detector.run.workers).map(tile, grid(slide.bounds(), TILE)),
            width=slide.width,
            height=slide.height,
            mpp=slide.mpp,
            kind="labels",
            dtype=dtype,
        )


def gather_cells(
    detector: Detector, grade: Step | None = None, folder: Path | None = None
) -> SlideCells:
    """Run all tiles. `grade` adds the column of that name, and `folder` takes the overflow."""
    context = detector.context
    store, tally, points = NucleusStore(folder), Tally(context, GRADES), []
    for batch in detector.batches(grade):
        cells = batch.cells
        store.add(cells)
        grades = cells.grade if grade else np.zeros(len(cells), np.uint8)
        tally.add(_counts(batch, grades, context.piece_at(cells.x, cells.y)))
        points.append(CellTable.of(x=cells.x.astype("f4"), y=cells.y.astype("f4"), grade=grades))
    with_dab = bool(grade) or context.staining == "H-DAB"
    return SlideCells(detector, store, CellTable.concatenate(points), tally, with_dab)


def _counts(batch: Batch, bins: Array, pieces: Array) -> Counts:
    def count(rows: Array | slice) -> Array:
        return np.bincount(bins[rows], minlength=GRADES)

    by_piece = {n - 1: count(pieces == n) for n in np.unique(pieces).tolist() if n}
    return Counts(count(slice(None)), by_piece, {p: count(r) for p, r in batch.members.items()})

"""Writing a slide's cells, with every core at work."""

from pathlib import Path

import numpy as np

from hemalum.core.arrays import Box
from hemalum.core.ragged import Ragged
from hemalum.core.raster import spans_of
from hemalum.io.cell_arrays import CellArrays, write_cell_arrays
from hemalum.io.nucleus_files import CellText, cell_text, write_cells
from hemalum.io.ome import EncodedTile, encode_tile, id_dtype, write_pyramid
from hemalum.pipeline.cells import SlideCells
from hemalum.pipeline.job import Run
from hemalum.pipeline.labels import TILE
from hemalum.pipeline.tiles import grid
from hemalum.scoring.zones import TumorGrid


def write_tables(cells: SlideCells, folder: Path) -> None:
    """Write `nuclei.csv` and `nuclei.geojson`."""

    def text(batch: int) -> CellText:
        return cell_text(cells.published(cells.store[batch]))

    write_cells(folder, Run(cells.detector.run.workers).map(text, range(len(cells.store))))


def write_arrays(cells: SlideCells, sought: TumorGrid | None, folder: Path) -> None:
    """Write `cells.npz`."""
    context, analyzed = cells.context, cells.analyzed
    selection, downsample = context.selection, context.tissue.downsample
    parts = selection.parts if selection else ()
    spans = [Ragged.of(np.zeros((0, 3), np.int32), np.zeros(1, int))] * len(parts)
    whole = Box(0, 0, *analyzed.shape[::-1])
    for part, (down, across), inside in (
        selection.part_masks(whole, downsample) if selection else ()
    ):
        own = spans_of(analyzed[down, across] & inside, 1)
        corner = np.array([down.start, across.start, across.start], np.int32)
        spans[part] = Ragged(own.values + corner, own.offsets)
    pieces = spans_of(context.pieces.labels * analyzed, len(context.pieces.rows))
    none = np.zeros(0, np.int32)
    members = [cells.members.get(part, none) for part in range(len(parts))]
    arrays = CellArrays(
        cells.points,
        Ragged.of(
            np.concatenate([none, *members], dtype="i4"), np.fromiter(map(len, members), int)
        ),
        np.array([part.type_index for part in parts], int),
        Ragged.concatenate([spans_of(analyzed, 1), pieces, *spans]),
        downsample,
        context.pixel_mm2,
        cells.detector.mpp,
        cells.widen,
        sought,
    )
    write_cell_arrays(folder, arrays)


def write_labels(cells: SlideCells, folder: Path) -> None:
    """Write `nuclei.tif`."""
    slide, dtype = cells.context.slide, id_dtype(cells.store.count)

    def tile(box: Box) -> tuple[Box, EncodedTile | None]:
        labels = cells.store.labels(box)
        return box, encode_tile(labels.astype(dtype), kind="labels") if labels.any() else None

    write_pyramid(
        folder / "nuclei.tif",
        Run(cells.detector.run.workers).map(tile, grid(slide.bounds(), TILE)),
        width=slide.width,
        height=slide.height,
        mpp=slide.mpp,
        kind="labels",
        dtype=dtype,
    )

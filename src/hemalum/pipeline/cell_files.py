"""Writing a slide's cells, with every core at work."""

from pathlib import Path

from hemalum.core.arrays import Box
from hemalum.io.nucleus_files import CellText, cell_text, write_cells
from hemalum.io.ome import EncodedTile, encode_tile, id_dtype, write_pyramid
from hemalum.pipeline.cells import SlideCells
from hemalum.pipeline.job import Run
from hemalum.pipeline.labels import TILE
from hemalum.pipeline.tiles import grid


def write_tables(cells: SlideCells, folder: Path) -> None:
    """Write `nuclei.csv` and `nuclei.geojson`."""

    def text(batch: int) -> CellText:
        return cell_text(cells.published(cells.store[batch]))

    write_cells(folder, Run(cells.detector.run.workers).map(text, range(len(cells.store))))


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

"""`cells.npz`: all that it takes to count a result's cells again, without its slide."""

import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely

from hemalum.core.arrays import Array, Box
from hemalum.core.cells import CellTable
from hemalum.core.errors import HemalumError
from hemalum.core.ragged import Ragged
from hemalum.core.raster import fill, spans_of
from hemalum.scoring.zones import TumorGrid

CELL_ARRAYS = "cells.npz"
_COLUMNS = ("x", "y", "type_index", "grade", "piece", "_outside")


class CellArrays(NamedTuple):
    """One result's cells, in the order of `nuclei.csv`, and the areas that they lie in."""

    points: CellTable
    members: Ragged  # the rows of `points` in each part of the selection
    part_types: Array  # the type that makes a cell a part's, or -1 where its place does
    spans: Ragged  # on the overview: the analyzed tissue, then that of each piece and each part
    downsample: float  # of the overview
    pixel_mm2: float  # of the overview; NaN unless the pixel size is known
    mpp: float  # known, estimated or assumed
    widen: bool  # as `Counting.counted` takes it
    grid: TumorGrid | None


def write_cell_arrays(folder: Path, cells: CellArrays) -> None:
    arrays = cells._asdict()
    points = arrays.pop("points")
    if grid := arrays.pop("grid"):
        drawn = np.frombuffer(b"" if grid.drawn is None else grid.drawn.wkb, np.uint8)
        arrays |= {"window": grid.window, "drawn": drawn, "margin": grid.margin or 0.0}
        arrays["grid"] = spans_of(grid.pieces, int(grid.pieces.max(initial=0)))
    for name in [name for name, value in arrays.items() if isinstance(value, Ragged)]:
        arrays[name], arrays[f"{name}_offsets"] = arrays[name]
    np.savez(folder / CELL_ARRAYS, **arrays, **{name: points[name] for name in _COLUMNS})


def read_cell_arrays(folder: Path) -> CellArrays:
    try:
        with np.load(folder / CELL_ARRAYS) as saved:
            return CellArrays(
                CellTable.of(**{name: saved[name] for name in _COLUMNS}),
                Ragged(saved["members"], saved["members_offsets"]),
                saved["part_types"],
                Ragged(saved["spans"], saved["spans_offsets"]),
                **{name: saved[name].item() for name in CellArrays._fields[4:-1]},
                grid=_grid(saved) if "grid" in saved else None,
            )
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise HemalumError(
            f"{folder / CELL_ARRAYS} is gone or damaged; delete it, and run the command again"
        ) from error


def _grid(saved: Mapping[str, Array]) -> TumorGrid:
    window, spans = Box(*saved["window"].tolist()), Ragged(saved["grid"], saved["grid_offsets"])
    numbers = np.arange(1, len(spans.offsets), dtype=np.min_scalar_type(len(spans.offsets)))
    pieces = fill(spans, (window.height, window.width), numbers)
    drawn = shapely.from_wkb(saved["drawn"].tobytes() or None)
    return TumorGrid(pieces, window, drawn, saved["margin"].item() or None, saved["mpp"].item())

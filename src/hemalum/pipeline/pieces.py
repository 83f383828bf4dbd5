"""Separate pieces of tissue, and the cores of a tissue array."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from hemalum.core.arrays import Array
from hemalum.pipeline.job import Row
from hemalum.tissue.outline import Tissue

if TYPE_CHECKING:
    from hemalum.io.tma_map import CoreMap


@dataclass(frozen=True)
class TissueArray:
    """Asks for pieces to be named by grid position, and joined to a map if there is one."""

    map: "CoreMap | None" = None

    def figures(self, pieces: list[Row]) -> Row:
        missing = sum(piece["status"] == "missing" for piece in pieces)
        return {"cores": len(pieces) - missing, "missing_cores": missing}


class Pieces(NamedTuple):
    labels: Array  # on the overview
    rows: list[Row]  # row i names and places label i + 1
    checks: tuple[str, ...] = ()


def name_pieces(tissue: Tissue, mpp: float | None, tma: TissueArray | None) -> Pieces:
    """Number the pieces in reading order, or name the places of an array."""
    if tma is None:
        rows = _measured(tissue.pieces, int(tissue.pieces.max()), tissue.downsample, mpp)
        return Pieces(tissue.pieces, rows)
    from hemalum.tissue.grid import find_grid  # it needs SciPy, which is slow to import

    grid = find_grid(tissue.pieces, shape=tma.map.shape if tma.map else None)
    rows = _measured(grid.labels, len(grid.cores), tissue.downsample, mpp)
    for row, core in zip(rows, grid.cores, strict=True):
        x, y = round(core.x * tissue.downsample), round(core.y * tissue.downsample)
        row.update(piece=core.name, x=x, y=y, status="ok" if core.present else "missing")
        row["map"] = tma.map.cores.get(core.name, {}) if tma.map else {}
    checks = grid.checks
    # Arrays are built with empty places off center, to show which way up they lie.
    present = [core.name for core in grid.cores if core.present]
    if tma.map and (unmapped := list(filter(tma.map.leaves_empty, present))):
        checks += (
            f"There is tissue at {', '.join(unmapped)}, where the map has none. If the section is "
            "turned or mirrored, every name is wrong: check them on the overview.",
        )
    return Pieces(grid.labels, rows, checks)


def _measured(labels: Array, count: int, downsample: float, mpp: float | None) -> list[Row]:
    rows, columns = np.nonzero(labels)
    numbers = labels[rows, columns]
    cells, x, y = (
        np.bincount(numbers, weights, count + 1)[1:].tolist() for weights in (None, columns, rows)
    )
    return [
        {
            "piece": index + 1,
            "x": round((x[index] / max(1, size) + 0.5) * downsample),
            "y": round((y[index] / max(1, size) + 0.5) * downsample),
            "tissue_area_mm2": mpp and round(size * (downsample * mpp / 1000) ** 2, 6),
        }
        for index, size in enumerate(cells)
    ]

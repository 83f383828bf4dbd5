"""The part of the gather that places a slide's cells against its tumor's edge."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
import shapely

from hemalum.core.arrays import Array, Box
from hemalum.core.cells import CellTable
from hemalum.core.geometry import rasterize
from hemalum.pipeline.cells import SlideCells
from hemalum.pipeline.context import SlideContext
from hemalum.pipeline.drawn_tumor import drawn_tumor, left_out
from hemalum.pipeline.job import Outcome, Row
from hemalum.scoring.counting import TUMOR, Counting, column_names, count_cells
from hemalum.scoring.tumor_edge import STEP_MICRONS
from hemalum.scoring.zones import (
    GRID_ERROR,
    OUTER,
    REPORTED,
    ZONE_NAMES,
    Places,
    TumorGrid,
    locate_cells,
    stroma_figures,
)

NO_TUMOR = "No tumor was found, so there is no core and no margin."
NO_EDGE = "The tumor meets no other tissue, so there is no margin."
ESTIMATED = "The margin's width rests on an estimated pixel size; give --mpp."


@dataclass(frozen=True)
class Zones:
    """A slide's cells, with their places as columns. Without `places` no tumor could be sought."""

    cells: SlideCells
    places: Places | None = None
    grid: TumorGrid | None = None

    @property
    def window(self) -> Box:
        """Where `places.zone_map` lies, on the slide shrunk by `step`."""
        return self.grid.window if self.grid else Box(0, 0, 0, 0)

    @property
    def step(self) -> float:
        return STEP_MICRONS / self.cells.detector.mpp

    @property
    def is_drawn(self) -> bool:
        return self.grid is not None and self.grid.drawn is not None

    def add_to(self, outcome: Outcome) -> None:
        cells, margin = self.cells, self.cells.detector.margin
        if self.places is None:
            outcome.checks += ["There are no zones: no tumor is drawn or typed."] * bool(margin)
            return
        outcome.details["tumor_edge"] = "drawn" if self.is_drawn else "cell types"
        facts = {"is_array": bool(cells.context.tma), "has_size": bool(cells.context.slide.mpp)}
        add_zones(outcome, cells.points, self.places, cells.counting, margin, **facts)


def add_zones(
    outcome: Outcome,
    points: CellTable,
    places: Places,
    counting: Counting,
    margin: float | None,
    *,
    is_array: bool,
    has_size: bool,
) -> None:
    """Add the tumor's figures to the slide's and to each piece's, and the rows of zones."""

    def mm2(squares: Array) -> float | None:
        return round(int(squares.sum()) * (STEP_MICRONS / 1000) ** 2, 6) if has_size else None

    pieces = [slice(n, n + 1) for n in range(1, len(outcome.pieces) + 1)]
    whole = slice(None)
    immune = points.piece[_is_type(points, counting, "immune") & places.in_stroma]
    knows_immune = "immune" in column_names(counting.types)
    counts = np.bincount(immune)
    for row, part in zip([outcome.figures, *outcome.pieces], [whole, *pieces], strict=True):
        areas = mm2(places.tumor_area[part]), mm2(places.stroma_area[part])
        row |= stroma_figures(*areas, int(counts[part].sum()) if knows_immune else None)
    if not margin:
        return
    names = [row["piece"] for row in outcome.pieces]
    # The cores of an array are different patients.
    cases = zip([{"piece": name} for name in names], pieces, strict=True)
    rows = [
        {"zone": name, **case, "analyzed_area_mm2": mm2(places.zone_areas[part, zones])}
        for case, part in (cases if is_array else [({}, whole)])
        for name, zones in REPORTED.items()
    ]
    outcome.zones, outcome.details["counts"]["zones"] = count_zones(rows, counting, points, names)
    if not places.tumor_area.any():
        outcome.checks.append(NO_TUMOR)
    elif not places.zone_areas[:, OUTER].any():
        outcome.checks.append(NO_EDGE)
    elif not has_size:
        outcome.checks.append(ESTIMATED)


def find_zones(cells: SlideCells) -> Zones:
    """Measure from the tumor that `--within` chose, or else from the one that its cells make."""
    context, mpp, margin = cells.context, cells.detector.mpp, cells.detector.margin
    drawn, step = drawn_tumor(context), STEP_MICRONS / mpp
    if drawn is None and TUMOR not in column_names(cells.counting.types):
        return Zones(cells)
    window = _window(context, step, ((margin or 0) + 3 * GRID_ERROR) / STEP_MICRONS)
    # What was not analyzed has no cells to tell its kind, so it is as unknown as glass.
    known = context.analyzed if drawn is None else context.tissue.mask
    labels = context.pieces.labels.astype(np.min_scalar_type(len(context.pieces.rows))) * known
    pieces = context.tissue.enlarge(labels, window, step)
    pieces[rasterize(left_out(context), window, step)] = 0
    grid = TumorGrid(pieces, window, drawn, margin, mpp)
    points, places = locate(grid, cells.points, cells.counting)
    if not context.slide.mpp:
        points = points.with_columns(tumor_distance_um=np.full(len(points), np.nan))
    return Zones(replace(cells, points=points), places, grid)


def locate(grid: TumorGrid, points: CellTable, counting: Counting) -> tuple[CellTable, Places]:
    """The cells with their distance to the tumor's edge and any zone, and where the tumor lies."""
    mpp, drawn = grid.mpp, grid.drawn
    left, top = grid.window.x * STEP_MICRONS, grid.window.y * STEP_MICRONS
    places = locate_cells(
        grid.pieces,
        points.x * mpp - left,
        points.y * mpp - top,
        points.piece,
        _is_type(points, counting, TUMOR),
        None if drawn is None else shapely.transform(drawn, lambda xy: xy * mpp - (left, top)),
        grid.margin,
    )
    measured = np.isfinite(places.distance)
    points = points.with_columns(tumor_distance_um=np.where(measured, places.distance, np.nan))
    return points.with_category("zone", places.zone, ZONE_NAMES) if grid.margin else points, places


def count_zones(
    rows: Sequence[Row], counting: Counting, points: CellTable, pieces: Sequence[int | str]
) -> tuple[list[Row], list[list]]:
    """Rows of `zones.csv` made anew from their `zone`, `piece` and area, and each one's counts.

    `points` has each cell's `type_index`, `grade` and `counted`, its `zone` as a place in
    `ZONE_NAMES`, and its `piece` as a place in `pieces`, from 1.
    """
    counting, made, counts = counting.of_zone(), [], []
    order = np.argsort(points.piece, kind="stable")
    by_piece = np.split(order, np.bincount(points.piece, minlength=len(pieces) + 1).cumsum())
    for row in rows:
        case = by_piece[pieces.index(row["piece"]) + 1] if "piece" in row else order
        # Where all cells counted for want of tumor, so they do in each zone.
        widened = (points.counted[case] & ~counting.is_chosen[points.type_index[case]]).any()
        own = case[np.isin(points.zone[case], REPORTED[row["zone"]])]
        types, grades = points.type_index[own], points.grade[own]
        count = count_cells(counting.is_chosen[types] | widened, types, grades, len(counting.types))
        head = {key: row[key] for key in ("zone", "piece") if key in row}
        made.append(head | counting.figures(count, row["analyzed_area_mm2"]))
        counts.append(count.tolist())
    return made, counts


def _window(context: SlideContext, step: float, border: float) -> Box:
    """The squares of the grid that hold what was analyzed, and `border` more on each side."""
    slide, ratio = context.slide, context.tissue.downsample / step
    x, y, width, height = cv2.boundingRect(context.analyzed.view(np.uint8))
    box = Box(int(x * ratio), int(y * ratio), math.ceil(width * ratio), math.ceil(height * ratio))
    grid = Box(0, 0, *(max(1, round(side / step)) for side in (slide.width, slide.height)))
    return box.grown(math.ceil(border)).clipped(grid)


def _is_type(points: CellTable, counting: Counting, name: str) -> Array:
    return (np.array(column_names(counting.types)) == name)[points.type_index]

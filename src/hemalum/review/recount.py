"""A result's figures after its corrections, by the rules that the command counted with."""

import math
from collections.abc import Sequence

import numpy as np
import shapely

from hemalum.core.arrays import Array, Box
from hemalum.core.geometry import area_spans
from hemalum.io.cell_arrays import CellArrays
from hemalum.io.results import Record
from hemalum.pipeline.job import Outcome, Row
from hemalum.pipeline.score import hotspot_of, hotspot_record
from hemalum.pipeline.score_checks import count_checks
from hemalum.pipeline.zones import ESTIMATED, NO_EDGE, NO_TUMOR, add_zones
from hemalum.review.cells import Corrected, Corrector
from hemalum.scoring.counting import count_by_group, count_cells

UNCORRECTED = ("nuclei", "percent_positive")  # the figures that are also given as they were
_LASTING = ("sampled", "cores", "missing_cores")  # figures that no correction changes


def recount(corrector: Corrector, now: Corrected, *, quick: bool = False) -> Record:
    """The keys of a record that corrections change. `quick` leaves out what takes a search."""
    record, counting, cells = corrector.record, corrector.counting, corrector.cells
    before, pooled = record["figures"], not record["settings"].get("tma")
    outcome = _counted(corrector, now)
    if not quick:
        _add_searches(outcome, corrector, now)
    # A figure that was not counted again is emptied: it must not pass for a corrected one.
    stale = before.keys() - {*outcome.figures, *_LASTING} if is_changed(cells, now) else set()
    stale -= set() if now.left_out else {"stained_share"}  # it is of the area, and not of its cells

    def renewed(old: Row, new: Row) -> Row:
        return {key: None if key in stale else new.get(key, value) for key, value in old.items()}

    total, checks = outcome.figures, record["checks"]
    if counting.marker and not pooled:  # the cores of an array are different patients
        total = {key: value for key, value in total.items() if before[key] is not None}
    if not quick and cells.grid:
        checks = outcome.checks + [c for c in checks if c not in (NO_TUMOR, NO_EDGE, ESTIMATED)]
    if counting.marker and len(cells.points):
        old, new = (np.array(each["counts"]["total"]) for each in (record, outcome.details))
        outdated = count_checks(counting, old, record["pieces"], pooled=pooled)
        lasting = [check for check in checks if check not in outdated]
        checks = count_checks(counting, new, outcome.pieces, pooled=pooled) + lasting
    uncorrected = {f"{key}_uncorrected": before[key] for key in UNCORRECTED if key in before}
    return outcome.details | {
        "figures": renewed(before, total) | {"reviewed": True} | uncorrected,
        "pieces": list(map(renewed, record["pieces"], outcome.pieces)),
        "annotations": list(map(renewed, record["annotations"], outcome.annotations)),
        "zones": outcome.zones,
        "checks": checks + _unapplied(now),
    }


def _counted(corrector: Corrector, now: Corrected) -> Outcome:
    counts, areas = _counts(corrector, now), _areas(corrector.cells, now.left_out)
    total, *rest = map(corrector.counting.figures, counts, areas)
    names = [{"piece": row["piece"]} for row in corrector.record["pieces"]]
    whole, pieces, parts = np.split(counts, [1, 1 + len(names)])
    tally = {"total": whole[0].tolist(), "pieces": pieces.tolist(), "annotations": parts.tolist()}
    return Outcome(
        total,
        details={"counts": tally},
        pieces=[name | row for name, row in zip(names, rest, strict=False)],
        annotations=rest[len(names) :],
    )


def _add_searches(outcome: Outcome, corrector: Corrector, now: Corrected) -> None:
    """Look again for the hot spot and for the tumor's edge."""
    record, counting, cells = corrector.record, corrector.counting, corrector.cells
    is_array = bool(record["settings"].get("tma"))
    if counting.marker:
        points = cells.points.with_columns(grade=now.grade, counted=now.counted)
        whole = not (is_array or record["figures"]["sampled"])
        spot = hotspot_of(points, counting, cells.mpp) if whole else None
        outcome.figures["hotspot_percent"] = spot and spot.percent_positive
        outcome.details["hotspot"] = hotspot_record(spot)
    if placed := corrector.placed(now):
        facts = {"is_array": is_array, "has_size": not math.isnan(cells.pixel_mm2)}
        add_zones(outcome, placed[0], placed[1], counting, record["settings"]["margin"], **facts)


def changed_rows(cells: CellArrays, now: Corrected) -> Array:
    """The cells whose type or grade is another, or that are excluded."""
    points = cells.points
    other = (now.type_index != points.type_index) | (now.grade != points.grade)
    return np.flatnonzero(other | now.excluded)


def is_changed(cells: CellArrays, now: Corrected) -> bool:
    return bool(now.left_out or len(changed_rows(cells, now)))


def _counts(corrector: Corrector, now: Corrected) -> Array:
    """Of the slide, then of each piece, then of each part."""
    cells, types = corrector.cells, len(corrector.counting.types)
    inside = ~(now.excluded | cells.points["_outside"])
    kept = np.flatnonzero(inside)

    def columns(rows: Array) -> tuple[Array, Array, Array]:
        return now.counted[rows], now.type_index[rows], now.grade[rows]

    count = len(corrector.record["pieces"]) + 1  # the first holds the cells of no piece
    pieces = count_by_group(cells.points.piece[kept], count, *columns(kept), types)
    parts = []
    for part, wanted in enumerate(cells.part_types.tolist()):
        rows = cells.members.row(part) if wanted < 0 else np.flatnonzero(now.type_index == wanted)
        parts.append(count_cells(*columns(rows[inside[rows]]), types))
    return np.array([pieces.sum(axis=0), *pieces[1:], *parts])


def _areas(cells: CellArrays, left_out: Sequence[shapely.Geometry]) -> list[float | None]:
    """The mm² that are left of the slide, of each piece and of each part."""
    if math.isnan(cells.pixel_mm2):
        return [None] * len(cells.spans.lengths)
    spans = cells.spans.values
    lengths = spans[:, 2] - spans[:, 1]
    if left_out and len(spans):
        overview = Box(0, 0, int(spans[:, 2].max()), int(spans[:, 0].max()) + 1)
        cuts = area_spans(shapely.union_all(left_out), overview, cells.downsample).values
        lengths = lengths - _overlaps(spans, cuts, overview.width + 1)
    ends = np.append(0, lengths.cumsum())[cells.spans.offsets]
    return (np.diff(ends) * cells.pixel_mm2).tolist()


def _overlaps(spans: Array, cuts: Array, width: int) -> Array:
    """How many pixels of each span lie in `cuts`, which are in raster order."""
    ends, edges = (runs[:, :1].astype(np.int64) * width + runs[:, 1:] for runs in (spans, cuts))
    so_far = np.repeat(np.append(0, np.diff(edges).cumsum()), 2)[:-1]
    return np.diff(np.interp(ends, np.append(-1, edges), so_far)).ravel().round()


def _unapplied(now: Corrected) -> list[str]:
    checks = []
    if now.lost:
        checks.append(f"No nucleus lies at {now.lost} of the corrected places.")
    if now.unknown:
        names = ", ".join(now.unknown[:5])
        checks.append(f"Corrections to a class that this result lacks were not applied: {names}.")
    return checks

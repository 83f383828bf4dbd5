"""The HER2 score of ASCO/CAP 2018, from the pattern of each tumor cell's membrane."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hemalum.core.arrays import Array, Mask
from hemalum.core.cells import CellTable
from hemalum.core.marker import Marker
from hemalum.scoring.clinical import Scores

# By a cell's grade, with the column of each one's share.
PATTERNS = {
    "percent_no_membrane": "no membrane",
    "percent_incomplete": "incomplete or faint",
    "percent_complete_moderate": "complete, weak to moderate",
    "percent_complete_intense": "complete, intense",
}
PARTIAL, COMPLETE = 0.15, 0.7  # of a cell's border; a section shows few whole rings
BLEED = 0.75  # of the cytoplasm's stain, which also lies over the membrane or blurs into it
LIMIT = 10  # percent of the tumor cells
# "Up to 10%" of intense cells make 2+. Fewer than these may be the method's own mistakes.
LEAST_INTENSE_PERCENT, LEAST_INTENSE_CELLS = 1, 5
NEAR = 1.4  # a share within this factor of its limit is near it


def membrane_stain(cells: CellTable) -> Array:
    """The membrane's own chromogen."""
    return cells.membrane_od - BLEED * cells.cytoplasm_od


def has_membrane(cells: CellTable, cut: float) -> Mask:
    """Whether any of the membrane is stained, to at least `cut`."""
    return (cells.membrane_completeness >= PARTIAL) & (membrane_stain(cells) >= cut)


def patterns(cells: CellTable, marker: Marker, gain: float = 1.0) -> Array:
    """Each cell's place in `PATTERNS`, were the stain `gain` times as dense."""
    stain, share = gain * membrane_stain(cells), cells.membrane_completeness
    intensity = np.searchsorted(np.array(marker.grade_cuts, np.float32), stain, side="right")
    stained = has_membrane(cells, marker.positive_cut or 0)
    return (stained * (1 + (share >= COMPLETE) * intensity)).astype(np.uint8)


def her2_score(counts: Sequence[int]) -> str | None:
    """Of so many cells in each pattern; None of no cells."""
    cells = sum(counts)
    return _score([100 * sum(counts[n:]) / cells for n in (1, 2, 3)], cells) if cells else None


def her2_figures(counts: Sequence[int], design_effect: float = 1.0) -> dict[str, Any]:
    """The score, any other that it lies near, and each pattern's share."""
    cells = sum(counts)
    shares = [100 * count / cells if cells else None for count in counts]
    score = her2_score(counts)
    near = [other for other in _extremes(counts, design_effect) if other != score] if cells else []
    figures = {"her2": score, "her2_near": " or ".join(near) or None}
    return figures | dict(zip(PATTERNS, shares, strict=True))


def _score(at_least: Sequence[float], cells: int) -> str:
    """From the percent of cells in each stained pattern or a higher one."""
    stained, complete, intense = at_least
    some_intense = intense >= max(LEAST_INTENSE_PERCENT, 100 * LEAST_INTENSE_CELLS / cells)
    if intense > LIMIT:
        return "3+"
    if complete > LIMIT or some_intense:
        return "2+"
    return "1+" if stained > LIMIT else "0"


def _extremes(counts: Sequence[int], design_effect: float) -> list[str]:
    """The scores with each share at its lowest and at its highest: by `NEAR`, or its interval."""
    lows, highs = [], []
    for n in (1, 2, 3):
        scores = Scores([sum(counts[:n]), sum(counts[n:])], design_effect)
        percent, (low, high) = scores.percent_positive or 0, scores.interval or (0, 0)
        lows.append(min(low, percent / NEAR))
        highs.append(max(high if high > LIMIT and percent else 0, percent * NEAR))
    return [_score(ends, sum(counts)) for ends in (lows, highs)]

"""Which cells are positive for a marker of the cytoplasm or the membrane, and how strongly."""

from dataclasses import dataclass

import numpy as np

from hemalum.core.arrays import Array, Mask
from hemalum.core.cells import CellTable
from hemalum.core.marker import Marker
from hemalum.measure.chromogen import PLAIN
from hemalum.scoring.call import Call, fit_cut
from hemalum.scoring.her2 import has_membrane, membrane_stain, patterns
from hemalum.stains.immunostain import Stains

HALF = 0.5  # of a membrane; less is often a stained neighbor's
# Lymphocytes stain all alike, and what is much paler than they are is background or debris.
PALE_LYMPHOCYTE, STRONG_LYMPHOCYTES = 0.45, 85  # a share of that percentile
# Many weak cells are a weak stain, but a few may be debris. So the least cut goes by their number.
FEW_AND_MANY, LEAST_CUTS = (10, 50), (0.3, PLAIN)
# On the nucleus's outline a nuclear stain has fallen below these shares. The stain of a lymphocyte
# has fallen a little too, and that of HER2 has risen.
NUCLEAR_OUTLINE, NUCLEAR_OUTLINE_IN_HER2 = 0.55, 0.75
MIN_NUCLEAR_CELLS, MIN_NUCLEAR_SHARE = 2, 0.01


@dataclass(frozen=True)
class CellCall:
    """Positive above `cut` in the marker's compartment, or above `lymphocyte_cut` on a thin rim."""

    compartment: str
    cut: float | None
    lymphocyte_cut: float | None
    method: str = "slide"

    def __call__(self, cells: CellTable) -> Mask:
        positive = own_stain(cells, self.compartment) > (self.cut or np.inf)
        return positive | (cells["_lymphocyte_od"] > (self.lymphocyte_cut or np.inf))


@dataclass(frozen=True)
class PatternCall:
    """Positive with any pattern of HER2 on the membrane."""

    cut: float
    method: str = "patterns"

    def __call__(self, cells: CellTable) -> Mask:
        return has_membrane(cells, self.cut)


def own_stain(cells: CellTable, compartment: str) -> Array:
    """The chromogen in a compartment; 0 in a membrane that is less than half stained."""
    if compartment == "cytoplasm":
        return cells.cytoplasm_od
    return membrane_stain(cells) * (cells.membrane_completeness >= HALF)


def fit_cell_call(sample: CellTable, marker: Marker, *, is_nuclear: bool) -> CellCall:
    """Take the call from a sample of a slide's cells.

    A marker of lymphocytes is read on the rim alone, since any cell that they surround seems to
    have a membrane. Another's is not read there if it looks nuclear.
    """
    fixed, on_rim = marker.positive_cut, marker.lymphocytes or not is_nuclear
    cut = fixed or fit_cut(own_stain(sample, marker.compartment))
    return CellCall(
        marker.compartment,
        None if marker.lymphocytes else cut,
        (fixed or _lymphocyte_cut(sample["_lymphocyte_od"])) if on_rim else None,
        "fixed" if fixed else "slide",
    )


def _lymphocyte_cut(rims: Array) -> float:
    least = np.interp(np.count_nonzero(rims > PLAIN), FEW_AND_MANY, LEAST_CUTS)
    strong = np.percentile(rims[rims > least], STRONG_LYMPHOCYTES) if any(rims > least) else 0
    return round(float(max(least, PALE_LYMPHOCYTE * strong)), 4)


def cell_grades(cells: CellTable, call: Call, marker: Marker) -> Array:
    """0 for a negative cell, else 1 to 3 by cuts that never adapt."""
    if marker.is_her2:
        return patterns(cells, marker)
    stain = np.maximum(own_stain(cells, marker.compartment), cells["_lymphocyte_od"])
    strength = 1 + np.searchsorted(np.array(marker.grade_cuts, np.float32), stain, side="right")
    return (call(cells) * strength).astype(np.uint8)


def looks_nuclear(sample: CellTable, marker: Marker, stains: Stains) -> bool:
    """Whether most of the cells that are plainly stained have their stain in the nucleus."""
    blue, inside = stains.separate(sample.density).T
    brown = inside > np.maximum(PLAIN, blue / 2)
    share = NUCLEAR_OUTLINE_IN_HER2 if marker.is_her2 else NUCLEAR_OUTLINE
    nuclear = brown & (sample["_outline_od"] < share * inside)
    around = np.maximum(sample.cytoplasm_od, own_stain(sample, "membrane")) > PLAIN
    others = np.count_nonzero((brown | around) & ~nuclear)
    return bool(
        nuclear.sum() >= max(others + 1, MIN_NUCLEAR_CELLS, MIN_NUCLEAR_SHARE * len(sample))
    )

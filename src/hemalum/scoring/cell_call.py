"""Which cells are positive for a marker of the cytoplasm or the membrane, and how strongly."""

from dataclasses import dataclass

import numpy as np

from hemalum.core.arrays import Array, Mask
from hemalum.core.cells import CellTable
from hemalum.core.marker import Marker
from hemalum.measure.chromogen import PLAIN
from hemalum.scoring.call import Call, fit_cut
from hemalum.scoring.her2 import COMPLETE, has_membrane, membrane_stain, patterns
from hemalum.stains.immunostain import Stains

HALF = 0.5  # of a membrane; less is often a stained neighbor's
# Lymphocytes stain all alike, and what is much paler than they are is background or debris.
LEAST_LYMPHOCYTE = 0.2  # optical density
PALE_LYMPHOCYTE, STRONG_LYMPHOCYTES = 0.5, 85  # a share of that percentile
# On the nucleus's outline a nuclear stain has fallen below these shares. The stain of a lymphocyte
# has fallen a little too, and that of HER2 has risen.
NUCLEAR_OUTLINE, NUCLEAR_OUTLINE_IN_HER2 = 0.55, 0.75
MIN_NUCLEAR_CELLS, MIN_NUCLEAR_SHARE = 3, 0.01


@dataclass(frozen=True)
class CellCall:
    """Positive above `cut` in the marker's compartment, or above `lymphocyte_cut` on a thin rim."""

    compartment: str
    completeness: float
    cut: float
    lymphocyte_cut: float | None
    method: str = "slide"

    def __call__(self, cells: CellTable) -> Mask:
        positive = own_stain(cells, self.compartment, self.completeness) > self.cut
        return positive | (cells["_lymphocyte_od"] > (self.lymphocyte_cut or np.inf))


@dataclass(frozen=True)
class PatternCall:
    """Positive with any pattern of HER2 on the membrane."""

    cut: float
    method: str = "patterns"

    def __call__(self, cells: CellTable) -> Mask:
        return has_membrane(cells, self.cut)


def own_stain(cells: CellTable, compartment: str, completeness: float = 0) -> Array:
    """The chromogen in a compartment; 0 in a membrane that is not as complete as that."""
    if compartment == "cytoplasm":
        return cells.cytoplasm_od
    return membrane_stain(cells) * (cells.membrane_completeness >= completeness)


def fit_cell_call(sample: CellTable, marker: Marker, *, is_nuclear: bool) -> CellCall:
    """Take the call from a sample of a slide's cells. Stained nuclei are no hidden lymphocytes."""
    completeness = COMPLETE if marker.lymphocytes else HALF
    fixed, rims = marker.positive_cut, sample["_lymphocyte_od"]
    cut = fixed or fit_cut(own_stain(sample, marker.compartment, completeness))
    rims = rims[rims > LEAST_LYMPHOCYTE]
    strong = float(np.percentile(rims, STRONG_LYMPHOCYTES)) if len(rims) else 0.0
    rim_cut = fixed or round(max(LEAST_LYMPHOCYTE, PALE_LYMPHOCYTE * strong), 4)
    return CellCall(
        marker.compartment,
        completeness,
        max(cut, rim_cut) if marker.lymphocytes else cut,
        rim_cut if marker.lymphocytes or not is_nuclear else None,
        "fixed" if fixed else "slide",
    )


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
    around = np.maximum(sample.cytoplasm_od, own_stain(sample, "membrane", HALF)) > PLAIN
    others = np.count_nonzero((brown | around) & ~nuclear)
    return bool(
        nuclear.sum() >= max(others + 1, MIN_NUCLEAR_CELLS, MIN_NUCLEAR_SHARE * len(sample))
    )

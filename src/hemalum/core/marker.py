"""Markers as data: where the stain lies, which cells count, and which scores apply."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

from hemalum.core.errors import UsageError

GRADE_CUTS = (0.4, 0.6)


class Category(NamedTuple):
    """A clinical category: up to `percent` positive, or if not `inclusive` under it."""

    name: str
    percent: float = 100
    inclusive: bool = True


@dataclass(frozen=True)
class Marker:
    """A marker. Cuts are mean optical densities of the chromogen.

    Attributes
    ----------
    cells
        Which cells count, unless the user says otherwise.
    positive_cut
        A fixed cut, in place of the call that adapts to the slide.
    grade_cuts
        Where 2+ and 3+ begin.
    scores, categories
        The clinical scores that apply, and the categories in rising order.
    """

    name: str
    compartment: Literal["nucleus", "cytoplasm", "membrane"] = "nucleus"
    cells: str = "all"
    positive_cut: float | None = None
    grade_cuts: tuple[float, float] = GRADE_CUTS
    scores: tuple[str, ...] = ()
    categories: tuple[Category, ...] = ()

    def __post_init__(self) -> None:
        if self.positive_cut is not None and not 0 < self.positive_cut <= 3:
            raise UsageError("the positive cut is an optical density, above 0 and at most 3")
        if len(self.grade_cuts) != 2 or not 0 < self.grade_cuts[0] < self.grade_cuts[1] < math.inf:
            raise UsageError("the grade cuts are two rising optical densities, such as 0.4 0.6")


# ASCO/CAP 2020, and the International Ki67 in Breast Cancer Working Group, 2021.
_PR = Category("negative", 1, False), Category("positive")
_ER = _PR[0], Category("low positive", 10), _PR[1]
_KI67 = Category("low", 5), Category("intermediate", 30, False), Category("high")
MARKERS = {
    marker.name: marker
    for marker in (
        Marker("ki67", cells="tumor", scores=("hotspot",), categories=_KI67),
        Marker("er", cells="tumor", scores=("allred",), categories=_ER),
        Marker("pr", cells="tumor", scores=("allred",), categories=_PR),
    )
}


def marker_named(name: str) -> Marker:
    if (key := name.lower().replace("-", "")) not in MARKERS:
        raise UsageError(f"the marker is {name!r}, but must be one of {', '.join(MARKERS)}")
    return MARKERS[key]

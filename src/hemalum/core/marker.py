"""Markers as data: where the stain lies, which cells count, and which scores apply."""

import math
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from itertools import pairwise
from typing import Any, NamedTuple, Self

from hemalum.core.errors import UsageError

GRADE_CUTS = (0.4, 0.6)
COMPARTMENTS = ("nucleus", "cytoplasm", "membrane")
CELLS = ("tumor", "immune", "stromal", "all")
SCORES = ("allred", "hotspot", "her2")
HER2_SCORES = ("0", "1+", "2+", "3+")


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
    lymphocytes
        Whether the positive cells are lymphocytes. They then get the type `immune`.
    """

    name: str
    compartment: str = "nucleus"
    cells: str = "all"
    positive_cut: float | None = None
    grade_cuts: tuple[float, float] = GRADE_CUTS
    scores: tuple[str, ...] = ()
    categories: tuple[Category, ...] = ()
    lymphocytes: bool = False

    def __post_init__(self) -> None:
        if not (re.fullmatch(r"\w.{0,59}", self.name) and self.name.isprintable()):
            raise UsageError("a marker's name starts with a letter or digit, and has at most 60")
        _require("the compartment", self.compartment, COMPARTMENTS)
        _require("cells", self.cells, CELLS)
        self.require_cells(self.cells)
        for score in self.scores:
            _require("a score", score, SCORES)
        if self.is_her2 and self.compartment != "membrane":
            raise UsageError("the score her2 is of the compartment membrane")
        if self.positive_cut is not None and not 0 < self.positive_cut <= 3:
            raise UsageError("the positive cut is an optical density, above 0 and at most 3")
        if len(self.grade_cuts) != 2 or not 0 < self.grade_cuts[0] < self.grade_cuts[1] < math.inf:
            raise UsageError("the grade cuts are two rising optical densities, such as 0.4 0.6")
        ends = [(-1e-9, True), *(each[1:] for each in self.categories)]
        if self.categories and not (all(a < b for a, b in pairwise(ends)) and ends[-1] == (100, 1)):
            raise UsageError("the categories' percentages must rise from 0 or more, and end at 100")

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> Self:
        lists = {name: tuple(saved[name]) for name in ("grade_cuts", "scores")}
        categories = tuple(Category(*each) for each in saved["categories"])
        return cls(**{**saved, **lists, "categories": categories})

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"categories": list(map(list, self.categories))}

    def require_cells(self, cells: str | None) -> None:
        """Refuse to count a type that no positive cell can have."""
        if self.lymphocytes and cells in ("tumor", "stromal"):
            raise UsageError(
                f"cells positive for {self.name} are immune, so none of the {cells} cells would "
                "be; for those in the tumor, use --margin or --within"
            )

    @property
    def is_her2(self) -> bool:
        """Whether a cell's grade is the pattern of its membrane."""
        return "her2" in self.scores


def _require(what: str, value: str, allowed: tuple[str, ...]) -> None:
    if value not in allowed:
        raise UsageError(f"{what} is {value!r}, but must be one of {', '.join(allowed)}")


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
        # The guideline has only words for intensity. A thin line's density is lost to blur.
        Marker("her2", "membrane", "tumor", grade_cuts=(0.08, 0.35), scores=("her2",)),
        Marker("cd3", "membrane", lymphocytes=True),
        Marker("cd8", "membrane", lymphocytes=True),
    )
}


def marker_named(name: str, compartment: str | None = None) -> Marker:
    """A built-in marker, or any other with its `compartment`.

    A built-in one in another compartment keeps none of its clinical scores.
    """
    known = MARKERS.get(re.sub("[-_ ]", "", name.lower()))
    if known and compartment in (None, known.compartment):
        return known
    if compartment is None:
        raise UsageError(
            f"the marker {name!r} is not one of {', '.join(MARKERS)}, nor a .toml file; "
            "say where it lies with --compartment nucleus, cytoplasm or membrane"
        )
    if known:
        return Marker(known.name, compartment, known.cells, lymphocytes=known.lymphocytes)
    return Marker(name.strip(), compartment)

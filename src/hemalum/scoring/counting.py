"""From counts of cells to the figures of the tables. Slides, parts and groups all come here."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np

from hemalum.core.arrays import Array
from hemalum.core.marker import Marker
from hemalum.scoring.clinical import Scores
from hemalum.scoring.her2 import her2_figures

GRADES = 4
TUMOR = "tumor"
# Below either, most of what is typed tumor is the model's own error on other cells.
MIN_TUMOR_SHARE = 0.1
MIN_TUMOR_CELLS = 20
TOO_LITTLE_TUMOR = "too little tumor to score"


def count_cells(counted: Array, types: Array, grades: Array, type_count: int) -> Array:
    """Counts, 2 x types x grades: of the cells that are not counted, and of those that are.

    The counts of several slides or parts add up to those of their pooled cells.
    """
    return count_by_group(0, 1, counted, types, grades, type_count)[0]


def count_by_group(
    groups: Array | int, count: int, counted: Array, types: Array, grades: Array, type_count: int
) -> Array:
    """`count_cells` for each of `count` groups, given each cell's."""
    shape = count, 2, type_count, GRADES
    bins = np.ravel_multi_index((groups, counted, types, grades), shape)
    return np.bincount(bins, minlength=np.prod(shape)).reshape(shape)


def enough_tumor(tumor: Array, cells: Array) -> Array:
    """Whether so many tumor cells among so many cells are a tumor that can be scored."""
    return (tumor >= MIN_TUMOR_CELLS) & (tumor >= MIN_TUMOR_SHARE * cells)


@dataclass(frozen=True)
class Counting:
    """How a result's counts become figures. `result.json` holds it, beside the counts.

    Attributes
    ----------
    types, chosen
        The types of cell, and those that are to be counted.
    noun, place
        What to call them, and where they lie; `place` is empty for the whole slide.
    clinical
        Whether the stain lies where the marker's should, so that its clinical scores hold.
    of_tumor
        Whether the chosen cells are the tumor's, or others on which the marker defines categories.
    design_effect
        For a sample of tiles, how many of its cells tell as much as one drawn at random.
    """

    types: tuple[str, ...]
    chosen: tuple[str, ...]
    noun: str = "nuclei"
    place: str = ""
    marker: Marker | None = None
    clinical: bool = True
    of_tumor: bool = False
    design_effect: float = 1.0

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> Self:
        marker = saved["marker"] and Marker.from_json(saved["marker"])
        names = {name: tuple(saved[name]) for name in ("types", "chosen")}
        return cls(**{**saved, **names, "marker": marker})

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"marker": self.marker and self.marker.to_json()}

    @property
    def is_chosen(self) -> Array:
        """For each type, whether it is chosen."""
        return np.isin(self.types, self.chosen)

    def of_zone(self) -> "Counting":
        """The same in a zone. That has no category, which is of the whole tumor."""
        return replace(self, place="", of_tumor=False)

    def counted(self, types: Array, inside: Array, cores: Array | None, *, widen: bool) -> Array:
        """Which of the cells `inside` count. With `widen`, all do where tumor cells are too few.

        The `cores` of an array are different patients, and each is judged alone.
        """
        counted = self.is_chosen[types] & inside
        if widen and column_names(self.chosen) == [TUMOR]:
            case = np.zeros(len(types), np.intp) if cores is None else cores
            enough = enough_tumor(np.bincount(case, counted), np.bincount(case, inside))
            counted |= ~enough[case] & inside
        return counted

    def widened(self, counts: Array) -> bool:
        """Whether other cells than the chosen were counted, for want of tumor."""
        return bool(counts[1, ~self.is_chosen].any())

    def described(self, counts: Array) -> str:
        """Which cells were counted, in plain words."""
        widened = self.widened(counts)
        if not widened and self.noun != "nuclei":
            return f"{self.noun} {self.place}".rstrip()
        everything = f"nuclei {self.place}" if self.place else "all nuclei"
        return f"{everything} ({TOO_LITTLE_TUMOR})" if widened else everything

    def figures(self, counts: Array, area: float | None) -> dict[str, Any]:
        """The figures of `count_cells`'s counts, which lie in `area` mm² if that is known."""
        figures: dict[str, Any] = {"nuclei": int(counts[1].sum())}
        figures["counted"] = self.described(counts)
        if self.marker:
            figures |= self._scores(self.marker, counts)
            figures["positive_per_mm2"] = figures["positive"] / area if area else None
        numbers = dict(zip(column_names(self.types), counts.sum(axis=(0, 2)).tolist(), strict=True))
        figures |= {f"{name}_cells": n for name, n in numbers.items()}
        figures |= {f"{name}_per_mm2": n / area if area else None for name, n in numbers.items()}
        if TUMOR in numbers:
            cells = sum(numbers.values())
            figures["percent_tumor"] = 100 * numbers[TUMOR] / cells if cells else None
        figures["analyzed_area_mm2"] = area
        return {k: round(v, 6) if isinstance(v, float) else v for k, v in figures.items()}

    def _scores(self, marker: Marker, counts: Array) -> dict[str, Any]:
        scores = Scores(counts[1].sum(axis=0).tolist(), self.design_effect)
        low, high = scores.interval or (None, None)
        has_category = self.clinical and self.of_tumor and not self.widened(counts)
        her2 = her2_figures(scores.counts, self.design_effect) if marker.is_her2 else {}
        return her2 | {
            "positive": scores.positive,
            "percent_positive": scores.percent_positive,
            "percent_low": low,
            "percent_high": high,
            "percent_positive_all": Scores(counts.sum(axis=(0, 1)).tolist()).percent_positive,
            **{f"grade_{grade}": scores.counts[grade] for grade in range(1, GRADES)},
            "h_score": scores.h_score if self.clinical else None,
            "allred": scores.allred if self.clinical and "allred" in marker.scores else None,
            "category": scores.category(marker.categories) if has_category else None,
        }


def column_names(types: Sequence[str]) -> list[str]:
    """Types as the tables' columns spell them."""
    return ["_".join(name.lower().split()) for name in types]

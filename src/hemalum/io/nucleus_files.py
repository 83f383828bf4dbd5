"""`nuclei.csv` and `nuclei.geojson`, written batch by batch."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hemalum.core.arrays import Array
from hemalum.core.cells import CellTable
from hemalum.io.files import atomic
from hemalum.io.numbers import Words, csv_rows
from hemalum.io.qupath import PathClass, detection_features, geojson_writer
from hemalum.io.tables import csv_cell
from hemalum.stains.vectors import DAB, EOSIN, HEMATOXYLIN, separate_stains

# Colors that stand out on both blue and brown, and from each other for color-blind readers.
UNCLASSED = (0, 255, 140)
GRADES = (
    PathClass("Negative", (0, 114, 255)),
    PathClass("Positive", (255, 60, 0)),
)
OTHER_COLORS = ((230, 159, 0), (0, 158, 115), (204, 121, 167), (86, 180, 233), (240, 228, 66))


@dataclass(frozen=True)
class NucleusColumns:
    """What is said of each nucleus. With no `mpp`, the columns in µm are empty."""

    mpp: float | None
    with_dab: bool
    classes: Sequence[str] = ()  # as `class` spells them
    grade: Callable[[CellTable], Array] | None = None  # 0 is negative, 1 to 3 positive

    def measures(self, ids: Array, nuclei: CellTable) -> dict[str, Array]:
        mpp = self.mpp or np.nan
        name, vector = ("dab", DAB) if self.with_dab else ("eosin", EOSIN)
        inside = separate_stains(nuclei.density, HEMATOXYLIN, vector)
        flatness = (nuclei.minor_axis / nuclei.major_axis) ** 2
        return {
            "id": ids,
            "x": nuclei.x,
            "y": nuclei.y,
            "area_px": nuclei.area,
            "area_um2": nuclei.area * mpp**2,
            "perimeter_um": nuclei.perimeter * mpp,
            "major_axis_um": nuclei.major_axis * mpp,
            "minor_axis_um": nuclei.minor_axis * mpp,
            "circularity": 4 * np.pi * nuclei.area / nuclei.perimeter**2,
            "eccentricity": np.sqrt((1 - flatness).clip(0)),
            "hematoxylin_od": inside[:, 0],
            f"{name}_od": inside[:, 1],
            f"surround_{name}_od": separate_stains(nuclei.surround, HEMATOXYLIN, vector)[:, 1],
            "texture_od": nuclei.texture,
        } | ({"grade": self.grade(nuclei)} if self.grade else {})

    def class_index(self, nuclei: CellTable) -> Array:
        """Each nucleus's place in `classes`, or -1 where there are none."""
        if self.grade:
            return (self.grade(nuclei) > 0).astype(np.int64)
        return nuclei.class_index.astype(np.int64) - (not self.classes)

    def path_classes(self) -> list[PathClass]:
        known = {each.name.lower(): each for each in GRADES}
        return [
            known.get(name.lower(), PathClass(name, OTHER_COLORS[index % len(OTHER_COLORS)]))
            for index, name in enumerate(self.classes)
        ]

    def table(self, ids: Array, nuclei: CellTable) -> dict[str, Any]:
        """The columns of `nuclei.csv`."""
        table = self.measures(ids, nuclei)
        if self.classes:
            table["class"] = np.array(self.classes)[self.class_index(nuclei)]
        return table


@contextmanager
def nucleus_writer(
    folder: Path, columns: NucleusColumns
) -> Iterator[Callable[[Array, CellTable], None]]:
    """Yield a function that appends nuclei, with their ids, to both files."""
    names = list(columns.table(np.zeros(0, np.int64), CellTable.empty()))
    decimals = [4 if name.endswith(("_od", "ity")) else 2 for name in names]
    words, path_classes = [csv_cell(name) for name in columns.classes], columns.path_classes()
    with (
        geojson_writer(folder / "nuclei.geojson") as write_features,
        atomic(folder / "nuclei.csv") as partial,
        partial.open("wb") as table,
    ):
        table.write(",".join(names).encode() + b"\n")

        def write(ids: Array, nuclei: CellTable) -> None:
            measures, index = columns.measures(ids, nuclei), columns.class_index(nuclei)
            classes = [Words(words, index)] if words else []
            table.write(csv_rows([*measures.values(), *classes], decimals))
            del measures["x"], measures["y"]  # QuPath shows its own
            write_features(
                detection_features(nuclei.vertices, nuclei.offsets, path_classes, index, measures)
            )

        yield write

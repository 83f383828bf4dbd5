"""`nuclei.csv` and `nuclei.geojson`."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from hemalum.core.cells import IN_PIXELS, CellTable
from hemalum.core.errors import UsageError
from hemalum.core.palette import class_colors
from hemalum.io.files import atomic
from hemalum.io.numbers import Words, csv_rows
from hemalum.io.qupath import PathClass, detection_features, geojson_writer
from hemalum.io.tables import csv_cell
from hemalum.stains.vectors import DAB, EOSIN, HEMATOXYLIN, separate_stains

# Columns that reach the files in another form, or not at all.
RAW = {"id", "x", "y", *IN_PIXELS, "density", "surround", "texture", "probability", "class_index"}
_TWO_DECIMALS = ("_px", "_um", "_um2")


def published(cells: CellTable, mpp: float | None, *, with_dab: bool) -> CellTable:
    """Cells with the columns of `nuclei.csv`. With no `mpp`, those in µm are empty."""
    mpp = mpp or np.nan
    name, vector = ("dab", DAB) if with_dab else ("eosin", EOSIN)
    inside = separate_stains(cells.density, HEMATOXYLIN, vector)
    flatness = (cells.minor_axis / cells.major_axis) ** 2
    columns = {
        "id": cells.id,
        "x": cells.x,
        "y": cells.y,
        "area_px": cells.area,
        "area_um2": cells.area * mpp**2,
        "perimeter_um": cells.perimeter * mpp,
        "major_axis_um": cells.major_axis * mpp,
        "minor_axis_um": cells.minor_axis * mpp,
        "circularity": 4 * np.pi * cells.area / cells.perimeter**2,
        "eccentricity": np.sqrt((1 - flatness).clip(0)),
        "hematoxylin_od": inside[:, 0],
        f"{name}_od": inside[:, 1],
        f"surround_{name}_od": separate_stains(cells.surround, HEMATOXYLIN, vector)[:, 1],
        "texture_od": cells.texture,
    }
    rest = {k: v for k, v in cells.columns.items() if k not in RAW and not k.startswith("_")}
    if taken := rest.keys() & columns.keys():
        raise UsageError(f"there is already a column {min(taken)}; rename that measure")
    return replace(cells, columns=columns | rest)


def path_classes(names: Iterable[str]) -> list[PathClass]:
    """Classes as QuPath spells and shows them."""
    names = [n.title() if n.lower() in ("negative", "positive") else n for n in names]
    return [PathClass(*pair) for pair in zip(names, class_colors(names), strict=True)]


def write_cells(folder: Path, batches: Iterable[CellTable]) -> None:
    """Write both files from one or more `published` batches."""
    with (
        geojson_writer(folder / "nuclei.geojson") as write_features,
        atomic(folder / "nuclei.csv") as partial,
        partial.open("wb") as table,
    ):
        for cells in batches:
            if not table.tell():
                table.write(",".join(map(csv_cell, cells.columns)).encode() + b"\n")
            table.write(_rows(cells))
            write_features(_features(cells))


def _rows(cells: CellTable) -> bytes:
    words = {name: list(map(csv_cell, names)) for name, names in cells.categories.items()}
    columns = [Words(words[k], v) if k in words else v for k, v in cells.columns.items()]
    coarse = [name in ("x", "y") or name.endswith(_TWO_DECIMALS) for name in cells.columns]
    return csv_rows(columns, [2 if each else 4 for each in coarse])


def _features(cells: CellTable) -> bytes:
    classes = path_classes(cells.categories.get("class", ()))
    index = cells["class"] if classes else np.full(len(cells), -1)
    left_out = {"x", "y", *cells.categories}  # QuPath shows its own centroid
    measures = {name: column for name, column in cells.columns.items() if name not in left_out}
    return detection_features(*cells.outlines, classes, index, measures)

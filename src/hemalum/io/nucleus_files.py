"""`nuclei.csv` and `nuclei.geojson`."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hemalum.core.arrays import Array
from hemalum.core.cells import IN_PIXELS, CellTable
from hemalum.core.errors import UsageError
from hemalum.core.palette import NAMED, Ink, class_colors
from hemalum.io.files import atomic
from hemalum.io.numbers import Words, csv_rows
from hemalum.io.qupath import PathClass, detection_features, geojson_writer
from hemalum.io.tables import csv_cell
from hemalum.stains.vectors import DAB, EOSIN, HEMATOXYLIN, separate_stains

# Columns that reach the files in another form, or not at all.
RAW = {"id", "x", "y", *IN_PIXELS, "density", "surround", "texture", "probability"}
RAW |= {"class_index", "type_index"}
# Those that the gather adds. The ones that a table has come in this order, after the measures.
LATE = ("grade", "class", "type", "tumor_probability", "counted", "at_edge", "piece", "region")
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
    late = {name: rest.pop(name) for name in LATE if name in rest}
    return replace(cells, columns=columns | late | rest)


def path_classes(cells: CellTable) -> tuple[list[PathClass], Array]:
    """Published cells' classes as QuPath spells and shows them, and each cell's index in those."""
    if "grade" not in cells:
        column = "class" if "class" in cells else "type"
        return plain_classes(cells.categories[column]), cells[column]
    types, calls = plain_classes(cells.categories["type"]), cells.categories["class"]
    classes = [
        PathClass(f"{name}: {call.title()}", _derived_color(name, color, call))
        for name, color in types
        for call in calls
    ]
    return classes, cells.type.astype(int) * len(calls) + cells["class"]


def plain_classes(names: Sequence[str]) -> list[PathClass]:
    """Names that the product gave are capitalized, as QuPath's own are. Users' stay as typed."""
    spelled = [name.title() if name in NAMED else name for name in names]
    return list(map(PathClass, spelled, class_colors(spelled)))


def _derived_color(name: str, color: Ink, call: str) -> Ink:
    """Tumor cells show their call. The others keep their type's hue, darker where positive."""
    if name == "Tumor":
        return NAMED[call]
    red, green, blue = (level * 3 // 5 for level in color)
    return color if call == "negative" else (red, green, blue)


class CellText(NamedTuple):
    """One batch's part of the two files."""

    header: bytes
    rows: bytes
    features: bytes


def cell_text(cells: CellTable) -> CellText:
    """The text of `published` cells, made mostly without the interpreter lock."""
    header, rows = table_text(cells)
    left_out = {"x", "y", "piece", *cells.categories}  # QuPath shows its own centroid
    measures = {name: column for name, column in cells.columns.items() if name not in left_out}
    features = detection_features(
        *cells.outlines, *path_classes(cells), measures, cells.cell_outlines
    )
    return CellText(header, rows, features)


def table_text(cells: CellTable) -> tuple[bytes, bytes]:
    """The header and the rows of a CSV file."""
    header = ",".join(map(csv_cell, cells.columns)).encode() + b"\n"
    coarse = [name in ("x", "y") or name.endswith(_TWO_DECIMALS) for name in cells.columns]
    columns = [_spelled(cells, name) for name in cells.columns]
    return header, csv_rows(columns, [2 if c else 4 for c in coarse])


def _spelled(cells: CellTable, name: str) -> Array | Words:
    if name in cells.categories:
        return Words(["", *map(csv_cell, cells.categories[name])], cells[name].astype(int) + 1)
    return Words(("False", "True"), cells[name]) if cells[name].dtype == bool else cells[name]


def write_cells(folder: Path, batches: Iterable[CellText]) -> None:
    """Write both files from the text of one or more batches."""
    with (
        geojson_writer(folder / "nuclei.geojson") as write_features,
        atomic(folder / "nuclei.csv") as partial,
        partial.open("wb") as table,
    ):
        for header, rows, features in batches:
            table.writelines([rows] if table.tell() else [header, rows])
            write_features(features)

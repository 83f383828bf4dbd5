"""A dataset's files of shapes and points, opened to be edited and written back."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any

import orjson
import shapely

from hemalum.io.annotations import Annotation, read_annotations
from hemalum.io.annotations.geojson import read_geojson
from hemalum.io.annotations.read import class_key
from hemalum.io.annotations.shapes import FRAME
from hemalum.io.tables import csv_cell, read_table
from hemalum.slides.reader import Slide

TABLES, GEOJSON = (".csv", ".tsv"), (".geojson", ".json")

_IDS = count(1)


@dataclass(frozen=True, eq=False)
class Mark:
    """One shape or point. What another program wrote about it is kept until it is edited."""

    shape: Annotation
    color: tuple[int, int, int] | None = None
    feature: dict[str, Any] | None = None  # as it stood in a GeoJSON file
    cells: dict[str, str] = field(default_factory=dict)  # the other columns of its CSV row
    id: int = field(default_factory=lambda: next(_IDS))

    @property
    def is_frame(self) -> bool:
        return self.shape.is_frame

    def reshaped(self, geometry: shapely.Geometry) -> "Mark":
        """The same mark elsewhere. Measurements of its old outline are dropped."""
        return Mark(self.shape._replace(geometry=geometry), self.color, cells=self.cells)

    @cached_property
    def geometry(self) -> dict[str, Any]:
        """As GeoJSON."""
        return orjson.loads(shapely.to_geojson(self.shape.geometry))

    @cached_property
    def text(self) -> bytes:
        """The feature as QuPath reads it."""
        if self.feature:
            return json.dumps(self.feature, separators=(",", ":")).encode()  # orjson drops NaN
        shape = self.shape
        properties: dict[str, Any] = {
            "objectType": "detection" if shape.detection else "annotation"
        }
        if shape.name:
            properties["name"] = shape.name
        if shape.class_name:
            color = self.color or (128, 128, 128)
            properties["classification"] = {"name": shape.class_name, "color": color}
        feature = {"type": "Feature", "geometry": self.geometry, "properties": properties}
        return json.dumps(feature, separators=(",", ":")).encode()

    @cached_property
    def row(self) -> dict[str, Any]:
        """A point, or a frame by its top left corner and size, as a row of a table."""
        left, top, right, bottom = self.shape.geometry.bounds
        size = {"width": right - left, "height": bottom - top} if self.is_frame else {}
        return {"x": left, "y": top, "class": self.shape.class_name} | self.cells | size


def read_marks(path: Path, slide: Slide) -> list[Mark]:
    """The marks in any file that `read_annotations` reads."""
    shapes = read_annotations(path, slide=slide)  # and it names any damage
    if path.suffix.lower() in TABLES:
        return list(_rows(path))
    if path.suffix.lower() in GEOJSON:
        return list(_features(json.loads(path.read_bytes())))
    return [Mark(shape) for shape in shapes]


def as_geojson(marks: Sequence[Mark]) -> bytes:
    features = b",\n".join(mark.text for mark in marks)
    return b'{"type":"FeatureCollection","features":[\n' + features + b"\n]}\n"


def as_csv(marks: Sequence[Mark]) -> bytes:
    columns = list({name: None for mark in marks for name in mark.row})
    lines: list[list[Any]] = [
        columns,
        *([mark.row.get(name) for name in columns] for mark in marks),
    ]
    return "".join(",".join(map(csv_cell, line)) + "\n" for line in lines).encode()


def _features(content: Any) -> Iterator[Mark]:
    items = content if isinstance(content, list) else content.get("features", [content])
    for item in items:
        shapes = [s for s in read_geojson(json.dumps(item).encode()) if not s.geometry.is_empty]
        whole = len(shapes) == 1 and isinstance(item, dict) and item["type"] == "Feature"
        yield from (Mark(shape, feature=item if whole else None) for shape in shapes)


def _rows(path: Path) -> Iterator[Mark]:
    table = read_table(path, "x", "y")
    names = table.text("class")
    framed = [class_key(name) == class_key(FRAME) for name in names]
    sizes = ("width", "height") if any(framed) else ()
    others = table.records(without=("x", "y", "class", *sizes))
    x, y = table.required_numbers("x"), table.required_numbers("y")
    extents = list(zip(*map(table.numbers, sizes), strict=True))
    for row, name in enumerate(names):
        width, height = extents[row] if framed[row] else (None, None)
        if width and height:
            place = shapely.box(x[row], y[row], x[row] + width, y[row] + height)
        else:
            place = shapely.Point(x[row], y[row])
        yield Mark(Annotation(place, name), cells=others[row])

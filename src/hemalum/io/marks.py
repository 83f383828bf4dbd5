"""A dataset's files of shapes and points, opened to be edited and written back.

A GeoJSON file is written back as the document that was read. Only the geometry, class or lock of
an edited feature is replaced, so whatever else another program put there stays.
"""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import count
from pathlib import Path
from typing import Any, TypeAlias

import orjson
import shapely

from hemalum.io.annotations import Annotation, read_annotations
from hemalum.io.annotations.geojson import read_geojson
from hemalum.io.annotations.read import _CLASS_COLUMNS as CLASS_COLUMNS
from hemalum.io.results import stamps
from hemalum.io.tables import csv_cell, read_table
from hemalum.slides.reader import Slide

TABLES, GEOJSON = (".csv", ".tsv"), (".geojson", ".json")
GRAY = (128, 128, 128)  # written for a class with no color, since QuPath needs one
# The members of a geometry that describe its old outline. Others, such as QuPath's `plane`, stay.
_OUTLINE = ("type", "coordinates", "geometries", "bbox", "isEllipse")

Json: TypeAlias = dict[str, Any]
Color: TypeAlias = tuple[int, int, int]

_IDS = count(1)


@dataclass(frozen=True, eq=False)
class Mark:
    """One shape or point. An edit makes a new one, with `edited`."""

    shape: Annotation
    color: Color | None = None  # of its class
    locked: bool = False
    feature: Json | None = None  # the object of a GeoJSON file that it came from
    cells: dict[str, str] = field(default_factory=dict)  # the other columns of its CSV row
    id: int = field(default_factory=lambda: next(_IDS))

    @property
    def is_frame(self) -> bool:
        return self.shape.is_frame

    def edited(self, **changes: Any) -> "Mark":
        return replace(self, id=next(_IDS), **changes)

    def reshaped(self, geometry: shapely.Geometry) -> "Mark":
        return self.edited(shape=self.shape._replace(geometry=geometry))

    @cached_property
    def geometry(self) -> Json:
        """As GeoJSON."""
        return orjson.loads(shapely.to_geojson(self.shape.geometry))

    @property
    def classification(self) -> Json:
        return {"name": self.shape.class_name, "color": self.color or GRAY}

    @cached_property
    def text(self) -> bytes:
        """As a new feature that QuPath reads."""
        shape = self.shape
        properties: Json = {"objectType": "detection" if shape.detection else "annotation"}
        if shape.name:
            properties["name"] = shape.name
        if shape.class_name:
            properties["classification"] = self.classification
        return _dumps({"type": "Feature", "geometry": self.geometry, "properties": properties})


class MarkFile:
    """A file as it was read, or None for one that does not exist yet.

    With `single_points`, sets of points are taken apart so that each can be moved.
    """

    def __init__(
        self, path: Path | None, slide: Slide | None = None, *, single_points: bool = False
    ) -> None:
        self.path, self.data = path, b""
        self._items: list[Any] = []
        self.collection: Json = {"type": "FeatureCollection"}
        self._class_column = "class"
        marks = self._read(path, slide) if path else []
        self.marks = tuple(_single_points(marks) if single_points else marks)
        self._as_read = _by_feature(self.marks)
        self._texts: dict[int, bytes] = {}  # of items that no edit has touched

    def as_geojson(self, marks: Sequence[Mark]) -> bytes:
        """The document that was read, with `marks` in place of its own."""
        now, lines = _by_feature(marks), []
        for index, item in enumerate(self._items):
            for written in self._rewritten(item, now):
                if written is item and index not in self._texts:
                    self._texts[index] = _dumps(item)
                lines.append(self._texts[index] if written is item else _dumps(written))
        lines += [mark.text for mark in marks if mark.feature is None]
        return _dumps(self.collection)[:-1] + b',"features":[\n' + b",\n".join(lines) + b"\n]}\n"

    def as_csv(self, marks: Sequence[Mark]) -> bytes:
        rows = list(map(self._row, marks))
        columns = list({name: None for row in rows for name in row})
        lines: list[list[Any]] = [columns, *([row.get(name) for name in columns] for row in rows)]
        return "".join(",".join(map(csv_cell, line)) + "\n" for line in lines).encode()

    def _read(self, path: Path, slide: Slide | None) -> Iterable[Mark]:
        shapes = read_annotations(path, slide=slide)  # and it names any damage
        self.data = path.read_bytes()
        if path.suffix.lower() in TABLES:
            return self._read_rows(path)
        if path.suffix.lower() not in GEOJSON:
            return map(Mark, shapes)
        content = json.loads(self.data)
        if isinstance(content, dict) and content["type"] == "FeatureCollection":
            self._items, self.collection = content.pop("features"), content
        else:
            self._items = content if isinstance(content, list) else [content]
        return _marks_in(self._items)

    def _rewritten(self, item: Any, now: dict[int, list[Mark]]) -> list[Any]:
        """What stands in an item's place: the item itself, if no edit touched it."""
        children = _children(item)
        kept = [written for child in children for written in self._rewritten(child, now)]
        same = len(kept) == len(children) and all(
            a is b for a, b in zip(kept, children, strict=True)
        )
        parent = item if same else _with_children(item, kept)
        before, after = self._as_read.get(id(item), []), now.get(id(item), [])
        if after == before:
            return [parent]
        if not after:  # as in QuPath, the children of a deleted object move up
            return kept
        by_class = defaultdict(list)
        for mark in after:
            by_class[mark.shape.class_name].append(mark)
        # Points that were given another class leave their set, which keeps its id.
        own = by_class.pop(before[0].shape.class_name, None) or by_class.pop(next(iter(by_class)))
        others = [_edited({"type": "Feature"}, [], marks) for marks in by_class.values()]
        return [_edited(parent, before, own), *others]

    def _read_rows(self, path: Path) -> Iterator[Mark]:
        table = read_table(path, "x", "y").without_total()
        self._class_column = next((name for name in CLASS_COLUMNS if name in table), "class")
        types, classes = table.text("cell_type"), table.text(self._class_column)
        fields = [name.endswith("*") and "width" in table for name in classes]
        sizes = ("width", "height") if any(fields) else ()
        others = table.records(without=("x", "y", "cell_type", self._class_column, *sizes))
        x, y = table.required_numbers("x"), table.required_numbers("y")
        extents = list(zip(*map(table.numbers, sizes), strict=True))
        for row, names in enumerate(zip(types, classes, strict=True)):
            width, height = extents[row] if fields[row] else (None, None)
            if width and height:
                place = shapely.box(x[row], y[row], x[row] + width, y[row] + height)
            else:
                place = shapely.Point(x[row], y[row])
            cells = others[row] | ({"cell_type": types[row]} if "cell_type" in table else {})
            yield Mark(Annotation(place, ": ".join(filter(None, names))), cells=cells)

    def _row(self, mark: Mark) -> Json:
        """A point, or a field by its top left corner and size."""
        left, top, right, bottom = mark.shape.geometry.bounds
        row = {"x": left, "y": top, self._class_column: mark.shape.class_name} | mark.cells
        if cell_type := mark.cells.get("cell_type"):
            first, _, rest = mark.shape.class_name.partition(": ")
            row |= {self._class_column: rest} if first == cell_type else {"cell_type": ""}
        return row | ({"width": right - left, "height": bottom - top} if right > left else {})


def class_colors_in(path: Path) -> dict[str, Color | None]:
    """The classes in a file, with any color that it gives them."""
    return _class_colors(path, str(stamps([path])))


@lru_cache(4096)
def _class_colors(path: Path, stamp: str) -> dict[str, Color | None]:
    if path.suffix.lower() in GEOJSON:
        return {mark.shape.class_name: mark.color for mark in MarkFile(path).marks}
    return dict.fromkeys(shape.class_name for shape in read_annotations(path))


def _dumps(value: Any) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()  # orjson would drop NaN


def _children(item: Any) -> list[Any]:
    if isinstance(item, list):
        return item
    if item["type"] == "FeatureCollection":
        return item["features"]
    return (item.get("properties") or {}).get("childObjects") or []


def _with_children(item: Any, children: list[Any]) -> Any:
    if isinstance(item, list):
        return children
    if item["type"] == "FeatureCollection":
        return item | {"features": children}
    return item | {"properties": item["properties"] | {"childObjects": children}}


def _marks_in(item: Any) -> Iterator[Mark]:
    children = _children(item)
    if isinstance(item, dict) and item["type"] != "FeatureCollection":
        properties = item.get("properties") or {}
        alone = _with_children(item, []) if children else item
        for shape in read_geojson(_dumps(alone)):
            if not shape.geometry.is_empty:
                color = _color(properties.get("classification"))
                color = None if color == GRAY else color
                yield Mark(shape, color, properties.get("isLocked") is True, item)
    for child in children:
        yield from _marks_in(child)


def _color(classification: Any) -> Color | None:
    """Three levels, or one packed number as QuPath wrote it before 0.4."""
    given = classification if isinstance(classification, dict) else {}
    match given.get("color", given.get("colorRGB")):
        case [int(red), int(green), int(blue), *_]:
            return red & 255, green & 255, blue & 255
        case int(packed):
            return packed >> 16 & 255, packed >> 8 & 255, packed & 255
    return None


def _single_points(marks: Iterable[Mark]) -> Iterator[Mark]:
    for mark in marks:
        geometry = mark.shape.geometry
        many = geometry.geom_type == "MultiPoint"
        yield from map(mark.reshaped, shapely.get_parts(geometry)) if many else [mark]


def _by_feature(marks: Iterable[Mark]) -> dict[int, list[Mark]]:
    found = defaultdict(list)
    for mark in marks:
        found[id(mark.feature)].append(mark)
    return found


def _edited(item: Json, before: Sequence[Mark], after: Sequence[Mark]) -> Json:
    """A feature, with only what differs between its marks `before` and `after` replaced."""
    if item["type"] != "Feature":
        item = {"type": "Feature", "geometry": item}
    item, properties, mark = dict(item), dict(item.get("properties") or {}), after[0]
    shapes = [each.shape.geometry for each in after]
    if shapes != [each.shape.geometry for each in before]:
        key = "nucleusGeometry" if item.get("nucleusGeometry") else "geometry"
        rest = {name: value for name, value in item.get(key, {}).items() if name not in _OUTLINE}
        item[key] = orjson.loads(shapely.to_geojson(_joined(shapes))) | rest
    if not before or mark.shape.class_name != before[0].shape.class_name:
        properties["classification"] = mark.classification
    if before and mark.locked != before[0].locked:
        properties["isLocked"] = mark.locked
    return item | {"properties": properties}


def _joined(shapes: Sequence[shapely.Geometry]) -> shapely.Geometry:
    if len(shapes) == 1:
        return shapes[0]
    parts = shapely.get_parts(shapes)
    match set(shapely.get_dimensions(parts).tolist()):
        case dimensions if dimensions == {0}:
            return shapely.multipoints(parts)
        case dimensions if dimensions == {1}:
            return shapely.multilinestrings(parts)
    return shapely.geometrycollections(shapes)

"""GeoJSON as any version of QuPath writes it: a collection, a list, a feature or a bare shape."""

import json
from collections.abc import Iterator
from typing import Any

import shapely
from shapely import Geometry

from hemalum.io.annotations import shapes
from hemalum.io.annotations.shapes import Annotation

# `objectType` from QuPath 0.4, `object_type` in 0.3, and the feature's `id` before that.
_DETECTIONS = {
    "detection",
    "cell",
    "tile",
    "PathDetectionObject",
    "PathCellObject",
    "PathTileObject",
}
_CORES = {"tmaCore", "tma_core", "TMACoreObject"}


def read_geojson(data: bytes) -> list[Annotation]:
    """All objects in a file. A cell is read as its nucleus."""
    # Not orjson: some versions of QuPath write NaN among the measurements.
    return list(_objects(json.loads(data)))


def _objects(item: Any) -> Iterator[Annotation]:
    if isinstance(item, list):
        for child in item:
            yield from _objects(child)
    elif item["type"] == "FeatureCollection":
        yield from _objects(item["features"])
    elif item["type"] != "Feature":
        yield from map(Annotation, _geometries(item))
    else:
        properties = item.get("properties") or {}
        kind = properties.get("objectType") or properties.get("object_type") or item.get("id")
        shape = item.get("nucleusGeometry") or item["geometry"]
        if shape and kind not in ("root", "PathRootObject"):
            name = _text(properties.get("name"))
            at = shape.get("plane") or {}
            plane = int(at.get("z", 0)), int(at.get("t", 0))
            described = _class_name(properties), name, kind in _DETECTIONS, kind in _CORES, plane
            yield from (Annotation(geometry, *described) for geometry in _geometries(shape))
        yield from _objects(properties.get("childObjects") or [])


def _class_name(properties: dict[str, Any]) -> str:
    value = properties.get("classification")
    if isinstance(value, dict):
        value = value.get("name") or value.get("names")
    return ": ".join(value) if isinstance(value, list) else _text(value)


def _text(value: Any) -> str:
    return "" if value is None else str(value)


def _geometries(shape: dict[str, Any]) -> list[Geometry]:
    match shape["type"]:
        case "GeometryCollection":
            return [part for member in shape["geometries"] for part in _geometries(member)]
        case "Point":
            return [shapes.points([shape["coordinates"]])]
        case "MultiPoint":
            return [shapes.points(shape["coordinates"])]
        case "LineString":
            return [shapes.line(shape["coordinates"])]
        case "MultiLineString":
            return [shapes.line(vertices) for vertices in shape["coordinates"]]
        case "Polygon":
            return [_area(shape["coordinates"])]
        case "MultiPolygon":
            return [shapely.union_all([_area(rings) for rings in shape["coordinates"]])]
    raise ValueError(f"unknown geometry {shape['type']!r}")


def _area(rings: list[Any]) -> Geometry:
    return shapes.area(rings[0], rings[1:]) if rings else shapely.Polygon()

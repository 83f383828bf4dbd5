"""GeoJSON as QuPath imports it, streamed: detections by the million, and annotations.

Coordinates are full-resolution pixels from the top left corner of the top left pixel. QuPath's
reader takes no null and no NaN, so a missing class or measurement is left out.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import orjson

from hemalum.core.arrays import Array
from hemalum.core.compiled import kernel
from hemalum.core.ragged import Ragged
from hemalum.io.files import atomic
from hemalum.io.numbers import LARGEST, NUMBER_BYTES, pack_texts, put_number, put_text

_COORDINATE_DECIMALS = 2
_MEASUREMENT_DECIMALS = 4
# Each feature's text starts with the separator, which the writer drops from the file's first.
_SEPARATOR = b",\n"
_OPEN_DETECTION = _SEPARATOR + b'{"type":"Feature","geometry":{"type":"Polygon","coordinates":[['
_OPEN_NUCLEUS = b']]},"nucleusGeometry":{"type":"Polygon","coordinates":[['


class PathClass(NamedTuple):
    """A class as QuPath shows it. Its own are Positive, Negative, 1+, 2+, 3+ and Tumor."""

    name: str
    color: tuple[int, int, int]


@contextmanager
def geojson_writer(path: Path) -> Iterator[Callable[[bytes], None]]:
    """Yield a function that appends what `detection_features` or `annotation_features` return."""
    with atomic(path) as partial, partial.open("wb") as file:
        empty = file.write(b'{"type":"FeatureCollection","features":[')

        def write(features: bytes) -> None:
            file.write(features[1:] if file.tell() == empty else features)

        yield write
        file.write(b"\n]}\n")


def detection_features(
    vertices: Array,
    offsets: Array,
    classes: Sequence[PathClass],
    class_index: Array,
    measurements: Mapping[str, Array],
    cell_outlines: Ragged | None = None,
) -> bytes:
    """The text of a batch of detections, made without the interpreter lock.

    Parameters
    ----------
    vertices, offsets
        Detection `i` is the open ring `vertices[offsets[i]:offsets[i + 1]]`, as x and y.
    class_index
        Each detection's place in `classes`, or -1 for none.
    measurements
        A column for each name, which should carry the unit.
    cell_outlines
        With these, each detection is a cell, and the ring above is its nucleus.
    """
    count = len(offsets) - 1
    if cell_outlines:
        vertices, offsets = Ragged.concatenate([cell_outlines, Ragged(vertices, offsets)])
    if not np.isfinite(vertices).all() or (np.diff(offsets) < 3).any():
        raise ValueError("an outline needs three or more finite vertices")
    if len(class_index) != count or not all(-1 <= i < len(classes) for i in np.unique(class_index)):
        raise ValueError("each detection needs the index of a class, or -1")
    values = np.empty((count, len(measurements)))
    for column, measured in enumerate(measurements.values()):
        values[:, column] = measured
    keys = [orjson.dumps(name) + b":" for name in measurements]
    kind = "cell" if cell_outlines else "detection"
    middles = [
        b']]},"properties":' + orjson.dumps(_properties(kind, each, "", {}))[:-2]
        for each in (None, *classes)
    ]
    fixed = len(_OPEN_DETECTION + _OPEN_NUCLEUS) + max(map(len, middles)) + sum(map(len, keys)) + 3
    numbers = values.size + 2 * (len(vertices) + len(offsets))
    out = np.empty(count * fixed + numbers * (NUMBER_BYTES + 2), np.uint8)
    end = _put_detections(
        out,
        np.ascontiguousarray(vertices, np.float64),
        np.ascontiguousarray(offsets, np.int64),
        values,
        np.asarray(class_index, np.int64) + len(keys) + 3,
        *pack_texts([*keys, _OPEN_DETECTION, _OPEN_NUCLEUS, *middles]),
    )
    return out[:end].tobytes()


def annotation_features(
    annotations: Iterable[tuple[Any, PathClass | None, str, Mapping[str, float | None]]],
) -> bytes:
    """The text of annotations, each a Shapely geometry, class, name and measurements.

    Outlines that cross themselves are repaired, and empty geometries are left out.
    """
    import shapely

    features = []
    for geometry, path_class, name, measurements in annotations:
        valid = shapely.make_valid(geometry, method="structure", keep_collapsed=False)
        rounded = shapely.set_precision(valid, 10.0**-_COORDINATE_DECIMALS)
        if not rounded.is_empty:
            feature = {
                "type": "Feature",
                "geometry": shapely.geometry.mapping(rounded),
                "properties": _properties("annotation", path_class, name, measurements),
            }
            features.append(_SEPARATOR + orjson.dumps(feature, option=orjson.OPT_SERIALIZE_NUMPY))
    return b"".join(features)


def _properties(
    kind: str, path_class: PathClass | None, name: str, measurements: Mapping[str, float | None]
) -> dict[str, Any]:
    properties: dict[str, Any] = {"objectType": kind}
    if name:
        properties["name"] = name
    if path_class:
        color = [int(level) for level in path_class.color]
        properties["classification"] = {"name": path_class.name, "color": color}
    properties["measurements"] = {  # last, so that detections can leave it open
        key: float(value)
        for key, value in measurements.items()
        if value is not None and math.isfinite(value)
    }
    return properties


@kernel
def _put_detections(
    out: Array,
    vertices: Array,
    offsets: Array,
    values: Array,
    middle: Array,
    texts: Array,
    text_offsets: Array,
) -> int:
    """`texts` are each measurement's key, each ring's opening, then those `middle` points to.

    The rings are the features' own, and then any nuclei's.
    """
    comma, left_bracket, right_bracket, right_brace = 44, 91, 93, 125
    decimals = np.array([_COORDINATE_DECIMALS, _MEASUREMENT_DECIMALS])
    at: Any = np.int64(0)  # a plain 0 would compile each helper twice
    for i in range(len(values)):
        for ring in range(i, len(offsets) - 1, len(values)):
            at = put_text(out, at, texts, text_offsets, values.shape[1] + (ring > i))
            for v in range(offsets[ring], offsets[ring + 1] + 1):
                vertex = v if v < offsets[ring + 1] else offsets[ring]  # the ring closes
                out[at] = left_bracket
                for axis in range(2):
                    at = put_number(out, at + 1, vertices[vertex, axis], decimals[0])
                    out[at] = comma
                out[at], out[at + 1] = right_bracket, comma
                at += 2
            at -= 1
        at = put_text(out, at, texts, text_offsets, middle[i])
        for column in range(values.shape[1]):
            if abs(values[i, column]) < LARGEST:
                at = put_text(out, at, texts, text_offsets, column)
                at = put_number(out, at, values[i, column], decimals[1])
                out[at] = comma
                at += 1
        at -= out[at - 1] == comma
        out[at : at + 3] = right_brace
        at += 3
    return at

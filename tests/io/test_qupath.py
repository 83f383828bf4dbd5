import json

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from hemalum.io.annotations.read import read_annotations
from hemalum.io.qupath import (
    PathClass,
    annotation_features,
    detection_features,
    geojson_writer,
)

CLASSES = [PathClass("Positive", (200, 50, 50)), PathClass('1+ "é"\n</script>', (0, 0, 255))]


def written(path, *chunks):
    with geojson_writer(path) as write:
        for chunk in chunks:
            write(chunk)
    text = path.read_text(encoding="utf-8")
    assert "null" not in text
    return json.loads(text, parse_constant=pytest.fail)["features"]


def plain_detections(vertices, offsets, classes, class_index, measurements):
    features = []
    for i, index in enumerate(class_index):
        ring = vertices[offsets[i] : offsets[i + 1]].round(2).tolist()
        found = {name: column[i] for name, column in measurements.items()}
        properties = {
            "objectType": "detection",
            "measurements": {k: round(v, 4) for k, v in found.items() if np.isfinite(v)},
        }
        if index >= 0:
            name, color = classes[index]
            properties["classification"] = {"name": name, "color": list(color)}
        geometry = {"type": "Polygon", "coordinates": [[*ring, ring[0]]]}
        features.append({"type": "Feature", "geometry": geometry, "properties": properties})
    return features


@given(st.integers(0, 1000), st.integers(0, 12), st.integers(0, 3))
def test_detections_match_the_plain_version(tmp_path_factory, seed, count, columns):
    rng = np.random.default_rng(seed)
    offsets = np.cumsum([0, *rng.integers(3, 20, count)])
    vertices = rng.uniform(-1, 10.0 ** rng.integers(0, 7), (offsets[-1], 2))
    measurements = {
        f"Area µm^{i}": np.where(rng.random(count) < 0.3, np.nan, rng.normal(0, 50, count))
        for i in range(columns)
    }
    batch = (vertices, offsets, CLASSES, rng.integers(-1, 2, count), measurements)
    chunk = detection_features(*batch)
    path = tmp_path_factory.getbasetemp() / "detections.geojson"
    assert written(path, b"", chunk, chunk) == 2 * plain_detections(*batch)


def test_impossible_detections_are_refused():
    triangle = np.array([[0, 0], [1, 0], [0, 1.0]])
    with pytest.raises(ValueError, match="vertices"):
        detection_features(triangle * np.nan, np.array([0, 3]), [], np.array([-1]), {})
    with pytest.raises(ValueError, match="class"):
        detection_features(triangle, np.array([0, 3]), CLASSES, np.array([2]), {})


def test_annotations_are_valid_and_read_back(tmp_path):
    ring = shapely.box(0, 0, 10, 10) - shapely.box(2, 2, 4, 4)
    bow_tie = shapely.Polygon([(0, 0), (4, 4), (4, 0), (0, 4)])
    chunk = annotation_features(
        [
            (ring, CLASSES[1], "A1", {"share": np.float32(0.5), "none": None, "nan": np.nan}),
            (shapely.Polygon(), None, "", {}),
            (bow_tie, None, "", {}),
        ]
    )
    first, second = written(tmp_path / "a.geojson", chunk)
    assert first["properties"]["measurements"] == {"share": 0.5}
    assert second["properties"] == {"objectType": "annotation", "measurements": {}}
    repaired = shapely.geometry.shape(second["geometry"])
    assert repaired.is_valid
    assert repaired.area == 8
    read = read_annotations(tmp_path / "a.geojson")[0]
    assert (read.geometry.area, read.class_name, read.name) == (96, CLASSES[1].name, "A1")

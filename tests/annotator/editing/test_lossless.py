"""An edit changes the shapes that it is aimed at, and nothing else in a QuPath file."""

import json
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import TypeAdapter

from hemalum.annotator.editing.edits import Edit
from hemalum.annotator.editing.image_labels import ImageLabels
from hemalum.io.dataset_writer import DatasetWriter
from tests.annotator.serving import RED, brush

EDIT = TypeAdapter(Edit)
REAL = (
    *("dlup-qupath05", "lmd-MultiPolygon", "lmd-Single_cells", "lmd-TD_01", "qupath-polygon"),
    *("luna-cell_detections", "luna-legacy-cells", "opendvp-annotations", "wsireg-polygons"),
)


def feature(name, geometry, **properties):
    outline = shapely.geometry.mapping(geometry) | {"plane": {"c": -1, "z": 0, "t": 0}}
    properties = {"objectType": "annotation", "metadata": {"by": "B"}} | properties
    properties |= {"classification": {"name": name, "color": [1, 2, 3]}, "color": [9, 9, 9]}
    properties |= {"measurements": {"Area": geometry.area, "Ratio": float("nan")}}
    return {"type": "Feature", "id": geometry.wkt, "geometry": outline, "properties": properties}


CELLS = [
    feature("Positive", shapely.Point(x, 105).buffer(4, 2), objectType="cell") for x in (120, 150)
]
BUILT = json.dumps(
    {
        "type": "FeatureCollection",
        "name": "export",
        "features": [
            feature("Tumor", shapely.box(100, 100, 200, 200), childObjects=CELLS),
            feature("Stroma", shapely.box(210, 100, 300, 200), isLocked=True),
            feature("Fat", shapely.box(100, 210, 200, 300), isLocked=False),
            feature("Ruler", shapely.LineString([(220, 220), (290, 290)])),
            feature("Dots", shapely.MultiPoint([(250, 220), (280, 230)])),
        ],
    }
).encode()


class Opened:
    """A file as the annotations of a slide that is large enough for any of them."""

    def __init__(self, folder, data):
        self.path = Path(folder, "annotations", "a.geojson")
        self.path.parent.mkdir()
        self.path.write_bytes(data)
        writer = DatasetWriter(Path(folder))
        slide = SimpleNamespace(width=10**6, height=10**6, is_slide=True)
        self.labels = ImageLabels(writer, writer.place(Path(folder, "a.svs"), None), slide)

    def edit(self, edit):
        return self.labels.edit(self.labels.read().name, EDIT.validate_python(edit))[1]

    def features(self):
        return features(self.path.read_bytes()) if self.path.exists() else []


def features(data):
    """Every object without its children. NaN is read as a word, so that it equals itself."""

    def walk(item):
        if isinstance(item, list) or item["type"] == "FeatureCollection":
            children = item if isinstance(item, list) else item["features"]
        else:
            children = item.get("properties", {}).pop("childObjects", [])
            yield item if item["type"] == "Feature" else {"geometry": item, "properties": {}}
        for child in children:
            yield from walk(child)

    return list(walk(json.loads(data, parse_constant=str)))


def extent(item):
    return shapely.make_valid(shapely.geometry.shape(item["geometry"]))


def rest(item):
    """All that no edit may change."""
    own = {k: v for k, v in item["properties"].items() if k not in ("classification", "isLocked")}
    return item.get("id"), item["geometry"].get("plane"), own


@st.composite
def gestures(draw, items):
    """An edit near one of the objects, and the area that it may reach."""
    left, top, right, bottom = extent(draw(st.sampled_from(items))).buffer(5, 1).bounds
    places = st.tuples(st.floats(left, right), st.floats(top, bottom))
    path = draw(st.lists(places, min_size=3, max_size=4))
    radius = draw(st.floats(0.01, 0.2)) * (right - left)
    names = {str(item["properties"].get("classification", {}).get("name")) for item in items}
    edit = {"name": draw(st.sampled_from(["New", *sorted(names)])), "color": RED}
    edit |= {"part": "annotations", "path": path, "at": path[0], "radius": radius}
    tools = "brush", "polygon", "erase", "lasso", "delete", "rename", "unlock", "undo", "redo"
    tool = draw(st.sampled_from(tools))
    edit |= {"tool": "erase", "radius": None} if tool == "lasso" else {"tool": tool}
    return edit, shapely.multipoints(path).convex_hull.buffer(1.01 * radius + 0.02)


@pytest.mark.parametrize("name", ["built", *REAL])
def test_any_edits_leave_the_rest_as_it_was_and_undoing_them_restores_the_file(name, request):
    folder = name != "built" and request.getfixturevalue("data") / "formats/qupath"
    data = (folder / f"{name}.geojson").read_bytes() if folder else BUILT
    before = features(data)
    extents, known = list(map(extent, before)), list(map(rest, before))
    new = None, None, {"objectType": "annotation"}

    @settings(max_examples=8 if folder else 40)
    @given(st.lists(gestures(before), min_size=1, max_size=6))
    def check(steps):
        with tempfile.TemporaryDirectory() as scratch:
            opened = Opened(scratch, data)
            for edit, _ in steps:
                opened.edit(edit)
            after, reach = opened.features(), shapely.union_all([area for _, area in steps])
            for item, touched in zip(before, shapely.intersects(extents, reach), strict=True):
                assert touched or item in after
            assert all(rest(item) in (*known, new) for item in after)
            while opened.labels.read().can_undo:
                opened.edit({"tool": "undo"})
            assert opened.path.read_bytes() == data

    check()


def test_an_extended_annotation_keeps_all_but_its_outline(tmp_path):
    opened = Opened(tmp_path, BUILT)
    opened.edit(brush("Tumor", (150, 150), (150, 50)))
    (old, *others), (new, *kept) = features(BUILT), opened.features()
    assert extent(new).bounds[1] == 40 and kept == others
    assert (rest(new), new["properties"]) == (rest(old), old["properties"])
    assert (
        len(json.loads(opened.path.read_bytes())["features"][0]["properties"]["childObjects"]) == 2
    )


def test_the_eraser_trims_an_edge_and_passes_over_the_cells_there(tmp_path):
    opened = Opened(tmp_path, BUILT)
    opened.edit(
        {"tool": "erase", "part": "annotations", "path": [(90, 100), (190, 100)], "radius": 15}
    )
    trimmed, *kept = opened.features()
    assert extent(trimmed).area < 8600 and kept == features(BUILT)[1:]


def test_a_locked_shape_is_edited_only_once_it_is_unlocked(tmp_path):
    opened, place = Opened(tmp_path, BUILT), {"part": "annotations", "at": (250, 150), "radius": 1}
    for edit in (brush("Fat", (250, 150)), {"tool": "delete"} | place):
        assert "locked" in opened.edit(edit).notice
        assert opened.features()[3] == features(BUILT)[3]
        opened.edit({"tool": "undo"})
    opened.edit({"tool": "unlock"} | place)
    assert opened.edit(brush("Fat", (250, 150))).notice is None
    assert extent(opened.features()[3]).area < 8800

import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from pydantic import TypeAdapter

from hemalum.annotator.editing.edits import Edit, apply_edit
from hemalum.annotator.editing.labels import Labels
from hemalum.io.annotations.geojson import read_geojson
from hemalum.io.marks import MarkFile
from tests.annotator.serving import RED, brush, dot

IMAGE = shapely.box(0, 0, 200, 200)
EDIT = TypeAdapter(Edit)


def after(*edits):
    labels = Labels()
    for edit in edits:
        labels, _ = apply_edit(EDIT.validate_python(edit), labels, IMAGE)
    return labels


def polygon(name, *path):
    return {"tool": "polygon", "name": name, "color": RED, "path": path}


def square(name, low, high):
    return polygon(name, (low, low), (high, low), (high, high), (low, high))


def erase(part, *path, radius=10):
    return {"tool": "erase", "part": part, "path": path, "radius": radius}


def seed(frame, *points):
    return {"tool": "seed", "points": [(*p, "Found") for p in points], "frame": frame, "radius": 8}


def areas(labels):
    return [(m.shape.class_name, round(m.shape.geometry.area)) for m in labels.annotations]


def points(labels):
    return [(m.shape.class_name, *m.shape.geometry.bounds[:2]) for m in labels.points]


places = st.tuples(*[st.floats(-20, 220)] * 2)
strokes = st.tuples(
    st.sampled_from(["A", "B", None]), st.lists(places, min_size=1, max_size=5), st.floats(2, 40)
)


@given(st.lists(strokes, max_size=8))
def test_a_place_has_the_class_of_the_last_stroke_over_it(strokes):
    labels = after(
        *(
            brush(name, *path, radius=r) if name else erase("annotations", *path, radius=r)
            for name, path, r in strokes
        )
    )
    saved = read_geojson(MarkFile(None).as_geojson(labels.annotations))
    assert all(IMAGE.covers(shape.geometry) for shape in saved)
    for place in shapely.points([(x, y) for x in range(5, 200, 19) for y in range(5, 200, 19)]):
        depths = [
            (name, 1 - place.distance(shapely.LineString([path[0], *path])) / r)
            for name, path, r in strokes
        ]
        if all(abs(depth) > 0.08 for _, depth in depths):
            last = next((name for name, depth in reversed(depths) if depth > 0), None)
            assert {s.class_name for s in saved if s.geometry.covers(place)} == {last} - {None}


def test_a_stroke_extends_only_the_shape_that_it_starts_in():
    first = brush("Nucleus", (50, 50))
    assert len(after(first, brush("nucleus", (55, 50), (90, 50))).annotations) == 1
    assert len(after(first, brush("Nucleus", (65, 50))).annotations) == 2


def test_an_outline_keeps_the_shapes_inside_it_and_cuts_those_it_crosses():
    labels = after(square("A", 40, 50), square("B", 90, 110), square("C", 0, 100))
    assert areas(labels) == [("A", 100), ("B", 300), ("C", 9900)]


def test_an_outline_that_crosses_itself_keeps_both_loops():
    assert areas(after(polygon("A", (0, 0), (100, 100), (100, 0), (0, 100)))) == [("A", 5000)]


def test_ignoring_a_place_keeps_what_lies_under_it():
    labels = after(square("Tumor", 0, 100), square("Ignore*", 50, 150))
    assert areas(labels) == [("Tumor", 10000), ("Ignore*", 10000)]


@pytest.mark.parametrize(
    "edit",
    [
        brush("A", (500, 500)),
        polygon("A", (1, 1), (2, 2)),
        dot("A", (-9, 5)),
        erase("points", (5, 5)),
    ],
)
def test_an_edit_that_marks_nothing_changes_nothing(edit):
    assert after(edit) == after()


def test_the_smallest_shape_is_deleted_or_renamed():
    shapes, place = (square("A", 0, 100), square("A", 40, 50)), {"at": (45, 45), "radius": 1}
    assert areas(after(*shapes, {"tool": "delete", "part": "annotations"} | place)) == [
        ("A", 10000)
    ]
    assert areas(after(*shapes, {"tool": "rename", "name": "B", "color": RED} | place))[1][0] == "B"


def test_points_are_added_reclassed_moved_and_erased():
    labels = after(
        *(dot("A", (x, 10)) for x in (10, 50, 90, 130)),
        dot("B", (12, 12)),
        {"tool": "move", "at": (51, 11), "to": (60, 70), "radius": 5},
        brush("C", (85, 10)) | {"tool": "reclass"},
        erase("points", (130, 0), (130, 30)),
    )
    assert points(labels) == [("B", 10, 10), ("A", 60, 70), ("C", 90, 10)]


def test_detections_neither_double_points_nor_undo_corrections():
    labels = after(
        dot("Mine", (20, 20)),
        seed((0, 0, 100, 100), (22, 22), (80, 80)),
        erase("points", (80, 80)),
        seed((50, 50, 150, 150), (80, 80), (120, 120)),
    )
    assert points(labels) == [
        ("Mine", 20, 20),
        ("Region*", 0, 0),
        ("Found", 120, 120),
        ("Region*", 50, 50),
    ]
    assert points(after(seed((0, 0, 200, 200), (5, 5)))) == [("Found", 5, 5)]


def test_withdrawing_a_field_never_leaves_points_that_stand_for_the_whole_image():
    field, withdraw = seed((0, 0, 100, 100), (20, 20)), {"tool": "delete", "part": "points"}
    withdraw |= {"at": (60, 60), "radius": 1}
    assert points(after(field, withdraw)) == []
    assert points(after(field, dot("Stray", (150, 150)), withdraw))[1] == ("Region*", 0, 0)
    other = seed((110, 110, 200, 200), (120, 120))
    assert points(after(field, other, withdraw)) == points(after(other))


def test_areas_to_score_and_strokes_do_not_touch_each_other():
    area = square("Tumor", 0, 100) | {"tool": "area"}
    labels = after(square("Stroma", 40, 50), area, area, brush("Stroma", (0, 0)))
    assert [(m.shape.name, m.shape.geometry.area) for m in labels.areas] == [("Area 1", 10000)]
    assert areas(labels)[0] == ("Stroma", 100)


def test_colors_set_in_two_tabs_are_merged():
    def example(name):
        return {"name": name, "at": (1, 1), "rgb": RED}

    def clusters(*names):
        return [{"rgb": (n, n, n), "name": name} for n, name in enumerate(names)]

    seen = {"examples": [example("A")], "clusters": clusters(None, None)}
    theirs = {"examples": [example("A"), example("B")], "clusters": clusters("lumen", None)}
    mine = {"examples": [example("C")], "clusters": clusters(None, "nuclei"), "before": seen}
    found = {"clusters": clusters(None, None), "before": {}}
    colors = after(*({"tool": "colors"} | each for each in (theirs, mine, found))).colors
    assert [each.name for each in colors.examples] == ["B", "C"]
    assert [each.name for each in colors.clusters] == ["lumen", "nuclei"]

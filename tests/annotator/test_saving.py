import json
import re
import shutil
import socket

import httpx
import numpy as np
import pytest
import shapely

from hemalum.core.errors import UsageError
from hemalum.io.annotations import read_annotations
from hemalum.io.datasets import DatasetIndex, read_dataset
from hemalum.io.ome import write_pyramid
from hemalum.io.tables import read_table
from hemalum.slides.reader import open_slide
from tests.annotator.serving import Api, api_of, brush, command, dot, ihc, run
from tests.commands import save
from tests.slides.files import write_svs


@pytest.fixture
def image(tmp_path):
    return save(tmp_path / "a.png", ihc().rgb)


@pytest.fixture
def dataset(tmp_path):
    return tmp_path / "dataset"


def classes(path):
    return [shape.class_name for shape in read_annotations(path)]


def test_a_stroke_on_a_slide_outlives_a_killed_server(tmp_path, dataset):
    slide, whole = tmp_path / "slide.ome.tif", open_slide(ihc().rgb).bounds()
    write_pyramid(
        slide, [(whole, ihc().rgb)], width=9000, height=7000, mpp=0.5, kind="rgb", fill=255
    )
    path, seen = [(8000.25, 6000.5), (8100.25, 6000.5)], []
    for edits in ([brush("Tumor", *path)], []):
        with command(slide, "-o", dataset) as link:
            assert re.fullmatch(r"http://127\.0\.0\.1:\d+/\?token=[\w-]{40,}", link)
            with httpx.Client(base_url=link.split("?")[0], trust_env=False, timeout=60) as client:
                assert client.get("/").status_code == 401
                client.get(link)
                api = Api(client)
                seen += (api.edit(*edits) if edits else api.labels())["annotations"]["added"]
    before, after = (shapely.geometry.shape(mark["geometry"]) for mark in seen)
    assert after.equals(before)
    assert after.bounds == (7990.25, 5990.5, 8110.25, 6010.5)
    assert read_dataset(dataset).samples[0].image.resolve() == slide
    assert sum(file.stat().st_size for file in dataset.rglob("*.*")) < 5000


def test_a_stale_tab_is_refused_and_overwrites_nothing(image, dataset):
    with api_of([image], dataset) as first:
        second = Api(first.client)
        second.labels()
        first.edit(brush("Tumor", (50, 50)))
        for edit in (brush("Stroma", (200, 200)), {"tool": "undo"}):
            assert second.send(edit).status_code == 409
    assert classes(dataset / "annotations/a.geojson") == ["Tumor"]


def test_a_file_changed_by_another_program_is_not_overwritten(image, dataset):
    with api_of([image], dataset) as api:
        api.edit(dot("Positive", (50, 50)))
        (dataset / "points/a.csv").write_text("x,y,class\n1,2,Theirs\n")
        assert api.send(dot("Mine", (90, 90))).status_code == 409
        api.labels()
        api.edit(dot("Mine", (90, 90)))
    assert classes(dataset / "points/a.csv") == ["Theirs", "Mine"]


def test_a_dataset_has_one_server(image, dataset):
    with api_of([image], dataset), pytest.raises(UsageError, match="open in another"):
        api_of([image], dataset).__enter__()


def test_undo_and_redo_reach_the_disk(image, dataset):
    path = dataset / "annotations/a.geojson"
    with api_of([image], dataset) as api:
        api.edit(brush("Tumor", (50, 50)), brush("Stroma", (55, 55)))
        both = path.read_bytes()
        api.edit({"tool": "undo"})
        assert classes(path) == ["Tumor"]
        assert not api.edit({"tool": "undo"})["canUndo"]
        assert not path.exists()
        api.edit({"tool": "redo"}, {"tool": "redo"})
    assert path.read_bytes() == both


def test_a_failed_save_does_not_count(image, dataset):
    with api_of([image], dataset) as api:
        (dataset / "annotations").write_text("in the way")
        assert api.send(brush("Tumor", (50, 50))).status_code == 507
        (dataset / "annotations").unlink()
        api.edit(brush("Stroma", (90, 90)))
    assert classes(dataset / "annotations/a.geojson") == ["Stroma"]


def test_a_damaged_file_is_named_and_left_alone(image, dataset):
    (dataset / "annotations").mkdir(parents=True)
    (dataset / "annotations/a.geojson").write_text('{"type": "Feat')
    with api_of([image], dataset) as api:
        api.revision = "none"
        assert "a.geojson: damaged" in api.send(brush("Tumor", (50, 50))).json()["detail"]
    assert (dataset / "annotations/a.geojson").read_text() == '{"type": "Feat'


def test_an_existing_dataset_keeps_its_rows_columns_and_properties(image, dataset):
    old = save(dataset / "images/old.png", ihc().rgb[::-1])
    (dataset / "index.csv").write_text("\ufeffID;Group;MPP;note\nold;007;0,500;first\n")
    square = shapely.geometry.mapping(shapely.box(300, 300, 400, 400))
    properties = {"classification": {"name": "Tumor"}, "measurements": {"a": 1}, "isLocked": True}
    theirs = {"type": "Feature", "id": "x", "geometry": square, "properties": properties}
    for folder in ("annotations", "points"):
        (dataset / folder).mkdir()
    (dataset / "annotations/old.png.geojson").write_text(json.dumps([theirs]))
    (dataset / "points/old.csv").write_text("X;Y;Class;rater\n10,5;20;pos;B\n")
    with api_of([old, image], dataset) as api:
        api.edit(brush("Stroma", (50, 50)), dot("neg", (10, 20)), dot("=1+1", (90, 90)))
        Api(api.client, 1).edit(brush("Tumor", (50, 50)))
    first, second = read_dataset(dataset).samples
    assert (first.name, first.group, first.mpp, second.name) == ("old", "007", 0.5, "a")
    assert read_table(dataset / "index.csv").text("note") == ["first", ""]
    assert json.loads(first.annotations.read_text())["features"][0] == json.loads(
        json.dumps(theirs)
    )
    assert first.points.read_text() == "x,y,class,rater\n10.5,20.0,neg,B\n90.0,90.0,'=1+1,\n"
    assert len(list((dataset / "originals").rglob("*.*"))) == 3


def test_images_of_a_dataset_with_no_index_stay_in_it(image, dataset):
    save(dataset / "images/old.png", ihc().rgb[::-1])
    with api_of([image], dataset) as api:
        api.edit(brush("Tumor", (50, 50)))
    assert [sample.name for sample in read_dataset(dataset).samples] == ["old", "a"]


def test_another_format_is_converted_and_its_file_is_kept(image, dataset):
    corners = "".join(f'<Vertex X="{x}" Y="{y}"/>' for x, y in [(0, 0), (40, 0), (40, 40)])
    region = f"<Regions><Region><Vertices>{corners}</Vertices></Region></Regions>"
    xml = f'<Annotations><Annotation Name="Tumor">{region}</Annotation></Annotations>'
    (dataset / "annotations").mkdir(parents=True)
    (dataset / "annotations/a.xml").write_text(xml)
    with api_of([image], dataset) as api:
        assert "originals" in api.edit(brush("Stroma", (200, 200)))["notes"][0]
    assert classes(read_dataset(dataset).samples[0].annotations) == ["Tumor", "Stroma"]
    assert [path.read_text() for path in dataset.rglob("*.xml")] == [xml]


def test_images_with_one_name_keep_their_own_labels_in_any_order(tmp_path, dataset):
    images = [save(tmp_path / f"{n}/x.png", np.rot90(ihc().rgb, n)) for n in range(2)]
    with api_of(images, dataset) as api:
        for index in range(2):
            Api(api.client, index).edit(brush(f"of {index}", (50, 50)))
    with api_of(images[::-1], dataset) as api:
        marks = [Api(api.client, index).labels()["annotations"]["added"] for index in range(2)]
        api.edit(brush("of 1", (200, 200)))
    assert [mark["name"] for (mark,) in marks] == ["of 1", "of 0"]
    assert not (dataset / "originals").exists()
    assert [DatasetIndex(dataset).name_of(image) for image in images] == ["x", "x-2"]


def test_a_dataset_inside_the_folder_of_inputs_adds_no_inputs(tmp_path, dataset):
    save(tmp_path / "z.png", ihc().rgb)
    with api_of([tmp_path], dataset) as api:
        api.edit(brush("Tumor", (50, 50)))
    save(dataset / "masks/z.png", ihc().components)
    with api_of([tmp_path], dataset) as api:
        (image,) = api.client.get("/api/session").json()["images"]
        assert "has a mask" in api.labels()["notes"][0]
    assert (image["path"], image["classes"]["annotations"]) == (str(tmp_path / "z.png"), ["Tumor"])


def test_a_wrong_call_starts_no_server(image, dataset):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for arguments, cause in (
            ([image.with_name("missing.png")], "no such file"),
            ([image, "--results", image.parent], "not the -o folder"),
            ([image, "--port", taken.getsockname()[1]], "cannot be used"),
        ):
            with pytest.raises(UsageError, match=cause):
                run("annotate", *arguments, "-o", dataset, "--no-browser")


def test_a_pixel_size_that_contradicts_the_dataset_is_refused(image, dataset):
    with api_of([image], dataset) as api:
        api.edit(brush("Tumor", (50, 50)))
    with api_of([image], dataset, mpp=None) as api:
        assert api.client.get(api.image).json()["mpp"] == 0.5
    with pytest.raises(UsageError, match=r"0\.5 µm, not 0\.25"):
        api_of([image], dataset, mpp=0.25).__enter__()


@pytest.mark.parametrize("absolute", [False, True], ids=["new", "first release"])
@pytest.mark.parametrize("move", [shutil.move, shutil.copytree])
def test_a_moved_or_copied_project_opens_with_each_namesake_its_own(tmp_path, move, absolute):
    def slides(project):
        return [project / f"slides/{case}/x.svs" for case in "ab"]

    old, new = tmp_path / "old", tmp_path / "deeper/new"
    for turns, slide in enumerate(slides(old)):
        slide.parent.mkdir(parents=True)
        write_svs(slide, np.rot90(ihc().rgb[:256, :256], turns), mpp="0.5")
    with api_of(slides(old), old / "dataset") as api:
        for index in range(2):
            Api(api.client, index).edit(brush(f"of {index}", (50, 50)))
    if absolute:
        index = old / "dataset/index.csv"
        index.write_text(index.read_text().replace("..", str(old)))
    move(old, new)
    with api_of(slides(new)[::-1], new / "dataset") as api:
        assert api.labels()["annotations"]["added"][0]["name"] == "of 1"
    assert [DatasetIndex(new / "dataset").name_of(slide) for slide in slides(new)] == ["x", "x-2"]
    if not (absolute and old.exists()):
        assert [s.image.resolve() for s in read_dataset(new / "dataset").samples] == slides(new)


def test_slides_that_moved_away_are_known_among_the_inputs_and_listed_again(tmp_path, dataset):
    for turns, case in enumerate("ab"):
        save(tmp_path / f"far/away/{case}/x.png", np.rot90(ihc().rgb, turns))
    (dataset / "points").mkdir(parents=True)
    (dataset / "index.csv").write_text("id,mpp,path\nx,0.5,D:\\slides\\b\\x.png\n")
    (dataset / "points/x.csv").write_text("x,y,class\n1,2,Theirs\n")
    with api_of([tmp_path / "far"], dataset) as api:
        assert not api.labels()["points"]["added"]
        Api(api.client, 1).edit(dot("Mine", (90, 90)))
    (sample,) = read_dataset(dataset).samples
    assert sample.image.resolve() == tmp_path / "far/away/b/x.png"
    assert classes(sample.points) == ["Theirs", "Mine"]


def test_classes_keep_their_keys_and_colors_and_a_file_gives_its_own(image, dataset):
    properties = {"classification": {"name": "Tumor", "colorRGB": -3670016}}
    square = shapely.geometry.mapping(shapely.box(300, 300, 400, 400))
    (dataset / "annotations").mkdir(parents=True)
    feature = {"type": "Feature", "geometry": square, "properties": properties}
    (dataset / "annotations/a.geojson").write_text(json.dumps(feature))
    with api_of([image], dataset) as api:
        for name in "ZYXWVUTSRQz":
            added = api.client.post("/api/classes", json={"list": "regions", "name": name}).json()
        palette = added["palette"]
        api.edit(brush("Q", (50, 50)) | {"color": palette["colors"]["q"]})
    with api_of([image], dataset) as api:
        assert api.client.get("/api/session").json()["palette"] == palette
    assert palette["lists"]["regions"] == ["Tumor", "Stroma", "Other", "Ignore*", *"ZYXWVUTSRQ"]
    assert palette["colors"]["tumor"] == [200, 0, 0]
    assert len(set(map(tuple, palette["colors"].values()))) == len(palette["colors"])

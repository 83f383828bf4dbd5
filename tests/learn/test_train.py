from functools import partial
from unittest.mock import Mock

import numpy as np
import pytest
import shapely

import hemalum
from hemalum.core.cells import CellTable
from hemalum.core.errors import HemalumError, UsageError
from hemalum.io.datasets import Sample
from hemalum.io.models import model_hash
from hemalum.learn import nucleus_truth, train_pixels
from hemalum.learn.cell_truth import CellTruth
from hemalum.metrics.pixels import dice
from hemalum.models.regions import context
from hemalum.pipeline.context import SlideContext
from hemalum.scenes.stained import draw_he, draw_ihc
from hemalum.slides.reader import Slide
from tests.datasets import nest_dataset, nests, scene_dataset, write_geojson, write_image
from tests.slides.files import write_svs


def tumor_dice(model, number=1, **options):
    rgb, mask, _ = nests(9, **options)
    return dice(hemalum.find_regions(rgb, model, mpp=1).labels == number, mask)


@pytest.fixture(scope="module")
def scenes():
    return [draw_ihc(size=256, seed=seed, sheet=True, share=0.4) for seed in range(2)]


@pytest.mark.parametrize("learner", ["context", "dictionary"])
def test_regions_from_masks(tmp_path, learner):
    result = hemalum.train("regions", nest_dataset(tmp_path), learner=learner)
    assert len(result.held_out.rows) == 1
    assert result.held_out.means["dice"] > 0.9
    result.save(tmp_path / "m")
    assert tumor_dice(tmp_path / "m") > 0.9


def test_groups_are_never_split_and_workers_change_nothing(tmp_path):
    nest_dataset(tmp_path, 4, size=96)
    (tmp_path / "index.csv").write_text("id,mpp,group\n0,1,a\n1,1,b\n2,1,a\n3,1,b")
    first = hemalum.train("regions", tmp_path, workers=1)
    assert [row["name"] for row in first.held_out.rows] == ["1", "3"]
    (tmp_path / "index.csv").write_text("id,mpp\n0,1\n1,1\n2,1\n3,1")
    models = [hemalum.train("regions", tmp_path, workers=n, hold_out=False).model for n in (1, 2)]
    assert model_hash(models[0]) == model_hash(models[1])


def test_thin_scribbles_keep_their_mask_numbers(tmp_path):
    rgb, mask, _ = nests()
    scribbles = np.full((1024, 1024), 255, np.uint8)
    scribbles[::96] = np.array([7, 3], np.uint8)[mask].repeat(4, 1)[::24]
    write_image(tmp_path / "images" / "a.png", rgb.repeat(4, 0).repeat(4, 1))
    write_image(tmp_path / "masks" / "a.png", scribbles)
    result = hemalum.train("regions", tmp_path, mpp=0.25)
    assert result.held_out is None
    assert tumor_dice(result.model, 3) > 0.9


@pytest.mark.parametrize("kind", ["regions", "components", "cell-types"])
def test_white_is_a_class_only_if_the_table_names_it(tmp_path, kind):
    plain = hemalum.train(kind, nest_dataset(tmp_path, 1, size=160)).model
    write_image(tmp_path / "masks" / "0.png", nests(size=160)[1] * 255)
    for job in (hemalum.train, partial(hemalum.evaluate, model=plain)):
        with pytest.raises(HemalumError, match="255 is unlabeled; if white is a class"):
            job(kind, tmp_path)
    (tmp_path / "classes.csv").write_text("id,name\n255,class_1")
    assert model_hash(hemalum.train(kind, tmp_path).model) == model_hash(plain)


def test_only_framed_fields_teach_what_is_not_outlined(tmp_path):
    rgb, _, outline = nests()
    write_image(tmp_path / "images" / "a.png", np.tile(rgb, (1, 4, 1)))  # three are not outlined
    frame, hidden = shapely.box(0, 0, 256, 256), shapely.box(-500, 0, 128, 256)
    shapes = (outline, "Tumor"), (frame, "Region*"), (hidden, "Ignore*")
    write_geojson(tmp_path / "annotations" / "a.geojson", *shapes)
    model = hemalum.train("regions", tmp_path, mpp=1).model
    assert tumor_dice(model) > 0.9
    assert hemalum.evaluate("regions", tmp_path, model=model, mpp=1).confusion.total() == 128 * 256


def test_the_glass_inside_a_loose_outline_is_neither_learned_nor_judged(tmp_path):
    rgb, _, outline = nests()
    write_image(
        tmp_path / "images" / "a.png", np.pad(rgb, [(0, 0), (0, 512), (0, 0)], constant_values=245)
    )
    glass = shapely.box(300, 0, 768, 256)
    write_geojson(tmp_path / "annotations" / "a.geojson", (outline | glass, "Tumor"))
    model = hemalum.train("regions", tmp_path, mpp=1).model
    assert hemalum.evaluate("regions", tmp_path, model=model, mpp=1).means["dice"] > 0.9


def test_on_a_slide_all_outside_the_one_outlined_type_is_other(tmp_path, monkeypatch):
    monkeypatch.setattr(nucleus_truth, "MAX_FIELD_PIXELS", 0)
    slide = hemalum.open_slide(nests()[0], mpp=1)
    for names, known in ((["Tumor"] * 2, True), (["Tumor", "Stroma"], False)):
        shapes = zip(shapely.box([0, 50], 0, [40, 90], 40), names, strict=True)
        path = write_geojson(tmp_path / "a.geojson", *shapes)
        truth = CellTruth(Sample("a", tmp_path, "a", annotations=path), slide, {})
        assert truth.covers(np.array([[250, 250]])).tolist() == [known]


def test_a_green_stain_is_learned_and_not_taken_for_ink(tmp_path):
    green = {"stroma": (70, 170, 140)}
    model = hemalum.train("regions", nest_dataset(tmp_path, 1, **green)).model
    assert hemalum.find_regions(nests(9, **green)[0], model, mpp=1).shares["class_0"] > 0.65


def test_strokes_on_a_slide_read_only_their_surroundings(tmp_path, monkeypatch):
    rgb, _, outline = nests()
    write_svs(tmp_path / "far.svs", np.tile(rgb, (16, 16, 1)), mpp="1")
    x, y = outline.centroid.coords[0]
    strokes = [([(x - 50, y - 30), (x + 50, y + 30)], "Tumor"), ([(5, 9), (250, 20)], "Stroma")]
    shapes = ((shapely.LineString(line), name) for line, name in strokes)
    write_geojson(tmp_path / "set" / "annotations" / "a.geojson", *shapes)
    (tmp_path / "set" / "index.csv").write_text("id,path\na,../far.svs")
    fine, read = [], Slide.read

    def counted(slide, box, downsample=1.0):
        fine.append(box.width * box.height * (downsample < 2))
        return read(slide, box, downsample)

    monkeypatch.setattr(Slide, "read", counted)
    model = hemalum.train("regions", tmp_path / "set").model
    assert sum(fine) < 0.1 * 4096**2
    assert model.classes == ("Stroma", "Tumor")
    assert tumor_dice(model, 2) > 0.8


def test_retraining_on_an_open_slide_redoes_only_the_edited_tile(tmp_path, monkeypatch):
    image = write_image(tmp_path / "images" / "a.png", np.tile(nests()[0], (1, 4, 1)))
    strokes = [(shapely.box(110, 110, 140, 130), "Tumor"), (shapely.box(600, 2, 700, 9), "Stroma")]
    views = {image.resolve(): SlideContext(hemalum.open_slide(image, mpp=1))}
    write_geojson(tmp_path / "annotations" / "a.geojson", *strokes)
    hemalum.train("regions", tmp_path, contexts=views)
    write_geojson(
        tmp_path / "annotations" / "a.geojson", *strokes, (shapely.box(2, 2, 50, 9), "Stroma")
    )
    fresh = hemalum.train("regions", tmp_path, mpp=1).model
    monkeypatch.setattr(train_pixels, "sample_context", drawn := Mock(wraps=context.sample_context))
    assert model_hash(hemalum.train("regions", tmp_path, contexts=views).model) == model_hash(fresh)
    assert drawn.call_count == 1


def test_progress_rises_and_can_cancel(tmp_path):
    shares = []
    hemalum.train(
        "regions", nest_dataset(tmp_path, size=96), progress=lambda s, _: shares.append(s)
    )
    assert shares == sorted(shares)
    assert shares[-1] == 1

    def cancel(share, _):
        if share > 0:
            raise InterruptedError

    with pytest.raises(InterruptedError):
        hemalum.train("regions", tmp_path, progress=cancel)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("masks/0.png", np.zeros((9, 9), np.uint8), "0.png: the mask is 9 x 9"),
        ("masks/0.png", np.eye(96, dtype=np.uint8) * 255, "only 'class_0' has any pixels"),
        ("masks/0.png", np.eye(96, dtype=np.uint16) * 300, "0.png: holds the number 300"),
        ("classes.csv", "id,name\n0,a\n1,b\n2,c", "classes.csv: the class 'c' has no pixels"),
        ("images/0.png", "text", "0.png: "),
    ],
)
@pytest.mark.parametrize("kind", ["regions", "components"])
def test_bad_labels_are_named(tmp_path, kind, name, content, cause):
    path = nest_dataset(tmp_path, 1, size=96) / name
    path.write_text(content) if isinstance(content, str) else write_image(path, content)
    with pytest.raises(HemalumError, match=cause):
        hemalum.train(kind, tmp_path)


@pytest.mark.parametrize("kind", ["regions", "components", "nuclei", "cell-types"])
def test_annotations_that_miss_the_image(tmp_path, kind):
    nest_dataset(tmp_path, 1, "annotations", size=96)
    write_geojson(tmp_path / "annotations" / "0.geojson", (shapely.box(500, 0, 600, 50), "Tumor"))
    with pytest.raises(HemalumError, match=r"0\.geojson: the annotations miss the image"):
        hemalum.train(kind, tmp_path)


def test_a_model_never_replaces_its_dataset(tmp_path):
    result = hemalum.train("components", nest_dataset(tmp_path, 1, size=96))
    with pytest.raises(UsageError, match="part of the dataset"):
        result.save(tmp_path / "masks" / "0.png")


def test_components(tmp_path):
    for seed in range(2):
        scene = draw_he(size=256, seed=seed, sheet=True)
        write_image(tmp_path / "images" / f"{seed}.png", scene.rgb)
        write_image(tmp_path / "masks" / f"{seed}.png", (scene.components == 1).astype(np.uint8))
    (tmp_path / "classes.csv").write_text("id,name\n0,rest\n1,nuclei")
    result = hemalum.train("components", tmp_path)
    assert result.model.classes == ("rest", "nuclei")
    assert result.held_out.means["dice_nuclei"] > 0.85
    assert hemalum.evaluate("components", tmp_path).means["dice_nuclei"] > 0.8


@pytest.mark.parametrize("truth", [("masks", "points"), ("points",)])
def test_nuclei_with_classes(tmp_path, scenes, truth):
    result = hemalum.train("nuclei", scene_dataset(tmp_path, scenes, truth))
    assert result.model.classes == ("negative", "positive")
    assert result.held_out.means["point_f1"] > 0.85
    assert result.held_out.means["matched_percent_error"] < 4
    if "masks" in truth:
        areas = np.concatenate([np.bincount(s.nuclei.ravel())[1:] for s in scenes]) * 0.25
        assert result.model.standard_area == pytest.approx(np.median(areas[areas > 0]), rel=0.1)


def test_nuclei_from_strokes(tmp_path, scenes):
    scene_dataset(tmp_path, scenes, ())
    for name, scene in enumerate(scenes):
        strokes = []
        for y in range(8, 256, 16):
            inside = scene.nuclei[y] > 0
            runs = np.split(np.arange(256), np.flatnonzero(np.diff(inside)) + 1)
            strokes += [
                (shapely.box(r[1], y, r[-1], y + 1), "Nucleus" if inside[r[0]] else "Background")
                for r in runs
                if len(r) > 4
            ]
        write_geojson(tmp_path / "annotations" / f"{name}.geojson", *strokes)
    result = hemalum.train("nuclei", tmp_path)
    assert result.held_out.means["accuracy"] > 0.9
    found = hemalum.find_nuclei(scenes[1].rgb, mpp=0.5, model=result.model)
    assert dice(found.labels, scenes[1].nuclei) > 0.8


def test_cell_types_from_points_count_only_their_like(tmp_path, scenes):
    scene_dataset(tmp_path, scenes, "points", marked=lambda area: area > 40)
    result = hemalum.train("cell-types", tmp_path)
    means = result.held_out.means
    assert means["point_f1"] > max(0.8, means["point_f1_all_nuclei"] + 0.05)
    rgb = draw_ihc(size=256, seed=5, sheet=True).rgb
    tumor, other = (
        hemalum.score(rgb, mpp=0.5, within=result.model, classes=c) for c in ((), ["Other"])
    )
    assert tumor.count + other.count == hemalum.score(rgb, mpp=0.5, cells="all").count
    large, small = (each.nuclei.query("counted").area_um2.median() for each in (tumor, other))
    assert large > 40 > small
    assert "classed as Tumor" in tumor.counted


@pytest.mark.parametrize(("truth", "name"), [("annotations", "Tumor"), ("masks", "class_1")])
def test_cell_types_from_areas(tmp_path, truth, name):
    result = hemalum.train("cell-types", nest_dataset(tmp_path, truth=truth))
    assert sorted(result.model.classes) == ["Other", name]
    assert result.held_out.means["accuracy"] > 0.85
    rgb, _, outline = nests(9)
    nuclei = hemalum.find_nuclei(rgb, mpp=1, within=result.model).nuclei.query("counted")
    assert len(nuclei) > 50
    assert shapely.contains_xy(outline.buffer(3), nuclei.x, nuclei.y).mean() > 0.9


@pytest.mark.parametrize(
    ("marks", "regions", "types"),
    [
        (["Positive", "Nucleus", "Stroma: Negative"], [], ["Tumor", "Tumor", "Stroma", ""]),
        (["", "", ""], [""], ["Tumor", "Tumor", "Tumor", ""]),
        (["", "Tumor", "Stroma"], [], ["", "Tumor", "Stroma", ""]),
        (["Positive"] * 3, ["Stroma"], ["Tumor", "Tumor", "Stroma", "Stroma"]),
        (["Positive", "Immune", "Negative"], ["Tumor"], ["", "Immune", "Tumor", "Tumor"]),
    ],
)
@pytest.mark.parametrize("radius", [0, 3])
def test_a_mark_that_names_no_type_gives_way_to_those_that_do(
    tmp_path, marks, regions, types, radius
):
    """Four nuclei in a row. The first three have marks, and the last two lie in the region."""
    if "Immune" in marks and not radius:  # Beside typed points, strokes teach only regions.
        types = ["Tumor", "Immune", "Tumor", ""]
    x, y = np.array([20.0, 60, 100, 140]), np.full(4, 50.0)
    spots = shapely.points(x, y)[:3]
    shapes = [*zip(shapely.buffer(spots, radius) if radius else spots, marks, strict=True)]
    shapes += [(shapely.box(80, 0, 160, 99), name) for name in regions]
    path = write_geojson(tmp_path / "a.geojson", *shapes)
    slide = hemalum.open_slide(np.zeros((99, 160, 3), np.uint8), mpp=1)
    truth = CellTruth(Sample("a", tmp_path, "a", annotations=path), slide, {})
    assert truth.types(CellTable.of(x=x, y=y), 1).names.tolist() == types


def test_cell_types_need_some_nuclei_of_another_type(tmp_path):
    nest_dataset(tmp_path, 1, "annotations", size=96)
    write_geojson(tmp_path / "annotations" / "0.geojson", (shapely.box(0, 0, 96, 96), "Tumor"))
    with pytest.raises(HemalumError, match="every nucleus is marked as Tumor"):
        hemalum.train("cell-types", tmp_path)


def test_retraining_cell_types_on_an_open_slide_finds_no_nucleus_twice(tmp_path, monkeypatch):
    image = nest_dataset(tmp_path, 1, "annotations", size=160) / "images" / "0.png"
    views = {image.resolve(): SlideContext(hemalum.open_slide(image, mpp=1))}
    first = hemalum.train("cell-types", tmp_path, contexts=views).model
    monkeypatch.setattr("hemalum.pipeline.detection.detect", Mock(side_effect=AssertionError))
    assert model_hash(hemalum.train("cell-types", tmp_path, contexts=views).model) == model_hash(
        first
    )

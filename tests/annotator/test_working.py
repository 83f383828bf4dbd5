import base64
import threading
import zlib
from dataclasses import replace

import numpy as np
import pytest
import shapely

import hemalum
from hemalum.annotator.editing import open_image
from hemalum.annotator.editing.viewport import Viewport
from hemalum.annotator.tasks import Tasks
from hemalum.core.errors import HemalumError
from hemalum.core.marker import MARKERS
from hemalum.io.annotations import read_annotations
from hemalum.io.datasets import read_dataset
from hemalum.io.models import load_model
from hemalum.learn.cell_truth import CellTruth
from hemalum.metrics.points import point_scores
from hemalum.slides.reader import open_slide
from tests.annotator.serving import Api, api_of, brush, dot, he, ihc, pasted
from tests.commands import save

WHOLE = [0, 0, 768, 768, 1]


@pytest.fixture
def api(tmp_path):
    with api_of([save(tmp_path / "a.png", ihc().rgb)], tmp_path / "dataset") as api:
        yield api


def test_an_area_over_strokes_scores_as_its_command_does(api, tmp_path):
    api.edit(brush("Stroma", (400, 300), radius=90), brush("Tumor", (200, 500), radius=90))
    path = [(100, 150), (600, 100), (650, 600)]
    api.edit({"tool": "area", "name": "Tumor", "color": (0, 0, 0), "path": path})
    reply = api.work("score", {"marker": "er"})
    row = pasted(reply["command"])
    alone = hemalum.score(ihc().rgb, mpp=0.5, marker="er", within=shapely.Polygon(path))
    assert int(row["nuclei"]) == alone.count > 50
    assert reply["headline"].startswith(f"{float(row['percent_positive']):.1f}% positive")
    assert dict(reply["facts"])["category"] == row["category"]


def test_he_is_counted_and_an_estimated_pixel_size_is_told(tmp_path):
    with api_of([save(tmp_path / "a b.png", he().rgb)], tmp_path / "dataset", mpp=None) as api:
        reply = api.work("score", {"marker": "ki67"})
    assert reply["headline"].startswith(f"{pasted(reply['command'])['nuclei']} nuclei")
    assert "estimated pixel size, µm" in dict(reply["facts"])


def test_points_of_one_field_are_the_truth_of_that_field_only(api, tmp_path, monkeypatch):
    monkeypatch.setattr(open_image, "MAX_FIELD_PIXELS", 500**2)
    found = api.work("detections", {"field": [192, 192, 500, 520, 1]})
    api.edit({"tool": "seed"} | found)
    *_, frame = read_annotations(tmp_path / "dataset/points/a.csv")
    assert frame.geometry.bounds == (192, 192, 500, 520)
    assert hemalum.evaluate("nuclei", tmp_path / "dataset").means["point_f1"] > 0.98


def test_cells_that_are_counted_but_not_tumor_start_as_points_of_their_type(api, monkeypatch):
    monkeypatch.setitem(MARKERS, "er", replace(MARKERS["er"], cells="all"))
    points = api.work("detections", {"field": WHOLE, "marker": "er"})["points"]
    nuclei = hemalum.score(ihc().rgb, mpp=0.5, marker="er").nuclei
    names = (nuclei.type + ": " + nuclei["class"]).str.title().str.removeprefix("Tumor: ")
    assert [name for _, _, name in points] == names.tolist()


def test_dabs_on_nuclei_teach_a_model_that_finds_the_rest(api):
    numbers, rng = ihc().nuclei, np.random.default_rng(0)
    centers = np.array([np.argwhere(numbers == n).mean(axis=0) for n in np.unique(numbers)[1:]])
    centers = centers[:, ::-1] + 0.5
    free = rng.uniform(100, 668, (300, 2))
    free = free[np.linalg.norm(free[:, None] - centers, axis=2).min(axis=1) > 14][:30]
    api.edit(*(brush("Nucleus", at, radius=5) for at in centers[::8].tolist()))
    api.edit(*(brush("Background", at, radius=5) for at in free.tolist()))
    model = api.work("/api/models", {"kind": "nuclei", "source": "dataset"})["model"]
    outlines = api.work("prediction", {"model": model, "field": WHOLE})["outlines"]
    found = np.array([np.mean(outline, axis=0) for outline in outlines])
    assert point_scores(centers, found, 8).f1 > 0.7


def test_a_preview_lies_on_the_pixels_that_it_labels(api):
    colors, weights = np.array([[90, 60, 40], [120, 140, 190], [240, 240, 240]]), [1, 2, 0.5]
    examples = [
        {"name": str(n), "at": (0, 0), "rgb": rgb, "weight": weight}
        for n, (rgb, weight) in enumerate(zip(colors.tolist(), weights, strict=True))
    ]
    body = {"field": [-50, 100.5, 300, 900, 0.5], "examples": examples}
    reply = api.client.post(f"{api.image}/preview/examples", json=body).json()
    assert reply["box"] == [0, 100, 300, 668]
    labels = np.frombuffer(zlib.decompress(base64.b64decode(reply["labels"])), np.uint8)
    distances = np.linalg.norm(ihc().rgb[100:, :300, None] - colors, axis=3) * weights
    assert (labels == distances.argmin(axis=2).ravel() + 1).mean() > 0.9999


def test_a_field_too_large_to_wait_for_is_cut_to_its_middle():
    box = Viewport(-1e6, -1e6, 1e6, 1e6, 1000).box(open_slide(ihc().rgb), 2, most=96**2, align=4)
    assert box == (144, 144, 96, 96)


def test_a_saved_model_has_the_latest_labels_and_is_written_once(api, tmp_path):
    api.edit(brush("A", (380, 380)), brush("B", (20, 20)))
    wanted = {"kind": "components", "source": "dataset"}
    api.work("/api/models", wanted | {"save": True})
    api.edit(brush("C", (200, 380)))
    for _ in range(2):
        api.work("/api/models", wanted | {"save": True})
    saved = sorted((tmp_path / "dataset/models").iterdir())
    assert ["".join(load_model(path, "components").classes) for path in saved] == ["AB", "ABC"]


def test_the_commands_shown_for_a_model_with_no_tumor_class_run(api):
    api.edit(brush("Big gland", (380, 380), radius=60), brush("Fat", (150, 380), radius=60))
    model = api.work("/api/models", {"kind": "regions", "source": "dataset", "save": True})["model"]
    regions, scored = (pasted(c["line"]) for c in api.get(f"models/{model}/commands").json())
    assert regions["status"] == "ok" and "Big gland" in scored["counted"]


def test_labels_that_were_put_into_the_dataset_by_hand_are_trained_on(tmp_path):
    images = [save(tmp_path / f"{name}.png", he().rgb) for name in "ab"]
    with api_of(images, tmp_path / "dataset") as api:
        api.edit(brush("A", (250, 250)), brush("B", (20, 20)))
        text = (tmp_path / "dataset/annotations/a.geojson").read_text()
        (tmp_path / "dataset/annotations/b.geojson").write_text(text.replace('"B"', '"C"'))
        wanted = {"kind": "components", "source": "dataset", "save": True}
        api.work("/api/models", wanted)
    model = load_model(tmp_path / "dataset/models/components-1.model", "components")
    assert sorted(model.classes) == ["A", "B", "C"]


def test_an_image_with_three_classes_of_clusters_has_a_vote(tmp_path):
    images = [save(tmp_path / f"{name}.png", he().rgb) for name in "ab"]
    names = {0: "lumen", 2: "stroma", 9: "nuclei"}
    with api_of(images, tmp_path / "dataset") as api:
        found = api.work("clusters", {})
        for index, given in enumerate([names | {4: "cytoplasm"}, names]):
            clusters = [each | {"name": given.get(n)} for n, each in enumerate(found)]
            Api(api.client, index).edit({"tool": "colors", "clusters": clusters})
        api.work("/api/models", {"kind": "color-classifier", "source": "clusters", "save": True})
    model = load_model(tmp_path / "dataset/models/color-classifier-1.model", "color-classifier")
    assert model.matrix.shape == (2, 3, 4)


def test_a_stroke_does_not_change_the_types_of_typed_points(api, tmp_path):
    def types():
        (sample,) = read_dataset(tmp_path / "dataset").samples
        truth = CellTruth(sample, open_slide(ihc().rgb, mpp=0.5), {})
        return truth.mark_types(*truth.marks).tolist()

    api.edit(dot("Positive", (50, 50)), dot("Negative", (300, 300)), dot("Stroma", (500, 500)))
    before = types()
    api.edit(brush("Tumor", (300, 300), radius=60), brush("Stroma", (50, 50), radius=40))
    assert types() == before == ["Tumor", "Tumor", "Stroma"]


def test_work_reports_progress_and_stops_when_cancelled():
    tasks, reported, resumed, reached = Tasks(), threading.Event(), threading.Event(), []

    def work(progress):
        reached.append(threading.current_thread())
        progress(0.25, 0)
        reported.set()
        resumed.wait()
        progress(0.5, 0)
        reached.append("the end")

    task = tasks.get(tasks.start(work)["task"])
    reported.wait()
    assert task.state() == {"state": "running", "share": 0.25}
    tasks.cancel_all()
    resumed.set()
    reached[0].join()
    assert task.state() == {"state": "cancelled"}
    assert "the end" not in reached


def test_work_that_fails_says_why():
    def work(progress):
        raise HemalumError("no tissue")

    tasks = Tasks()
    task = tasks.get(tasks.start(work)["task"])
    while (state := task.state())["state"] == "running":
        pass
    assert state == {"state": "failed", "detail": "no tissue"}

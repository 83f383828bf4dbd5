import base64
import shlex
import threading
import zlib

import numpy as np
import pytest

import hemalum
from hemalum.annotator.editing import preview
from hemalum.annotator.editing.viewport import Viewport
from hemalum.annotator.tasks import Tasks
from hemalum.core.errors import HemalumError
from hemalum.io.annotations import read_annotations
from hemalum.metrics.points import point_scores
from hemalum.slides.reader import open_slide
from tests.annotator.serving import api_of, brush, he, ihc, run
from tests.commands import save, summary

WHOLE = [0, 0, 768, 768, 1]


@pytest.fixture
def api(tmp_path):
    with api_of([save(tmp_path / "a.png", ihc().rgb)], tmp_path / "dataset") as api:
        yield api


def test_a_region_scores_as_the_command_does_once_it_is_kept(api, tmp_path):
    api.edit(brush("Ignore*", (400, 300), radius=90))
    for path in ([(100, 150), (600, 100), (650, 600)], [(0, 0), (400, 0), (400, 700), (0, 700)]):
        reply = api.work("score", {"path": path, "marker": "er"})
        api.edit({"tool": "polygon", "name": "Tumor", "color": (0, 0, 0), "path": path})
        result = hemalum.score(
            tmp_path / "a.png", mpp=0.5, marker="er", within=tmp_path / "dataset"
        )
        api.edit({"tool": "undo"})
        facts = dict(reply["facts"])
        assert facts["% positive"] == f"{result.percent_positive:.1f}"
        assert (facts["H-score"], facts["category"]) == (f"{result.h_score:.1f}", result.category)
        assert len(reply["outlines"]) == result.count > 50


def test_a_region_of_he_is_counted_and_an_estimated_pixel_size_is_told(tmp_path):
    with api_of([save(tmp_path / "a.png", he().rgb)], tmp_path / "dataset", mpp=None) as api:
        reply = api.work("score", {"path": [(0, 0), (512, 0), (512, 512)], "marker": "ki67"})
    assert int(dict(reply["facts"])["nuclei"]) > 20
    assert "positive" not in reply["headline"]
    assert "estimated pixel size, µm" in dict(reply["facts"])


def test_points_of_one_field_are_the_truth_of_that_field_only(api, tmp_path, monkeypatch):
    monkeypatch.setattr(preview, "MAX_NUCLEUS_PIXELS", 500**2)
    found = api.work("detections", {"field": [192, 192, 500, 520, 1]})
    api.edit({"tool": "seed"} | found)
    *_, frame = read_annotations(tmp_path / "dataset/points/a.csv")
    assert frame.geometry.bounds == (192, 192, 500, 520)
    assert hemalum.evaluate("nuclei", tmp_path / "dataset").means["point_f1"] > 0.98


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


def test_saving_never_replaces_an_earlier_model(api):
    api.edit(brush("A", (380, 380)), brush("B", (20, 20)))
    model = api.work("/api/models", {"kind": "components", "source": "dataset"})["model"]
    for name in ("components-1.model", "components-2.model"):
        assert name in api.client.post(f"/api/models/{model}/save").json()["commands"][0]


def test_the_commands_shown_for_a_model_with_no_tumor_class_run(api, tmp_path, monkeypatch):
    api.edit(brush("Big gland", (380, 380), radius=60), brush("Fat", (150, 380), radius=60))
    model = api.work("/api/models", {"kind": "regions", "source": "dataset"})["model"]
    monkeypatch.chdir(tmp_path)
    for command in api.client.post(f"/api/models/{model}/save").json()["commands"]:
        run(*shlex.split(command.replace("INPUT", "a.png --mpp 0.5"))[1:])
    assert "Big gland" in summary(tmp_path / "score")["a"]["counted"]
    assert summary(tmp_path / "regions")["a"]["status"] == "ok"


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

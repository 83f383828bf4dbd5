import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tifffile

from hemalum.io.datasets import read_dataset
from hemalum.io.ledger import hold
from tests.annotator.serving import RED, Api, api_of, dot, ihc, run
from tests.commands import glass, rows, save, summary

WHOLE = [(0, 0), (768, 0), (768, 768), (0, 768)]


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    image = save(tmp_path_factory.mktemp("reviewing") / "a.png", ihc().rgb)
    run("score", image, "--mpp", 0.5, "-o", image.parent / "out")
    return image


@pytest.fixture
def out(image, tmp_path):
    return shutil.copytree(image.parent / "out", tmp_path / "out")


@pytest.fixture
def api(image, out, tmp_path):
    with api_of([image], tmp_path / "dataset", results=[out]) as api:
        yield Api(api.client, edits="results/0/review")


def lasso(name, path=WHOLE):
    return {"tool": "lasso", "name": name, "color": RED, "path": path}


def published(api, out):
    api.get("results/0/review/published").raise_for_status()
    return summary(out)["a"]


def test_a_review_is_marked_erased_undone_and_withdrawn(api, out):
    before, cell = summary(out)["a"], pd.read_csv(out / "a/nuclei.csv").iloc[50]
    assert api.edit({"tool": "approve"})["isReviewed"]
    row = published(api, out)
    assert row["reviewed"] == "True" and row["percent_positive"] == before["percent_positive"]
    assert api.edit(lasso("Tumor"), lasso("Negative"))["headline"].startswith("0.0% positive")
    click = {"tool": "cell", "name": "2+", "color": RED, "at": (cell.x + 3, cell.y), "radius": 1}
    api.edit(click)
    assert published(api, out)["grade_2"] == "1"
    assert dict(api.get("results/0/nuclei/50").json()["facts"])["grade"] == "2"
    assert "No cell" in api.edit(click | {"at": (1, 1)})["notice"]
    assert api.edit({"tool": "restore", "path": WHOLE})["changed"] == 0
    assert api.edit({"tool": "undo"})["changed"] > 0
    assert not api.edit({"tool": "withdraw"})["isReviewed"]
    assert published(api, out) == before


def test_a_folder_in_use_loses_no_correction(api, out):
    with hold(out, "score --marker ki67"):
        api.edit(lasso("Negative"))
        assert "in use" in api.get("results/0/review/published").json()["detail"]
    assert published(api, out)["positive"] == "0"


def test_a_rerun_under_the_open_page_is_noticed_and_asks_for_another_look(api, image, out):
    api.edit(lasso("Tumor"))
    published(api, out)
    run("score", image, "--mpp", 0.5, "--positive-cut", 3, "-o", out)
    assert "changed since its review" in summary(out)["a"]["message"]
    assert api.send(lasso("Immune")).status_code == 409
    now = api.labels()
    assert now["headline"].startswith("0.0% positive") and not now["isReviewed"]
    api.edit({"tool": "approve"})
    assert "changed since" not in published(api, out)["message"]


def test_each_scene_of_a_file_has_its_own_review_areas_and_labels(tmp_path):
    image, out, dataset = tmp_path / "two.ome.tif", tmp_path / "out", tmp_path / "dataset"
    with tifffile.TiffWriter(image, ome=True) as file:
        for rgb in (ihc().rgb[:400], ihc().rgb[400:]):
            file.write(rgb, photometric="rgb")
    run("score", image, "--mpp", 0.5, "-o", out)
    for index in (1, 0):  # the second start finds the first one's dataset
        with api_of([image], dataset, results=[out]) as api:
            labels = Api(api.client, index)
            labels.edit(lasso("Tumor") | {"tool": "area"}, dot("AB"[index], (300, 200)))
            reply = labels.work("score", {"marker": "ki67", "cells": "all"})
            review = Api(api.client, 1, edits="results/0/review")
            review.edit(lasso("Negative"))
            review.get("results/0/review/published").raise_for_status()
    assert [row["positive"] == "0" for row in summary(out).values()] == [False, True]
    run(*(words := shlex.split(reply["command"]))[1:])
    assert f"of {summary(Path(words[-1]))['two.ome-scene-1']['nuclei']}," in reply["headline"]
    samples = read_dataset(dataset).samples
    assert [(s.scene, s.points.name) for s in samples] == [
        (n, f"two-scene-{n}.csv") for n in (2, 1)
    ]


def test_on_an_array_the_corrected_core_and_its_group_follow(tmp_path):
    rgb = np.hstack([ihc().rgb[:, :512], glass(size=768)[:, :300], ihc().rgb[:, 256:]])
    image, out = save(tmp_path / "a.png", rgb), tmp_path / "out"
    (tmp_path / "list.csv").write_text("path,patient\na.png,P")
    run("score", tmp_path / "list.csv", "--mpp", 0.5, "--tma", "--group", "patient", "-o", out)
    with api_of([image], tmp_path / "dataset", results=[out]) as api:
        api = Api(api.client, edits="results/0/review")
        said = api.edit(lasso("Negative", [(x + 812, y) for x, y in WHOLE]))["piece"]
        assert not published(api, out)["percent_positive"]  # cores are different patients
    (left, right), (group,) = rows(out / "pieces.csv"), rows(out / "groups.csv")
    assert said.startswith(f"Core {right['piece']}: 0.0% positive")
    assert group["positive"] == left["positive"] != "0" and group["reviewed_members"] == "2"

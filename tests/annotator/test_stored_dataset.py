"""A dataset that the first release saved keeps opening whole. Never regenerate `stored/`."""

import shutil
from collections import Counter

import pytest

import hemalum
from hemalum.io.datasets import read_dataset
from hemalum.scenes.stained import draw_ihc
from tests.annotator.serving import Api, api_of
from tests.commands import contents
from tests.io.test_stored import STORED
from tests.slides.files import write_svs


@pytest.fixture
def dataset(tmp_path):
    """Its slide is listed by an absolute path, which is made to exist."""
    folder = shutil.copytree(STORED / "dataset", tmp_path / "dataset")
    write_svs(tmp_path / "slide.svs", draw_ihc(size=256, sheet=True).rgb, mpp="0.5")
    index = folder / "index.csv"
    index.write_text(index.read_text().replace("/data/slides", str(tmp_path)))
    return folder


def names(labels, part):
    return [mark["name"] for mark in labels[part]["added"]]


def test_every_kind_of_label_opens_and_no_file_changes(dataset, tmp_path):
    before = contents(dataset)
    with api_of([STORED / "he.jpg", STORED / "ihc.jpg", tmp_path / "slide.svs"], dataset) as api:
        he, ihc, slide = (Api(api.client, index).labels() for index in range(3))
    examples, clusters = he["colors"]["examples"], he["colors"]["clusters"]
    assert {each["name"]: each["weight"] for each in examples} == {
        "nuclei": 1,
        "eosinophilic": 1.5,
        "lumen": 1,
    }
    assert {number: each["name"] for number, each in enumerate(clusters) if each["name"]} == {
        0: "lumen",
        2: "stroma",
        4: "cytoplasm",
        9: "nuclei",
    }
    assert names(ihc, "annotations") == ["Tumor", "Stroma", "Ignore*"]
    typed = {"Positive": 6, "Negative": 11, "Stroma": 8, "Immune cells": 7, "Region*": 1}
    assert Counter(names(ihc, "points")) == typed
    assert names(slide, "annotations") == ["Tumor"]
    assert contents(dataset).items() >= before.items()


def test_the_commands_read_its_shapes_and_its_labeled_field(dataset):
    assert [sample.mpp for sample in read_dataset(dataset).samples] == [0.5] * 3
    found = hemalum.find_nuclei(STORED / "ihc.jpg", mpp=0.5, within=dataset)
    area = (130 * 180 - 3.14 * 15**2) * 0.5**2 / 1e6
    assert found.figures["analyzed_area_mm2"] == pytest.approx(area, rel=0.1)
    assert set(hemalum.train("regions", dataset, hold_out=False).model.classes) >= {
        "Tumor",
        "Stroma",
    }

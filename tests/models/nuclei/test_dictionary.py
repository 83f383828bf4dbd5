import dataclasses
from functools import cache

import cv2
import numpy as np
import pytest

from hemalum.core.arrays import Box, Patch
from hemalum.core.errors import HemalumError
from hemalum.io.models import load_model, model_hash, save_model
from hemalum.metrics.objects import object_scores
from hemalum.models.nuclei.dictionary import Example, train_dictionary
from hemalum.pipeline.detect import detect
from tests.commands import glass, he, ihc
from tests.maps import GLASS, clouds, disks

SIDE = 256
WHOLE, TISSUE = Box(0, 0, SIDE, SIDE), np.ones((SIDE, SIDE), bool)


def find(model, rgb):
    return detect(rgb, model.adapt([Patch(rgb, TISSUE)], GLASS)(rgb), model, GLASS).cells


def f1(model, scene):
    return object_scores(scene.nuclei, find(model, scene.rgb).rasterize(WHOLE)).f1


def scene(seed):
    return ihc(size=SIDE, seed=seed, sheet=True)


def example(seed, **labels):
    return Example(scene(seed).rgb, TISSUE, GLASS, **labels)


@cache
def classed_model():
    classes = np.append(0, 1 + scene(0).positive)
    labeled = example(0, instances=scene(0).nuclei, instance_classes=classes)
    return train_dictionary([labeled], classes=["negative", "positive"], patches=20_000)


@pytest.mark.parametrize("draw", [he, ihc], ids=["H&E", "H-DAB"])
def test_the_shipped_model_finds_nuclei_in_both_stains(draw):
    assert f1(load_model("dictionary"), draw(size=SIDE, sheet=True)) > 0.8


@pytest.mark.parametrize("content", ["glass", "tinted glass", "stroma", "blood"])
def test_the_shipped_model_invents_no_nuclei(content):
    fibers = cv2.resize(clouds(0, SIDE, 1.5)[:, :64], (SIDE, SIDE))
    cells = disks(
        (SIDE, SIDE), *[(x, y, 6) for x in range(5, SIDE, 17) for y in range(5, SIDE, 15)]
    )
    density = {
        "stroma": fibers[..., None] * [0.14, 0.6, 0.3],
        "blood": cells[..., None] * [0.15, 1, 0.8],
    }
    ground = glass((225, 220, 200) if content == "tinted glass" else GLASS, SIDE)
    rgb = np.uint8(ground * 10 ** -density.get(content, np.zeros(1)))
    assert len(find(load_model("dictionary"), rgb)) == 0


def test_a_model_learns_outlines_classes_and_the_standard_area():
    model, test = classed_model(), scene(1)
    assert f1(model, test) > 0.85
    assert model.standard_area == np.median(np.bincount(scene(0).nuclei.ravel())[1:]) / 4
    nuclei = find(model, test.rgb)
    under = test.nuclei[nuclei.y.astype(int), nuclei.x.astype(int)]
    assert (nuclei.class_index[under > 0] == test.positive[under[under > 0] - 1]).mean() > 0.97


def test_scribbles_are_enough():
    scribbles = np.full((SIDE, SIDE), 255, np.uint8)
    scribbles[::20] = scene(0).nuclei[::20] > 0
    model = train_dictionary([example(0, scribbles=scribbles)], patches=20_000)
    assert f1(model, scene(1)) > 0.75
    assert model.standard_area == pytest.approx(classed_model().standard_area, rel=0.3)


def test_training_repeats_exactly_and_survives_saving(tmp_path):
    save_model(classed_model.__wrapped__(), tmp_path / "a.model")
    assert model_hash(load_model(tmp_path / "a.model", "nuclei")) == model_hash(classed_model())


@pytest.mark.parametrize(
    ("labels", "classes", "cause"),
    [
        ({}, (), "labeled background"),
        ({"instances": np.zeros((SIDE, SIDE), int)}, (), "labeled nucleus"),
        ({"scribbles": np.eye(SIDE, dtype=np.uint8)}, ("a", "b"), "labeled b"),
        ({"scribbles": np.uint8(np.indices((SIDE, SIDE))[0] % 3)}, (), "beyond"),
        ({"instances": np.ones((5, 5), int)}, (), "size"),
    ],
)
def test_unusable_labels_name_the_cause(labels, classes, cause):
    with pytest.raises(HemalumError, match=cause):
        train_dictionary([example(0, **labels)], classes=classes, patches=1000)


@pytest.mark.parametrize(
    "change",
    [
        {"mpp": 0.0},
        {"standard_area": 1e9},
        {"classes": ("a", "b", "c")},
        {"classes": "ab"},
        {"atoms": np.zeros((3, 16), np.float32)},
        {"mean": None},
    ],
)
def test_a_model_whose_parts_do_not_fit_is_refused(change):
    with pytest.raises(ValueError, match=r"range|fit|names|float32"):
        dataclasses.replace(classed_model(), **change)

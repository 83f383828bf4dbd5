"""The dictionary on the public sets, through the product's own training and evaluation."""

from functools import partial

import pytest

from hemalum.io.datasets import read_dataset
from hemalum.learn.evaluate import evaluate
from hemalum.learn.train import train
from hemalum.models.nuclei import dictionary
from hemalum.models.patches.dictionary import class_probabilities
from training import dictionary as recipe


def f1_of(model, dataset, measure="f1"):
    return evaluate("nuclei", dataset, model=model, workers=1).means[measure]


def test_the_shipped_model_on_he_and_what_its_shortcuts_lose(data, monkeypatch):
    fast = f1_of("dictionary", data / "monuseg")
    assert fast >= 0.60
    monkeypatch.setattr(dictionary, "STRIDE", 1)
    monkeypatch.setattr(dictionary, "class_probabilities", partial(class_probabilities, exact=True))
    assert fast == pytest.approx(f1_of("dictionary", data / "monuseg"), abs=0.01)


def test_a_model_trained_on_half_of_monuseg(data):
    whole = read_dataset(data / "monuseg")
    halves = whole.keep(whole.samples[:6]), whole.keep(whole.samples[6:])
    scores = [
        f1_of(train("nuclei", taught, hold_out=False, workers=1).model, tested)
        for taught, tested in (halves, halves[::-1])
    ]
    assert sum(scores) / 2 >= 0.62


def test_the_shipped_model_on_h_dab(data):
    assert f1_of("dictionary", data / "bcdata", "point_f1") >= 0.77


def test_the_recipe_makes_a_working_model_from_a_tenth_of_the_images(data):
    dataset = read_dataset(data / "monuseg")
    model = recipe.train(data, every=10, patches=50_000)
    assert f1_of(model, dataset.keep(dataset.samples[::4])) >= 0.55

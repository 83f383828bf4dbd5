"""The dictionary on the public sets, through the product's own training and evaluation."""

import numpy as np

from hemalum.formats.datasets import read_dataset
from hemalum.jobs.evaluate import evaluate
from training.dictionary import train


def mean(evaluation, measure):
    return np.mean([row[measure] for row in evaluation.rows])


def test_the_shipped_model_on_he(data):
    assert mean(evaluate("nuclei", data / "monuseg", model="dictionary", workers=1), "f1") >= 0.60


def test_the_shipped_model_on_h_dab(data):
    result = evaluate("nuclei", data / "bcdata", model="dictionary", workers=1)
    assert mean(result, "point_f1") >= 0.77


def test_the_recipe_makes_a_working_model_from_a_tenth_of_the_images(data):
    dataset = read_dataset(data / "monuseg")
    model = train(data, every=10, patches=50_000)
    result = evaluate("nuclei", dataset.keep(dataset.samples[::4]), model=model, workers=1)
    assert mean(result, "f1") >= 0.55

import numpy as np
import pandas as pd
import pytest

from experiments.separation.__main__ import run
from experiments.separation.pipelines import PIPELINES
from experiments.separation.rivals import bayes_classifier, distortion, jung_kim
from experiments.separation.tables import GROUP, comparisons, rates
from tests.maps import disks


def test_the_bayes_classifier_tells_colors_apart():
    labels = np.uint8(np.arange(900).reshape(30, 30) % 3)
    colors = np.array([(230, 230, 230), (90, 110, 190), (130, 80, 40)])
    rgb = np.uint8(np.random.default_rng(0).normal(colors[labels], 5))
    found = bayes_classifier([rgb], [np.where(np.eye(30) > 0, labels, 255)])(rgb)
    assert np.array_equal((found.probability > 0.5) * (1 + found.classes.argmax(axis=2)), labels)


def test_jung_kim_splits_at_notches_and_keeps_an_ellipse_whole():
    probability = disks((30, 90), (12, 15, 8), (25, 15, 8))
    y, x = np.indices(probability.shape)
    probability[np.hypot((x - 65 + (y - 15)) / 14, (y - 15) / 7) < 1] = 1
    labels = jung_kim(probability)
    assert labels[15, 12] != labels[15, 25]
    assert len(np.unique(labels)) == 4


@pytest.mark.parametrize(("length", "rejected"), [(8, True), (20, False)])
def test_jung_kim_rejects_a_region_with_little_of_the_outline(length, rejected):
    # From its center, the middle of a bar 30 high sees 2 x 30 degrees of outline, or 2 x 67.
    bar = np.tile(np.repeat([1, 2, 3], [30, length, 30]), (30, 1))
    assert np.isinf(distortion(np.pad(bar, 1))) == rejected


def test_rates_pool_the_points_and_tests_compare_the_images():
    kinds = {"missing_annotation": 0, "multiple_annotations": 0}
    images = pd.DataFrame(
        {"stain": "a", "nuclei": "all", "set": "s", "image": n, "pipeline": p.name, **kinds}
        | {"points": 100 + n, "missing_object": (errors := 1 if p.name == "5" else 20)}
        | {"errors": errors}
        for n in range(8)
        for p in PIPELINES
    )
    row = rates(images, GROUP).set_index("pipeline").loc["2"]
    assert (row["errors_percent"], row["errors_per_image"]) == (round(16000 / 828, 2), 20)
    test = next(comparisons(images))
    assert (test["pipeline"], test["against"], test["images_better"]) == ("5", "1", 8)
    assert test["signed_rank_p"] == pytest.approx(2 / 2**8, rel=0.01)
    assert test["rank_sum_p"] < 0.001


def test_the_reduced_study_writes_its_tables_and_figures(data, tmp_path):
    table = run(data, tmp_path, reduced=True)
    errors = table[table["nuclei"] == "all"].set_index("pipeline")["errors_percent"]
    assert max(errors["5"], errors["6"]) < errors["2"]
    assert set(table["nuclei"]) == {"all", "positive"}
    assert sorted(path.suffix for path in tmp_path.iterdir()) == [".csv"] * 5 + [".png"] * 2

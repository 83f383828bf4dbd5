"""The default model and positive call on labs that they never learned from."""

import pytest

import hemalum
from benchmarks.batches import shifts


@pytest.mark.parametrize(
    ("name", "least", "most"),
    [
        ("monuseg", {"pq": 0.55}, {}),
        ("cpm15", {"pq": 0.585}, {}),
        ("tmarker-prostate", {"point_f1": 0.835}, {}),
        ("tmarker-cores", {}, {"percent_error": 5.2}),
        ("bcdata", {"point_f1": 0.85}, {"percent_error": 3, "matched_percent_error": 2.1}),
        (
            "deepliif-sample",
            {"point_f1": 0.775},
            {"percent_error": 6.8, "matched_percent_error": 2},
        ),
    ],
)
def test_accuracy_on_a_public_set(data, name, least, most):
    means = hemalum.evaluate("nuclei", data / name, workers=1).means
    for measure, bound in least.items():
        assert means[measure] >= bound, measure
    for measure, bound in most.items():
        assert means[measure] <= bound, measure


def test_a_paler_or_darker_batch_keeps_the_score_of_pale_fields(data):
    assert shifts("bcdata").mean(axis=0).max() <= 3

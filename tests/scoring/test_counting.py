import json
from dataclasses import replace

import numpy as np
import pytest

from hemalum.core.marker import MARKERS
from hemalum.scoring.counting import Counting, count_cells

TYPES = ("tumor", "immune", "stromal")


def tumor(marker):
    return Counting(TYPES, ("tumor",), "tumor cells", marker=MARKERS[marker], of_tumor=True)


def counts(positive, others_counted=False):
    """1,000 tumor cells, of which some are 3+, and 1,000 negative lymphocytes."""
    types = np.repeat([0, 1], 1000)
    return count_cells((types == 0) | others_counted, types, 3 * (np.arange(2000) < positive), 3)


def test_scores_are_of_the_counted_cells_and_densities_of_all():
    figures = tumor("ki67").figures(counts(200), 0.5)
    assert (figures["nuclei"], figures["counted"]) == (1000, "tumor cells")
    assert (figures["percent_positive"], figures["percent_positive_all"]) == (20, 10)
    assert (figures["immune_cells"], figures["immune_per_mm2"]) == (1000, 2000)
    assert (figures["positive_per_mm2"], figures["percent_tumor"]) == (400, 50)
    assert tumor("ki67").figures(counts(200), None)["tumor_per_mm2"] is None


@pytest.mark.parametrize(
    ("marker", "positive", "category", "allred"),
    [
        *[("er", 9, "negative", 4), ("er", 10, "low positive", 5), ("er", 101, "positive", 6)],
        *[("pr", 9, "negative", 4), ("pr", 10, "positive", 5)],
        *[("ki67", 50, "low", None), ("ki67", 51, "intermediate", None)],
        *[("ki67", 299, "intermediate", None), ("ki67", 300, "high", None)],
    ],
)
def test_each_marker_has_its_own_scores(marker, positive, category, allred):
    figures = tumor(marker).figures(counts(positive), None)
    assert (figures["category"], figures["allred"]) == (category, allred)


def test_there_is_no_category_without_tumor_and_no_clinical_score_of_a_misplaced_stain():
    widened = tumor("er").figures(counts(200, others_counted=True), None)
    assert widened["counted"] == "all nuclei (too little tumor to score)"
    assert (widened["percent_positive"], widened["category"]) == (10, None)
    misplaced = replace(tumor("er"), clinical=False).figures(counts(200), None)
    assert [misplaced[name] for name in ("h_score", "allred", "category")] == [None] * 3


@pytest.mark.parametrize("counting", [Counting(TYPES, TYPES), *map(tumor, ("ki67", "er"))])
def test_a_counting_comes_back_from_json(counting):
    assert Counting.from_json(json.loads(json.dumps(counting.to_json()))) == counting

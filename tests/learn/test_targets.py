"""What training reaches on the public sets. `benchmarks/learning.py` prints the full figures."""

import pytest

from benchmarks import learning

pytestmark = pytest.mark.usefixtures("data")


def test_glands_from_masks_and_from_scribbles():
    full = learning.glas()["dice"]
    assert full >= 0.78
    assert learning.glas_scribbles()["dice"] >= full - 0.05


def test_tumor_on_a_field_left_out():
    assert learning.bcss()["dice"] >= 0.72


def test_nuclei_on_the_other_half():
    assert learning.measure("nuclei", learning.halves("monuseg")[:2])["f1"] >= 0.62


def test_cell_types_beat_counting_all_nuclei():
    means = learning.measure("cell-types", learning.halves("bcdata"))
    assert means["point_f1"] > means["point_f1_all_nuclei"]
    assert means["percent_error"] <= 3.1


def test_cell_types_from_masks_of_glands():
    assert learning.glas("cell-types")["accuracy"] >= 0.78

import numpy as np
import pytest

from hemalum.core.cells import CellTable
from hemalum.core.marker import MARKERS
from hemalum.scoring.her2 import her2_figures, her2_score, patterns


@pytest.mark.parametrize(
    ("counts", "score"),
    [
        ([1000, 0, 0, 0], "0"),
        ([900, 100, 0, 0], "0"),
        ([899, 101, 0, 0], "1+"),
        ([880, 60, 60, 0], "1+"),
        ([0, 900, 100, 0], "1+"),
        ([899, 0, 101, 0], "2+"),
        ([996, 0, 0, 4], "0"),
        ([990, 0, 0, 10], "2+"),
        ([900, 0, 0, 100], "2+"),
        ([899, 0, 0, 101], "3+"),
        ([0, 0, 0, 0], None),
    ],
)
def test_the_guideline(counts, score):
    assert her2_score(counts) == score


@pytest.mark.parametrize(
    ("counts", "near"),
    [
        ([1000, 0, 0, 0], None),
        ([20, 0, 0, 0], None),
        ([910, 90, 0, 0], "1+"),
        ([880, 120, 0, 0], "0"),
        ([500, 500, 0, 0], None),
        ([400, 100, 390, 110], "2+"),
        ([0, 0, 0, 1000], None),
        ([8, 2, 0, 0], "0"),
    ],
)
def test_a_score_near_a_boundary_names_the_other_side(counts, near):
    assert her2_figures(counts)["her2_near"] == near


def test_patterns():
    share, membrane, cytoplasm, expected = np.transpose(
        [
            (0.1, 0.9, 0, 0),
            (0.5, 0.9, 0, 1),
            (0.9, 0.06, 0, 1),
            (0.9, 0.3, 0, 2),
            (0.9, 0.5, 0.3, 2),
            (0.9, 0.5, 0, 3),
        ]
    )
    cells = CellTable.of(membrane_completeness=share, membrane_od=membrane, cytoplasm_od=cytoplasm)
    assert patterns(cells, MARKERS["her2"]).tolist() == expected.tolist()

import pytest
from scipy.stats import binomtest

from hemalum.core.marker import MARKERS
from hemalum.scoring.clinical import Scores


@pytest.mark.parametrize(
    ("positive", "proportion"),
    [(1, 1), (29, 1), (30, 2), (300, 2), (301, 3), (1000, 3), (1001, 4), (2000, 4), (2001, 5)],
)
def test_allred_proportion_at_each_boundary_of_3000(positive, proportion):
    assert Scores([3000 - positive, positive, 0, 0]).allred == proportion + 1


@pytest.mark.parametrize(
    ("grades", "intensity"),
    [((51, 49, 0), 1), ((50, 50, 0), 2), ((0, 51, 49), 2), ((0, 50, 50), 3), ((50, 0, 50), 2)],
)
def test_allred_intensity_rounds_half_up(grades, intensity):
    assert Scores([0, *grades]).allred == 5 + intensity


@pytest.mark.parametrize(
    ("positive", "category"),
    [
        (0, "negative"),
        (9, "negative"),
        (10, "low positive"),
        (100, "low positive"),
        (101, "positive"),
    ],
)
def test_category_at_each_boundary_of_1000(positive, category):
    assert Scores([1000 - positive, 0, 0, positive]).category(MARKERS["er"].categories) == category


def test_h_score():
    assert Scores([40, 10, 20, 30]).h_score == 10 + 2 * 20 + 3 * 30
    assert Scores([0, 0, 0, 7]).h_score == 300
    assert (Scores([7, 0, 0, 0]).h_score, Scores([7, 0, 0, 0]).allred) == (0, 0)


@pytest.mark.parametrize(("positive", "nuclei"), [(0, 10), (3, 10), (10, 10), (137, 2000)])
def test_the_interval_is_wilsons(positive, nuclei):
    expected = binomtest(positive, nuclei).proportion_ci(method="wilson")
    found = Scores([nuclei - positive, positive, 0, 0]).interval
    assert found == pytest.approx((100 * expected.low, 100 * expected.high))


def test_no_nuclei_have_no_scores():
    scores = Scores([0, 0, 0, 0])
    found = (
        scores.percent_positive,
        scores.interval,
        scores.h_score,
        scores.allred,
        scores.category(MARKERS["er"].categories),
    )
    assert found == (None,) * 5

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import cohen_kappa_score

from hemalum.metrics.agreement import bias, concordance, icc, kappa, limits_of_agreement

# Shrout and Fleiss 1979, table 2: six targets by four judges.
JUDGES = [[9, 6, 8, 7, 10, 6], [2, 1, 4, 1, 5, 2], [5, 3, 6, 2, 6, 4], [8, 2, 8, 6, 9, 7]]
# Bland and Altman 1986: peak flow by the large meter and by the small one.
LARGE = [494, 395, 516, 434, 476, 557, 413, 442, 650, 433, 417, 656, 267, 478, 178, 423, 427]
SMALL = [512, 430, 520, 428, 500, 600, 364, 380, 658, 445, 432, 626, 260, 477, 259, 350, 451]


def test_icc_is_that_of_shrout_and_fleiss():
    assert icc(*JUDGES) == pytest.approx((0.290, 0.019, 0.761), abs=5e-4)


def test_limits_are_those_of_bland_and_altman():
    mean, low, high = limits_of_agreement(LARGE, SMALL)
    assert (mean, (high - low) / 2 / 1.96) == pytest.approx((-2.1, 38.8), abs=0.05)
    expected = stats.ttest_rel(LARGE, SMALL).confidence_interval()
    assert bias(LARGE, SMALL)[1:] == pytest.approx(tuple(expected))


def test_concordance_of_the_peak_flows():
    assert concordance(LARGE, SMALL) == pytest.approx((0.943, 0.850, 0.979), abs=5e-4)


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=2, max_size=40))
def test_kappa_is_scikit_learns_and_so_is_the_concordance_of_categories(pairs):
    a, b = np.transpose(pairs)
    if np.ptp(pairs):
        expected = cohen_kappa_score(a, b, labels=range(4), weights="quadratic")
        assert kappa(a, b).value == pytest.approx(expected, abs=1e-9)
        assert concordance(a, b).value == pytest.approx(expected, abs=1e-9)  # King and Chinchilli


@pytest.mark.parametrize("measure", [icc, concordance, kappa])
def test_intervals_hold_the_truth_about_95_times_in_100(measure):
    rng = np.random.default_rng(0)

    def draw(cases):
        truth = rng.normal(1.5, 1, cases)
        both = truth + 0.1 + rng.normal(0, 0.6, cases), truth + rng.normal(0, 0.6, cases)
        return np.round(both).clip(0, 3) if measure is kappa else both

    true = measure(*draw(200_000)).value
    found = [measure(*draw(80)) for _ in range(400)]
    assert 0.91 < np.mean([each.low <= true <= each.high for each in found]) < 0.98


@pytest.mark.parametrize("measure", [icc, concordance, kappa])
def test_what_cannot_be_known_is_none_and_perfect_is_one(measure):
    assert measure([1], [2]) == measure([2, 2, 2], [2, 2, 2]) == (None, None, None)
    assert measure([0, 1, 3], [0, 1, 3]) == (1, 1, 1)
    assert measure([0, 0, 0], [0, 1, 3]).value == pytest.approx(0)

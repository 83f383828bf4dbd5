import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from hemalum.metrics.points import match_points, point_errors, point_scores


@given(st.integers(0, 10_000))
def test_matching_equals_one_dense_assignment(seed):
    rng = np.random.default_rng(seed)
    truth, found = rng.uniform(0, 40, (30, 2)), rng.uniform(0, 40, (25, 2))
    distance = cdist(truth, found)
    best = distance[linear_sum_assignment(np.where(distance <= 4, distance, 1e6))]
    mine = distance[match_points(truth, found, 4)]
    assert len(mine) == (best <= 4).sum()
    assert mine.sum() == pytest.approx(best[best <= 4].sum())


def test_the_nearest_pair_gives_way_to_two_pairs():
    truth, found = np.array([[0, 0], [4, 0]]), np.array([[0, 0], [-4, 0]])
    assert point_scores(truth, found, 4).f1 == 1


def test_nothing_near_and_nothing_found():
    assert point_scores(np.zeros((1, 2)), np.full((1, 2), 9), 4).f1 == 0
    assert point_scores(np.zeros((1, 2)), np.zeros((0, 2)), 4).f1 == 0


def test_one_huge_sheet_of_rivals():
    grid = np.mgrid[:150, :150].reshape(2, -1).T * 3.0
    assert point_scores(grid, grid + 1, 4).f1 == 1


def test_three_error_kinds_leave_out_the_border():
    labels = np.zeros((5, 12), int)
    labels[2, 1:3], labels[2, 4], labels[2, 6], labels[0, 8], labels[4, 8] = 1, 2, 3, 4, 5
    points = np.array([[1.5, 2.5], [2.5, 2.5], [4.9, 2.0], [10, 2], [8, 0]])
    assert point_errors(points, labels) == (1, 1, 1, 4)
    assert point_errors(points, labels, skip_border=False) == (1, 2, 1, 5)
    assert point_errors(points, labels).rate == 0.75

import numpy as np
import pytest
from scipy.spatial import KDTree

from hemalum.scoring.heatmap import percent_map
from hemalum.scoring.hotspot import find_hotspot


def scattered(seed, count=6000, side=2000):
    rng = np.random.default_rng(seed)
    return (*rng.uniform(0, side, (2, count)), rng.random(count))


def plain_hotspot(x, y, positive):
    """Try every nucleus as the center."""
    points = np.column_stack([x, y])
    return positive[KDTree(points).query(points, 500)[1]].mean(axis=1).max() * 100


@pytest.mark.parametrize("seed", range(4))
def test_the_search_agrees_with_trying_every_nucleus(seed):
    x, y, draw = scattered(seed)
    positive = draw < 0.2 + 0.15 * np.sin(x / 200 + seed) * np.cos(y / 330)
    spot = find_hotspot(x, y, positive, mpp=0.5)
    assert spot.percent_positive == pytest.approx(plain_hotspot(x, y, positive), abs=0.41)
    inside = np.hypot(x - spot.x, y - spot.y) <= spot.radius + 1e-6
    assert inside.sum() == 500
    assert 100 * positive[inside].mean() == pytest.approx(spot.percent_positive)


def test_none_without_500_nuclei_in_reach():
    x, y, draw = scattered(0, count=499)
    assert find_hotspot(x, y, draw < 0.5, mpp=0.5) is None
    x, y, draw = scattered(0, count=1500, side=8000)
    assert find_hotspot(x, y, draw < 0.5, mpp=0.5) is None


def test_exactly_500_are_their_own_hot_spot():
    x, y, _ = scattered(1, count=500, side=600)
    assert find_hotspot(x, y, np.arange(500) < 123, mpp=0.5).percent_positive == 24.6


def test_the_heat_map_shows_each_side_and_nothing_where_no_nuclei_are():
    x, y, _ = scattered(2, side=200)
    percent = percent_map(x, y, x < 100, (200, 400), mpp=4)
    assert percent[100, 30] == pytest.approx(100) and percent[100, 170] == pytest.approx(0)
    assert np.isnan(percent[100, 300])

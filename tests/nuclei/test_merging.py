import numpy as np
import pytest
from hypothesis import given
from scipy import ndimage
from skimage.morphology import h_maxima

from hemalum.nuclei.flood import flood
from hemalum.nuclei.merging import absorb_small, join_narrow, merge_tree
from tests.maps import clouds, seeds


def ridge(*heights):
    return flood(np.pad(np.float32([heights]), 1))


def test_depth_is_the_lower_peak_above_its_pass():
    basins = ridge(1, 8, 3, 4, 2, 10, 1)
    assert merge_tree(basins, relative=False).depth.tolist() == [1, 6]
    assert merge_tree(basins, relative=True).depth.tolist() == [0.25, 0.75]


@given(seeds)
def test_each_h_keeps_the_peaks_that_the_h_maxima_transform_keeps(seed):
    height = clouds(seed, grain=2.5) + np.float32(1)
    basins = flood(np.pad(height, 1))
    depth = merge_tree(basins, relative=False).depth
    for h in (0.1, 0.3):
        assert 1 + (depth >= h).sum() == ndimage.label(h_maxima(height, h))[1]


@pytest.mark.parametrize(
    ("widest", "expected"), [(99, [1, 1, 1, 1]), (7, [1, 1, 2, 2]), (4, [1, 1, 2, 3])]
)
def test_a_wide_clump_is_cut_at_its_deepest_saddles(widest, expected):
    basins = ridge(9, 8, 9.1, 2, 3, 9.2, 5, 6, 9.3)
    parent = np.arange(5)
    join_narrow(parent, basins.bounds.copy(), merge_tree(basins, relative=True).pairs, widest)
    assert (1 + np.unique(parent[1:], return_inverse=True)[1]).tolist() == expected


def test_a_small_region_joins_the_neighbor_with_the_longest_border():
    parent = np.array([0, 1, 2, 3, 3, 5])  # 3 and 4 are one region; 5 is small but alone
    areas = np.int32([0, 5, 200, 30, 30, 5])
    area = absorb_small(parent, areas, np.int32([[1, 2, 4], [1, 3, 3], [1, 4, 2]]), 20.0)
    assert parent.tolist() == [0, 3, 2, 3, 3, 5]
    assert area[3] == 65

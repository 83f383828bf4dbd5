import heapq
import itertools
import math

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from hemalum.nuclei.distance import LEAST_WEIGHT, grey_weighted_distance
from tests.maps import clouds, disks, seeds


def dijkstra(mask, weight, reach):
    mask, weight = np.pad(mask, 1), np.maximum(np.pad(weight, 1, "edge"), LEAST_WEIGHT)
    done, heap = (
        {},
        sorted((reach * weight[at] if mask[at] else 0, *at) for at in np.ndindex(mask.shape)),
    )
    while heap:
        cost, y, x = heapq.heappop(heap)
        if (y, x) not in done:
            done[y, x] = cost
            for v, u in itertools.product((y - 1, y, y + 1), (x - 1, x, x + 1)):
                if 0 <= v < len(mask) and 0 <= u < mask.shape[1] and mask[v, u]:
                    step = (weight[y, x] + weight[v, u]) / 2 * math.hypot(v - y, u - x)
                    heapq.heappush(heap, (cost + step, v, u))
    return np.reshape([done[at] for at in np.ndindex(mask.shape)], mask.shape)


@given(seeds, st.sampled_from([math.inf, 3.0]))
def test_matches_dijkstra(seed, reach):
    mask, weight = clouds(seed, 24, cover=2) > 0.5, clouds(seed + 1, 24, 1) ** 3
    found = grey_weighted_distance(mask, weight, reach=reach)
    np.testing.assert_allclose(found, dijkstra(mask, weight, reach), rtol=1e-5)


def test_a_weight_of_one_gives_the_plain_distance():
    mask = disks((40, 40), (20, 20, 15)) > 0.5
    found = grey_weighted_distance(mask, np.ones(mask.shape))[1:-1, 1:-1]
    np.testing.assert_allclose(found, ndimage.distance_transform_edt(mask), rtol=0.085)

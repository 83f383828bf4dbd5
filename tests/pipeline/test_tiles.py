import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hemalum.core.arrays import Box
from hemalum.pipeline.tiles import grid, map_in_order


@given(st.integers(1, 90), st.integers(1, 90), st.integers(1, 40))
def test_the_grid_covers_each_pixel_once(width, height, size):
    covered = np.zeros((height, width), int)
    for box in grid(Box(0, 0, width, height), size):
        covered[box.slices] += 1
    assert (covered == 1).all()


def test_results_come_in_order_and_work_does_not_run_far_ahead():
    started = []

    def work(item):
        started.append(item)
        time.sleep(0.01 * (item % 3 == 0))
        return item

    for place, result in enumerate(map_in_order(work, range(60), 2)):
        assert result == place
        assert len(started) <= place + 10


def test_a_tile_that_fails_stops_the_rest():
    with pytest.raises(ZeroDivisionError):
        list(map_in_order(lambda item: 1 / (item - 3), range(10**9), 2))

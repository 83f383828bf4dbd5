import numpy as np
import shapely
from hypothesis import given
from hypothesis import strategies as st

from hemalum.core.arrays import Box
from hemalum.core.ragged import Ragged
from hemalum.core.raster import fill, spans_inside


@given(st.integers(0, 10**6), st.integers(-10, 30), st.integers(-10, 30))
def test_a_pixel_belongs_to_the_outline_that_holds_its_center(seed, left, top):
    rng = np.random.default_rng(seed)
    angles = np.sort(rng.uniform(0, 2 * np.pi, 12))
    ring = 25 + rng.uniform(3, 20, (12, 1)) * np.column_stack([np.cos(angles), np.sin(angles)])
    box = Box(left, top, 31, 27)
    found = fill(spans_inside(Ragged.of(ring, [12]), box), (27, 31), np.ones(1, bool))
    y, x = np.indices(found.shape) + 0.5
    expected = shapely.contains_xy(shapely.make_valid(shapely.Polygon(ring)), x + left, y + top)
    assert np.array_equal(found, expected)

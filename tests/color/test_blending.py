import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from hemalum.color.blending import SOFTNESS, blend_shifts


@given(st.integers(0, 999), st.integers(0, 1200))
def test_the_blend_is_a_weighted_mean_of_the_shifts(seed, size):
    rng = np.random.default_rng(seed)
    colors = rng.integers(0, 256, (size, 3), np.uint8)
    rows = rng.uniform([0, 0, 0, 0.01, -60, -60, -60], [255, 255, 255, 1, 60, 60, 60], (9, 7))
    weights = rows[:, 3] / (((colors[:, None] - rows[:, :3]) ** 2).sum(axis=2) + SOFTNESS**2) ** 2
    expected = (colors + weights @ rows[:, 4:] / weights.sum(axis=1, keepdims=True)).clip(0, 255)
    assert np.allclose(blend_shifts(colors, rows.astype(np.float32)), expected, atol=0.501)

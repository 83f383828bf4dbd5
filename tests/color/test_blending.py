import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from hemalum.color.blending import REACH, Blend, blend_shifts, fit_blend

GLASS = (244.0, 244.0, 244.0)
SHARES = [0.05] * 4 + [0.12] * 5 + [0.09] * 2


def bands(lumen, eosin, nuclei, blood=(0, 0, 0, 0)):
    """`class_bands` whose lumen and eosin run from the glass to these colors."""
    colors = [*np.linspace(GLASS, lumen, 4), *np.linspace(lumen, eosin, 6)[1:], *nuclei]
    return np.vstack([np.column_stack([colors, SHARES]), blood])


PALE = bands((230, 200, 220), (190, 125, 170), [(160, 110, 160), (125, 80, 135)])
DARK = bands((215, 170, 195), (140, 60, 110), [(90, 40, 90), (55, 25, 70)])


def ramp(start, end, source, target):
    colors = np.linspace(start, end, 12).round().astype(np.uint8)
    return colors.astype(int), blend_shifts(colors, fit_blend(source, target, GLASS, GLASS)) * 1.0


@given(st.integers(0, 999), st.integers(0, 1200))
def test_the_blend_is_a_linear_map_with_bumps(seed, size):
    rng = np.random.default_rng(seed)
    colors = rng.integers(0, 256, (size, 3), np.uint8)
    linear, bumps = rng.normal(0, 0.2, (4, 3)), rng.uniform([0] * 3 + [-30] * 3, 99, (9, 6))
    near = 1 / (1 + ((colors[:, None] - bumps[:, :3]) ** 2).sum(axis=2) / REACH**2)
    shifts = colors @ linear[:3] + linear[3] + near @ bumps[:, 3:]
    found = blend_shifts(colors, Blend(np.float32(linear), np.float32(bumps)))
    assert np.allclose(found, (colors + shifts).clip(0, 255), atol=0.502)


def test_bands_reach_their_targets():
    moved = blend_shifts(
        DARK[:-1, :3].round().astype(np.uint8), fit_blend(DARK, PALE, GLASS, GLASS)
    )
    assert np.abs(moved - PALE[:-1, :3]).mean() < 3


def test_very_dark_nuclei_gain_no_contrast():
    before, after = ramp((55, 25, 70), (26, 12, 33), DARK, PALE)
    assert 0.5 < np.ptp(after.sum(axis=1)) / np.ptp(before.sum(axis=1)) < 1.1


def test_a_lacking_class_stays_even_beside_like_colors_that_move_far():
    blood = 125, 35, 80
    before, after = ramp(DARK[8, :3], blood, np.vstack([DARK[:-1], (*blood, 0.02)]), PALE)
    moved = np.linalg.norm(after - before, axis=1)
    assert moved[-1] < moved[0] / 3
    assert (np.diff(moved) < 0).all()

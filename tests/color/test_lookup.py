import pickle
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hemalum.color.lookup import ColorTable, count_colors


def brightest_channel(colors):
    return colors.argmax(axis=1).astype(np.uint8)


def negative(colors):
    return 255 - colors


@given(st.integers(0, 99), st.integers(0, 3000), st.integers(1, 256), st.sampled_from([5, 6, 8]))
def test_counts_are_those_of_a_plain_tally(seed, size, levels, bits):
    rng = np.random.default_rng(seed)
    rgb = rng.integers(256 - levels, 256, (size, 3)).astype(np.uint8)
    mask = rng.random(size) < 0.8
    width = 1 << 8 - bits
    expected = Counter(map(tuple, (rgb[mask] // width * width + width // 2).tolist()))
    colors, counts = count_colors(rgb, mask, bits=bits)
    assert len(colors) == len(expected)
    assert dict(zip(map(tuple, colors.tolist()), counts.tolist(), strict=True)) == expected


@pytest.mark.parametrize("pixels", [254, 255, 256, 510, 511, 200_000])
def test_counts_go_past_one_byte(pixels):
    assert count_colors(np.full((pixels, 3), 7, np.uint8)).counts.tolist() == [pixels]


@pytest.mark.parametrize(("function", "channels"), [(brightest_channel, 1), (negative, 3)])
def test_a_table_paints_what_its_function_gives_from_any_thread(function, channels):
    tiles = np.random.default_rng(0).integers(0, 6, (6, 400, 300, 3), np.uint8) * 51
    table = ColorTable(function, channels=channels)
    with ThreadPoolExecutor(3) as pool:
        painted = np.array(list(pool.map(table, tiles[:, ::-1])))[:, ::-1]
    assert np.array_equal(painted.ravel(), function(tiles.reshape(-1, 3)).ravel())
    assert len(pickle.dumps(table)) < 1000
    assert np.array_equal(pickle.loads(pickle.dumps(table))(tiles[0]), painted[0])


def test_a_color_that_was_met_is_not_worked_out_again():
    asked = []
    table = ColorTable(lambda colors: asked.append(len(colors)) or negative(colors), channels=3)
    white = np.full((600, 600, 3), 255, np.uint8)
    table(white)
    asked.clear()
    assert not table(white).any() and not asked

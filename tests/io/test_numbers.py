import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from hemalum.io.numbers import Words, csv_rows


@given(st.lists(st.floats(-1e9, 1e9), min_size=1, max_size=40), st.integers(0, 6))
def test_numbers_read_back_to_their_last_decimal(values, decimals):
    lines = csv_rows([np.array(values)], [decimals]).splitlines()
    assert np.allclose([float(line) for line in lines], values, 1e-15, 0.5001 * 10.0**-decimals)


def test_rows_are_short_and_missing_values_are_empty():
    values = np.array([0.05, -0.0004, 9.9996, np.nan, -np.inf, -120.5], np.float32)
    words = Words(["négatif", '"a,b"'], np.array([0, 1, 1, 0, 0, 0]))
    assert csv_rows([np.arange(6) * 1000, values, words], [0, 3, 0]).decode().splitlines() == [
        "0,0.05,négatif",
        '1000,0,"a,b"',
        '2000,10,"a,b"',
        "3000,,négatif",
        "4000,,négatif",
        "5000,-120.5,négatif",
    ]
    assert csv_rows([np.empty(0)], [2]) == b""

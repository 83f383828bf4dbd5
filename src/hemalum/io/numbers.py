"""Numbers as decimal text, compiled: a slide's nuclei are a hundred million of them.

Most are corners in the GeoJSON. There orjson, a feature at a time, is several times slower and
holds the interpreter lock, so workers would wait on it. The CSV shares the same kernel.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from hemalum.core.arrays import Array
from hemalum.core.compiled import kernel

NUMBER_BYTES = 21  # a sign, 19 digits and a point
LARGEST = 1e12  # with six decimals, what 64 bits hold


class Texts(NamedTuple):
    """Byte strings in the form that a kernel takes."""

    data: Array
    offsets: Array


class Words(NamedTuple):
    """A column of text with few distinct values, each already fit to stand in a CSV cell."""

    choices: Sequence[str]
    chosen: Array  # the index of each row's choice


def pack_texts(texts: Sequence[bytes]) -> Texts:
    data = np.frombuffer(bytearray(b"".join(texts)), np.uint8)
    return Texts(data, np.cumsum([0, *map(len, texts)]))


def csv_rows(columns: Sequence[Array | Words], decimals: Sequence[int]) -> bytes:
    """Lines of CSV with up to `decimals` (0 to 6) for each column. NaN is an empty cell."""
    values = np.column_stack([c.chosen if isinstance(c, Words) else c for c in columns])
    words: list[bytes] = []
    first_word = np.full(len(columns), -1)
    for index, column in enumerate(columns):
        if isinstance(column, Words):
            first_word[index] = len(words)
            words += [choice.encode() for choice in column.choices]
    widest = max([NUMBER_BYTES, *map(len, words)])
    out = np.empty(values.size * (widest + 1), np.uint8)
    values = np.ascontiguousarray(values, np.float64)
    end = _put_rows(out, values, np.array(decimals, np.int64), first_word, *pack_texts(words))
    return out[:end].tobytes()


@kernel
def put_number(out: Array, at: int, value: float, decimals: int) -> int:
    """Write a finite `value` at `at`, rounded and without trailing zeros. Return where it ends."""
    ten = np.uint64(10)
    scaled = abs(value)
    for _ in range(decimals):
        scaled *= 10
    digits = np.uint64(scaled + 0.5)
    if value < 0 and digits:
        out[at] = 45
        at += 1
    while decimals and digits % ten == 0:
        digits //= ten
        decimals -= 1
    length, rest = 1, digits // ten
    while rest:
        length, rest = length + 1, rest // ten
    end = at + max(length, decimals + 1) + (decimals > 0)
    for place in range(end - 1, at - 1, -1):
        if decimals and place == end - 1 - decimals:
            out[place] = 46
        else:
            out[place] = np.uint64(48) + digits % ten
            digits //= ten
    return end


@kernel
def put_text(out: Array, at: int, data: Array, offsets: Array, which: int) -> int:
    """Write one of some `Texts` at `at`. Return where it ends."""
    start, length = offsets[which], offsets[which + 1] - offsets[which]
    for i in range(length):
        out[np.uint64(at + i)] = data[np.uint64(start + i)]
    return at + length


@kernel
def _put_rows(
    out: Array, values: Array, decimals: Array, first_word: Array, words: Array, offsets: Array
) -> int:
    at: Any = np.int64(0)  # a plain 0 would compile each helper twice
    for row in range(len(values)):
        for column in range(values.shape[1]):
            value = values[row, column]
            if first_word[column] >= 0:
                at = put_text(out, at, words, offsets, first_word[column] + int(value))
            elif abs(value) < LARGEST:
                at = put_number(out, at, value, decimals[column])
            out[at] = 44
            at += 1
        out[at - 1] = 10
    return at

"""Rows of unequal length in one array, such as the corners of many outlines."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hemalum.core.arrays import Array


class Ragged(NamedTuple):
    """Row `i` is `values[offsets[i]:offsets[i + 1]]`."""

    values: Array
    offsets: Array

    @classmethod
    def of(cls, values: Array, lengths: Array) -> "Ragged":
        return cls(values, np.concatenate([[0], np.cumsum(lengths)]).astype(np.int64))

    @classmethod
    def concatenate(cls, parts: Sequence["Ragged"]) -> "Ragged":
        lengths = np.concatenate([part.lengths for part in parts])
        return cls.of(np.concatenate([part.values for part in parts]), lengths)

    @property
    def lengths(self) -> Array:
        return np.diff(self.offsets)

    def row(self, index: int) -> Array:
        return self.values[self.offsets[index] : self.offsets[index + 1]]

    def select(self, rows: Array | slice) -> "Ragged":
        lengths = self.lengths[rows]
        return Ragged.of(self.values.take(ranges(self.offsets[:-1][rows], lengths), 0), lengths)


def ranges(starts: Array, lengths: Array) -> Array:
    """`lengths[i]` whole numbers counted from each `starts[i]`, end to end."""
    return np.arange(lengths.sum()) + np.repeat(starts - (lengths.cumsum() - lengths), lengths)

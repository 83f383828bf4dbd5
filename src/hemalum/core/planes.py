"""Label images at any scale, which stand for a whole image's full-resolution pixels."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hemalum.core.arrays import Array, Box

UNLABELED = 255


@dataclass(frozen=True)
class LabelPlane:
    """Labels stored in square-cornered chunks, each label covering `downsample` pixels a side."""

    width: int
    height: int
    chunk_width: int
    chunk_height: int
    chunk: Callable[[int, int], Array]  # by column and row; may overhang the far edges
    downsample: float = 1.0

    @classmethod
    def of(cls, labels: Array, downsample: float = 1.0) -> "LabelPlane":
        """A plane that is all in memory."""
        side = 1024

        def chunk(column: int, row: int) -> Array:
            return labels[Box(column * side, row * side, side, side).slices]

        return cls(labels.shape[1], labels.shape[0], side, side, chunk, downsample)

    def read(self, box: Box, downsample: float = 1.0) -> Array:
        """The label at the center of each pixel of a box of the image shrunk by `downsample`.

        Beyond the edges, the last label repeats.
        """
        rows = self._index((np.arange(box.y, box.bottom) + 0.5) * downsample, self.height)
        columns = self._index((np.arange(box.x, box.right) + 0.5) * downsample, self.width)
        across = _by_chunk(columns, self.chunk_width)
        return np.block(
            [
                [self.chunk(column, row).take(ys, 0).take(xs, 1) for column, xs in across]
                for row, ys in _by_chunk(rows, self.chunk_height)
            ]
        )

    def at(self, x: Array, y: Array) -> Array:
        """The label under each full-resolution point."""
        row, y = np.divmod(self._index(y, self.height), self.chunk_height)
        column, x = np.divmod(self._index(x, self.width), self.chunk_width)
        labels = np.zeros(len(x), np.int64)
        keys = row * self.width + column
        order = np.argsort(keys, kind="stable")
        for chosen in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1):
            if len(chosen):
                chunk = self.chunk(int(column[chosen[0]]), int(row[chosen[0]]))
                labels[chosen] = chunk[y[chosen], x[chosen]]
        return labels

    def census(self) -> dict[int, list[Box]]:
        """For each label, the chunks that hold it, as boxes in the plane's own grid."""
        places: dict[int, list[Box]] = {}
        for y in range(0, self.height, self.chunk_height):
            for x in range(0, self.width, self.chunk_width):
                box = Box(x, y, self.chunk_width, self.chunk_height)
                box = box.clipped(Box(0, 0, self.width, self.height))
                chunk = self.chunk(x // self.chunk_width, y // self.chunk_height)
                for label in _distinct(chunk[: box.height, : box.width]):
                    places.setdefault(label, []).append(box)
        return dict(sorted(places.items()))

    def _index(self, position: Array, size: int) -> Array:
        return (position / self.downsample).astype(np.intp).clip(0, size - 1)


def _by_chunk(indices: Array, size: int) -> list[tuple[int, Array]]:
    chunks, inside = np.divmod(indices, size)
    starts = np.flatnonzero(np.diff(chunks, prepend=-1))
    return list(zip(chunks[starts].tolist(), np.split(inside, starts[1:]), strict=True))


def _distinct(labels: Array) -> list[int]:
    # Labels come in runs, so only the first of each run need be sorted.
    flat = labels.ravel()
    return np.unique(np.append(flat[1:][flat[1:] != flat[:-1]], flat[0])).tolist()

"""A slide's cells, kept on disk once they are many, and found again by place."""

import pickle
import threading
import weakref
from collections.abc import Iterator
from pathlib import Path
from tempfile import SpooledTemporaryFile

import numpy as np

from hemalum.core.arrays import Array, Box
from hemalum.core.cells import CellTable

IN_MEMORY_BYTES = 32 * 2**20


class NucleusStore:
    """One or more batches of cells, with an `id` from 1 in order. Reading is thread-safe."""

    def __init__(self, folder: Path | None = None) -> None:
        place = str(folder) if folder else None
        self._file = SpooledTemporaryFile(IN_MEMORY_BYTES, dir=place)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._lock = threading.Lock()
        self._places: list[int] = []
        self._extents: list[list[float]] = []
        self.count = 0

    def add(self, cells: CellTable) -> None:
        x, y = cells.outlines.values.T
        self._extents.append([x.min(), y.min(), x.max(), y.max()] if len(x) else [np.nan] * 4)
        self._places.append(self._file.seek(0, 2))
        # The file has no name, so nothing but this process can put a pickle in it.
        pickle.dump(cells.with_columns(id=np.arange(len(cells)) + self.count + 1), self._file)
        self.count += len(cells)

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, batch: int) -> CellTable:
        with self._lock:
            self._file.seek(self._places[batch])
            return pickle.load(self._file)

    def __iter__(self) -> Iterator[CellTable]:
        return map(self.__getitem__, range(len(self)))

    def touching(self, box: Box) -> CellTable:
        """The cells that may reach into a box."""
        left, top, right, bottom = np.array(self._extents).T
        near = (left < box.right) & (right >= box.x) & (top < box.bottom) & (bottom >= box.y)
        batches = (self[index] for index in np.flatnonzero(near).tolist() or [0])
        return CellTable.concatenate([cells.select(cells.near(box)) for cells in batches])

    def labels(self, box: Box) -> Array:
        """Each pixel's nucleus id, or 0."""
        cells = self.touching(box)
        return cells.rasterize(box, cells.id)

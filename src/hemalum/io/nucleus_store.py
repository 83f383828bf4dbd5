"""A slide's nuclei, kept on disk once they are many, and found again by place."""

import dataclasses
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
    """Batches of nuclei, numbered from 1 in the order they were added. Reading is thread-safe."""

    def __init__(self, folder: Path | None = None) -> None:
        place = str(folder) if folder else None
        self._file = SpooledTemporaryFile(IN_MEMORY_BYTES, dir=place)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._lock = threading.Lock()
        self._batches: list[tuple[int, int]] = []  # each one's place in the file, and first id
        self._extents: list[Array] = []
        self.count = 0

    def add(self, nuclei: CellTable) -> Array:
        """Keep a batch, and return its ids."""
        ids = np.arange(len(nuclei)) + self.count + 1
        if len(nuclei):
            self._batches.append((self._file.seek(0, 2), self.count + 1))
            x, y = nuclei.vertices.T
            self._extents.append(np.array([x.min(), y.min(), x.max(), y.max()]))
            for field in dataclasses.fields(CellTable):
                np.save(self._file, getattr(nuclei, field.name))
            self.count += len(nuclei)
        return ids

    def __iter__(self) -> Iterator[tuple[Array, CellTable]]:
        return map(self._read, self._batches)

    def touching(self, box: Box) -> tuple[Array, CellTable]:
        """The ids and rows of the nuclei that may reach into a box."""
        left, top, right, bottom = np.reshape(self._extents, (-1, 4)).T
        near = (left < box.right) & (right >= box.x) & (top < box.bottom) & (bottom >= box.y)
        all_ids, tables = [np.zeros(0, np.int64)], []
        for ids, nuclei in (self._read(self._batches[index]) for index in np.flatnonzero(near)):
            reach = nuclei.perimeter / 2 + 1
            rows = (nuclei.x + reach > box.x) & (nuclei.x - reach < box.right)
            rows &= (nuclei.y + reach > box.y) & (nuclei.y - reach < box.bottom)
            all_ids.append(ids[rows])
            tables.append(nuclei.select(rows))
        return np.concatenate(all_ids), CellTable.concatenate(tables)

    def labels(self, box: Box) -> Array:
        """Each pixel's nucleus id, or 0."""
        ids, nuclei = self.touching(box)
        return nuclei.rasterize(box, ids)

    def _read(self, batch: tuple[int, int]) -> tuple[Array, CellTable]:
        with self._lock:
            self._file.seek(batch[0])
            nuclei = CellTable(*(np.load(self._file) for _ in dataclasses.fields(CellTable)))
        return np.arange(len(nuclei)) + batch[1], nuclei

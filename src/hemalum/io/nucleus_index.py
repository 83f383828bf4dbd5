"""The nuclei of an earlier run, found by place. Their outlines stay on disk until asked for."""

import threading
import weakref
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from hemalum.core.arrays import Array, Box
from hemalum.core.errors import HemalumError

CELL = 512  # pixels a side of the squares that nuclei are sorted into
_BLOCK = 1 << 24  # bytes


class NucleusIndex:
    """`nuclei.csv` and `nuclei.geojson`, which has one line for each row. Thread-safe.

    Attributes
    ----------
    x, y
        Centroids in full-resolution pixels.
    classes, class_index
        The names in the `class` column, or one empty name, and each nucleus's place in them.
    """

    def __init__(self, folder: Path) -> None:
        import pandas as pd

        self._lock = threading.Lock()
        self._damaged = f"{folder}: nuclei.csv and nuclei.geojson are not as the run wrote them"
        types = {"id": np.int64, "x": np.float32, "y": np.float32, "class": "category"}
        try:
            table = pd.read_csv(
                folder / "nuclei.csv", usecols=types.__contains__, dtype=types, na_filter=False
            )
            self.x, self.y = table["x"].to_numpy(), table["y"].to_numpy()
            in_order = (table["id"] == np.arange(1, len(table) + 1)).all()
            self._file = (folder / "nuclei.geojson").open("rb")
        except (OSError, ValueError, KeyError) as error:
            raise HemalumError(f"{self._damaged} ({error})") from error
        weakref.finalize(self, self._file.close)
        named = table["class"].cat if "class" in table and len(table) else None
        self.classes = [""] if named is None else list(map(str, named.categories))
        self.class_index = np.zeros(len(table), "i1") if named is None else named.codes.to_numpy()
        self._starts = self._line_starts()
        if not in_order or len(self._starts) != len(table) + 2:
            raise HemalumError(self._damaged)
        self._across = int(self.x.max(initial=0)) // CELL + 1
        cells = (self.y // CELL).astype(np.int64) * self._across + (self.x // CELL).astype(np.int64)
        self._order = np.argsort(cells, kind="stable").astype(np.int32)
        self._cells = cells[self._order]

    def rows_in(self, box: Box) -> Array:
        """The nuclei whose centroids lie in a box of full-resolution pixels."""
        bands = np.arange(max(0, box.y) // CELL, box.bottom // CELL + 1) * self._across
        sides = np.clip([box.x // CELL, box.right // CELL + 1], 0, self._across)
        spans = np.searchsorted(self._cells, bands[:, None] + sides)
        rows = np.concatenate([self._order[:0], *(self._order[a:b] for a, b in spans)])
        x, y = self.x[rows], self.y[rows]
        return rows[(x >= box.x) & (x < box.right) & (y >= box.y) & (y < box.bottom)]

    def describe(self, row: int) -> tuple[list[list[float]], dict[str, Any]]:
        """A nucleus's outline as points (x, y), and its measures."""
        start, end = self._starts[row : row + 2].tolist()
        with self._lock:
            self._file.seek(start)
            line = self._file.read(end - start)
        try:
            feature = orjson.loads(line.rstrip(b",\r\n"))
            ring = feature.get("nucleusGeometry", feature["geometry"])["coordinates"][0]
            return ring[:-1], feature["properties"]["measurements"]
        except (ValueError, LookupError, TypeError) as error:
            raise HemalumError(self._damaged) from error

    def _line_starts(self) -> Array:
        starts, done = [np.zeros(0, np.int64)], 0
        while block := self._file.read(_BLOCK):
            starts.append(np.flatnonzero(np.frombuffer(block, np.uint8) == ord("\n")) + done + 1)
            done += len(block)
        return np.concatenate(starts)

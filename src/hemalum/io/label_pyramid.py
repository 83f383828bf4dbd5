"""Reading back a label pyramid that `write_pyramid` wrote, at any scale."""

import functools
import threading
import weakref
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from hemalum.core.arrays import Array, Box
from hemalum.core.errors import HemalumError
from hemalum.core.planes import LabelPlane

_CACHED_TILES = 32  # of each level


class LabelPyramid:
    """Thread-safe. The file stays open, so a later run that replaces it changes nothing here."""

    def __init__(self, path: Path) -> None:
        self._lock = threading.Lock()
        try:
            self._tiff = tifffile.TiffFile(path, is_ome=False)
            weakref.finalize(self, self._tiff.close)
            first = self._tiff.pages.first
            pages = [page.aspage() for page in (first, *(first.pages or ()))]
            self._levels = [
                self._plane(page, first.imagewidth, first.imagelength) for page in pages
            ]
        except (OSError, ValueError) as error:
            raise HemalumError(f"{path}: the labels cannot be read ({error})") from error

    def read(self, box: Box, downsample: float) -> Array:
        """The labels of a box of the image shrunk by `downsample`."""
        level = [each for each in self._levels if each.downsample <= max(1, downsample)][-1]
        return level.read(box, downsample)

    def _plane(self, page: Any, width: int, height: int) -> LabelPlane:
        side, decode = page.tilewidth, page.decode
        across = -(-page.imagewidth // side)

        @functools.lru_cache(_CACHED_TILES)
        def chunk(column: int, row: int) -> Array:
            index = row * across + column
            with self._lock:
                self._tiff.filehandle.seek(page.dataoffsets[index])
                data = self._tiff.filehandle.read(page.databytecounts[index])
            return np.asarray(decode(data, 0)[0])[0, :, :, 0]

        ratio = max(width / page.imagewidth, height / page.imagelength)
        downsample = 2.0 ** round(np.log2(ratio))  # sizes were rounded up
        return LabelPlane(page.imagewidth, page.imagelength, side, side, chunk, downsample)

"""Label images that are too large to hold: they are computed where they are sliced."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike

from hemalum.core.arrays import Array, Box
from hemalum.pipeline.tiles import grid
from hemalum.slides.reader import Slide

TILE = 2048


class LazyLabels(NDArrayOperatorsMixin):
    """A slide's full-resolution labels. `labels[y0:y1, x0:x1]` computes only that window.

    Anything else that NumPy does with it, such as `np.asarray(labels)`, computes it all.
    """

    ndim = 2

    def __init__(self, slide: Slide, paint: Callable[[Box], Array], dtype: DTypeLike) -> None:
        self.shape = slide.height, slide.width
        self.dtype = np.dtype(dtype)
        self._paint = paint

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> Any:
        keys = (*key, slice(None))[:2] if isinstance(key, tuple) else (key, slice(None))
        if not all(isinstance(k, slice | int | np.integer) for k in keys):
            return np.asarray(self)[key]
        picks = [range(size)[k] for k, size in zip(keys, self.shape, strict=True)]
        rows, columns = (np.atleast_1d(np.array(pick, np.intp)) for pick in picks)
        out = np.zeros((len(rows), len(columns)), self.dtype)
        if out.size:
            x, y = int(columns.min()), int(rows.min())
            for box in grid(Box(x, y, int(columns.max()) + 1 - x, int(rows.max()) + 1 - y), TILE):
                down = np.flatnonzero((rows >= box.y) & (rows < box.bottom))
                across = np.flatnonzero((columns >= box.x) & (columns < box.right))
                if len(down) and len(across):
                    tile = self._paint(box).take(rows[down] - box.y, axis=0)
                    window = np.s_[down[0] : down[-1] + 1, across[0] : across[-1] + 1]
                    out[window] = tile.take(columns[across] - box.x, axis=1)
        return out[tuple(slice(None) if isinstance(pick, range) else 0 for pick in picks)]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.asarray(self[:, :], dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        arrays = (np.asarray(each) if isinstance(each, LazyLabels) else each for each in inputs)
        return getattr(ufunc, method)(*arrays, **options)

    def __repr__(self) -> str:
        return f"<LazyLabels {self.shape[0]} x {self.shape[1]}, {self.dtype}>"


def label_image(
    slide: Slide, paint: Callable[[Box], Array], dtype: DTypeLike
) -> Array | LazyLabels:
    """An array for an ordinary image, and lazy labels for a slide."""
    labels = LazyLabels(slide, paint, dtype)
    return labels if slide.is_slide else np.asarray(labels)

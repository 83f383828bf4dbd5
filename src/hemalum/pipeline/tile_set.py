"""`tiles`: a slide's tissue as a sequence of squares, for training networks."""

import math
import os
import pickle
from collections.abc import Sequence
from typing import Any, NamedTuple, overload

import cv2
import numpy as np

from hemalum.core.arrays import RGB, Array, Box
from hemalum.core.errors import HemalumError, UsageError
from hemalum.pipeline.context import Source
from hemalum.pipeline.job import Run
from hemalum.pipeline.within import EVERYTHING
from hemalum.slides.reader import Slide, open_slide

MAX_SIZE = 8192
MAX_ENLARGEMENT = 2.2  # 20x scans serve a network for 40x; beyond that the pixels are invented


class TissueTile(NamedTuple):
    """A tile's pixels, and its top left corner in the slide's full-resolution pixels."""

    rgb: RGB
    x: int
    y: int


class Tiles(Sequence[TissueTile]):
    """The tiles of one slide. Each is read when it is asked for, as `(rgb, x, y)`.

    It pickles without its pixels, so it is a dataset for a data loader as it is.
    """

    def __init__(self, slide: Slide, corners: Array, size: int, downsample: float) -> None:
        self._slide, self._corners, self._owner = slide, corners, os.getpid()
        #: A tile's side in its own pixels.
        self.size = size
        #: How many of the slide's pixels make one of a tile's, along a side.
        self.downsample = downsample
        #: The tiles' pixel size in µm, if the slide's is known.
        self.mpp = slide.mpp and slide.mpp * downsample

    @property
    def places(self) -> Array:
        """Each tile's `x` and `y`, as N x 2."""
        return np.rint(self._corners * self.downsample).astype(np.int64)

    def __len__(self) -> int:
        return len(self._corners)

    @overload
    def __getitem__(self, index: int) -> TissueTile: ...

    @overload
    def __getitem__(self, index: slice) -> "Tiles": ...

    def __getitem__(self, index: int | slice) -> "TissueTile | Tiles":
        if self._owner != os.getpid():  # a forked worker would share the file's position and locks
            self._slide, self._owner = pickle.loads(pickle.dumps(self._slide)), os.getpid()
        if isinstance(index, slice):
            return Tiles(self._slide, self._corners[index], self.size, self.downsample)
        x, y = self._corners[index].tolist()
        rgb = self._slide.read(Box(x, y, self.size, self.size), self.downsample)
        return TissueTile(rgb, round(x * self.downsample), round(y * self.downsample))

    def __repr__(self) -> str:
        return f"<Tiles of {self._slide.path or 'array'}: {len(self)} of {self.size} pixels>"


def tiles(
    slide: Source | Slide,
    *,
    mpp: float | None = None,
    size: int = 256,
    overlap: int = 0,
    min_tissue: float = 0.25,
    within: Any = None,
    classes: Sequence[str] = (),
) -> Tiles:
    """The tiles of a slide that hold tissue, on a fixed grid and in reading order.

    Parameters
    ----------
    slide
        An image or slide file, an RGB array, or an open slide.
    mpp
        The tiles' pixel size in µm; by default the slide's own. For a file that does not state its
        own, pass `open_slide(file, mpp=...)`.
    size, overlap
        A tile's side, and how much of it the next one shares, in the tiles' pixels. What a tile has
        beyond the slide's border is white.
    min_tissue
        The least share of a tile, from 0 to 1, that must be tissue. Pen marks are not tissue.
    within, classes
        Annotations, a mask or a regions model, and which of its classes count as tissue.
    """
    if not (isinstance(size, int | np.integer) and 0 <= overlap < size <= MAX_SIZE):
        raise UsageError(f"size must be 1 to {MAX_SIZE} whole pixels, and more than the overlap")
    if not 0 <= min_tissue <= 1:
        raise UsageError(f"min_tissue is {min_tissue}, but must be a share from 0 to 1")
    if mpp is not None and not 0 < mpp < math.inf:
        raise UsageError(f"the pixel size must be a positive number of µm, not {mpp}")
    slide = slide if isinstance(slide, Slide) else open_slide(slide)
    downsample = _downsample(slide, mpp)
    context = EVERYTHING.given(within, classes).survey(slide, Run())
    bounds, ratio = slide.bounds(downsample), downsample / context.tissue.downsample
    xs, ys = (
        np.arange(0, max(1, side - overlap), size - overlap)
        for side in (bounds.width, bounds.height)
    )
    # Sums over fractions of an overview pixel, since a tile may be only a few of those wide.
    summed = cv2.integral(context.analyzed.view(np.uint8))
    bands = _between(summed, ys * ratio, (ys + size) * ratio)
    share = _between(bands.T, xs * ratio, (xs + size) * ratio).T / (size * ratio) ** 2
    rows, columns = np.nonzero((share > 1e-9) & (share >= min_tissue - 1e-9))
    return Tiles(slide, np.column_stack([xs[columns], ys[rows]]), int(size), downsample)


def _downsample(slide: Slide, mpp: float | None) -> float:
    if mpp is None:
        return 1.0
    if slide.mpp is None:
        raise HemalumError(
            "the slide does not state its pixel size; pass hemalum.open_slide(slide, mpp=...)"
        )
    if slide.mpp > MAX_ENLARGEMENT * mpp:
        raise HemalumError(f"the slide's pixels of {slide.mpp:g} µm are too coarse for {mpp:g} µm")
    return mpp / slide.mpp


def _between(running: Array, starts: Array, stops: Array) -> Array:
    """Sums between fractional rows, from running sums down the rows."""

    def at(places: Array) -> Array:
        places = places.clip(0, len(running) - 1)
        above = np.minimum(places.astype(np.intp), len(running) - 2)
        return running[above] + (places - above)[:, None] * (running[above + 1] - running[above])

    return at(stops) - at(starts)

"""The fixed tile grid, seeded samples of it, and running tiles on several cores."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import cv2
import numpy as np

from hemalum.core.arrays import Box, Patch
from hemalum.slides.reader import Slide
from hemalum.tissue.outline import Tissue

T = TypeVar("T")
R = TypeVar("R")


def available_cores() -> int:
    """The cores that this process may use, which on a cluster are fewer than the machine's."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def grid(bounds: Box, size: int) -> list[Box]:
    """Square tiles that cover `bounds`, in raster order, cut short at its far edges."""
    return [
        Box(x, y, size, size).clipped(bounds)
        for y in range(bounds.y, bounds.bottom, size)
        for x in range(bounds.x, bounds.right, size)
    ]


def map_in_order(function: Callable[[T], R], items: Iterable[T], workers: int) -> Iterator[R]:
    """Like `map` on threads, but never more than a few results ahead of the consumer."""
    if workers == 1:
        yield from map(function, items)
        return
    pool = ThreadPoolExecutor(workers)
    pending: deque[Future[R]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            # Finished results are small and glass tiles are instant, so look well ahead.
            while pending and (pending[0].done() or len(pending) > 4 * workers):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def read_patch(slide: Slide, tissue: Tissue, box: Box, downsample: float = 1.0) -> Patch:
    """The pixels of a box, free of black padding, with their tissue mask."""
    rgb = tissue.without_padding(slide.read(box, downsample), box, downsample)
    return Patch(rgb, tissue.enlarge(tissue.sampled, box, downsample))


def sample_boxes(
    slide: Slide, tissue: Tissue, *, downsample: float = 1.0, size: int = 256, count: int = 32
) -> list[Box]:
    """Up to `count` grid squares spread evenly over the tissue, the same on every run."""
    bounds = slide.bounds(downsample)
    ratio = downsample / tissue.downsample
    ys, xs = np.arange(0, bounds.height, size), np.arange(0, bounds.width, size)
    summed = cv2.integral(tissue.mask.view(np.uint8))
    top, bottom = _spans(ys, size, ratio, tissue.mask.shape[0])
    left, right = _spans(xs, size, ratio, tissue.mask.shape[1])
    bands = summed[bottom] - summed[top]
    weights = (bands[:, right] - bands[:, left]).ravel()
    chosen = np.flatnonzero(weights)
    if len(chosen) > count:
        # One draw from each equal share of the tissue, so that no piece is passed over.
        shares = (np.arange(count) + np.random.default_rng(0).random(count)) / count
        chosen = np.unique(np.searchsorted(weights.cumsum(), shares * weights.sum(), "right"))
    rows, columns = np.divmod(chosen, len(xs))
    corners = zip(xs[columns].tolist(), ys[rows].tolist(), strict=True)
    return [Box(x, y, size, size).clipped(bounds) for x, y in corners]


def sample_patches(
    slide: Slide, tissue: Tissue, *, downsample: float = 1.0, size: int = 256, count: int = 32
) -> list[Patch]:
    """Read the squares of `sample_boxes`: all the tissue of a small image, none of blank glass."""
    boxes = sample_boxes(slide, tissue, downsample=downsample, size=size, count=count)
    return [read_patch(slide, tissue, box, downsample) for box in boxes]


def _spans(starts: np.ndarray, size: int, ratio: float, limit: int) -> tuple[np.ndarray, ...]:
    edges = np.floor(starts * ratio), np.ceil((starts + size) * ratio)
    return tuple(edge.astype(np.intp).clip(0, limit) for edge in edges)

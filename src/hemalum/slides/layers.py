"""What every backend gives the reader: resolution layers that are decoded chunk by chunk."""

import math
import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from cachetools import LRUCache, cached

from hemalum.core.arrays import RGB, Box
from hemalum.core.errors import HemalumError, UsageError

# An image, strip or tile that must be decoded in one piece: 750 MB as RGB.
MAX_PIECE_PIXELS = 250_000_000

_TILE_CACHE_BYTES = 48 << 20
_STRIP_CACHE_BYTES = 512 << 20
_STRIP_CACHE_ROWS = 3800  # a row of work tiles with their margins, at 0.22 µm per pixel

Size = tuple[int, int]  # width, height


@dataclass(frozen=True, eq=False)
class Layer:
    """One stored resolution, cut into a fixed grid of chunks."""

    width: int
    height: int
    chunk_width: int
    chunk_height: int
    # (column, row, shrink) to the chunk at 1/shrink of its size, or None where nothing was scanned.
    decode: Callable[[int, int, int], RGB | None]
    # Full-resolution pixels per pixel of this layer, across and down.
    scale: tuple[float, float] = (1.0, 1.0)
    # The reductions that the codec gives for less than the cost of a full decode.
    shrinks: tuple[int, ...] = (1,)

    @property
    def downsample(self) -> float:
        return sum(self.scale) / 2


@dataclass(frozen=True)
class Source:
    """An opened input: its layers from fine to coarse, and what the file says of itself."""

    layers: tuple[Layer, ...]
    format: str
    pixel_size: tuple[float, float] | None = None  # µm across and down
    offset: tuple[int, int] = (0, 0)
    tiled: bool = False
    files: tuple[Path, ...] = ()
    scenes: int = 1  # in its file
    separate_channels: bool = False  # as fluorescence has them
    close: Callable[[], None] = lambda: None


def scene_index(count: int, scene: int | None) -> int:
    """The place among a file's scenes of the one asked for, which is numbered from 1."""
    if scene is None and count > 1:
        raise HemalumError(
            f"the file holds {count} scenes, each a scanned area of its own; choose one with "
            "hemalum.open_slide(path, scene=1), or save it as a file of its own"
        )
    if scene is not None and not 1 <= scene <= count:
        raise UsageError(f"there is no scene {scene}: the file holds {count}, numbered from 1")
    return (scene or 1) - 1


def cropped(layer: Layer, bounds: Box) -> Layer:
    """The part of a layer inside `bounds`, which are at full resolution."""
    x, y = round(bounds.x / layer.scale[0]), round(bounds.y / layer.scale[1])
    width = max(1, min(math.ceil(bounds.width / layer.scale[0]), layer.width - x))
    height = max(1, min(math.ceil(bounds.height / layer.scale[1]), layer.height - y))
    x, y = min(x, layer.width - 1), min(y, layer.height - 1)
    whole = ChunkCache(layer, share=0.1)

    def decode(column: int, row: int, shrink: int) -> RGB:
        size = layer.chunk_width, layer.chunk_height
        box = Box(x + column * size[0], y + row * size[1], *size).clipped(Box(x, y, width, height))
        return whole.region(layer, shrink, Box(*(-(-side // shrink) for side in box)))

    shrinks = tuple(each for each in layer.shrinks if x % each == y % each == 0)
    return replace(layer, width=width, height=height, decode=decode, shrinks=shrinks)


def level_scale(full: Size, level: Size, tile: Size | None = None) -> tuple[float, float]:
    """The downsample of a pyramid level, from the widths and heights.

    Writers shrink by a whole factor and round the size, so the ratio of the sizes is slightly off
    and would drift across the slide. Philips even rounds every level up to whole tiles. The ratio
    is used only where no whole factor fits.
    """
    # A small level of exactly a third also fits the rule for a padded quarter.
    exact = full[0] % level[0] == 0 and full[0] * level[1] == full[1] * level[0]
    if tile and not exact and not np.mod(full, tile).any():
        for factor in (2.0**n for n in range(12)):
            if (np.ceil(np.divide(full, tile) / factor) * tile == level).all():
                return factor, factor
    ratios = (full[0] / level[0], full[1] / level[1])
    ratio = ratios[0] if level[0] > level[1] else ratios[1]
    for factor in (2.0 ** round(np.log2(ratio)), float(max(1, round(ratio)))):
        if all(abs(size / factor - small) < 1 for size, small in zip(full, level, strict=True)):
            return factor, factor
    return ratios


def require_fits_memory(width: int, height: int) -> None:
    """Refuse, before any decoding, a piece too large to hold."""
    if width * height > MAX_PIECE_PIXELS:
        raise HemalumError(
            f"the image is stored in one piece of {width:,} x {height:,} pixels, over the limit of "
            f"{MAX_PIECE_PIXELS // 10**6} megapixels; save it as a tiled TIFF"
        )


class ChunkCache:
    """Assembles regions, keeping recent chunks since neighboring tiles share their margins."""

    def __init__(self, base: Layer, share: float = 1) -> None:
        budget = share * _TILE_CACHE_BYTES + 3 * base.chunk_width * base.chunk_height
        if base.chunk_width >= base.width:  # strips: each serves a whole row of work tiles
            rows = _STRIP_CACHE_ROWS + base.chunk_height
            budget += min(_STRIP_CACHE_BYTES, 3 * rows * base.width)
        chunks: LRUCache = LRUCache(budget, lambda chunk: 1024 if chunk is None else chunk.nbytes)
        # With the condition, two threads that want one chunk decode it once.
        self._chunk = cached(chunks, condition=threading.Condition())(
            lambda layer, *place: layer.decode(*place)
        )
        self.clear = self._chunk.cache_clear

    def region(self, layer: Layer, shrink: int, box: Box) -> RGB:
        """A new array of `box`, which lies inside the layer at 1/shrink of its size."""
        width, height = layer.chunk_width // shrink, layer.chunk_height // shrink
        out = np.empty((box.height, box.width, 3), np.uint8)
        for row in range(box.y // height, (box.bottom - 1) // height + 1):
            for column in range(box.x // width, (box.right - 1) // width + 1):
                place = Box(column * width, row * height, width, height)
                part = place.clipped(box)
                chunk = self._chunk(layer, column, row, shrink)
                out[part.relative_to(box).slices] = (
                    255 if chunk is None else chunk[part.relative_to(place).slices]
                )
        return out

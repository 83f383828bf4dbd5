"""Count an image's colors once, and paint any function of color with a look-up table."""

from collections.abc import Callable
from typing import Any, NamedTuple

import cv2
import numpy as np

from hemalum.core.arrays import RGB, Array, Mask
from hemalum.core.compiled import kernel

ALL_COLORS = 1 << 24
DIRECT_PIXELS = 1 << 18  # below this, clearing a table costs more than it saves
BLOCK = 1 << 16  # pixels at a time, so that their keys stay in the cache
FULL = 255  # a tally is one byte, for the same reason


class ColorCounts(NamedTuple):
    """Distinct colors (uint8, N x 3) in a fixed order, and the pixels of each."""

    colors: RGB
    counts: Array


def as_pixels(rgb: RGB) -> RGB:
    """An image as N x 3, read-only so that each kernel is compiled once."""
    pixels = np.ascontiguousarray(rgb).reshape(-1, 3)
    pixels.flags.writeable = False
    return pixels


def count_colors(rgb: RGB, mask: Mask | None = None, *, bits: int = 8) -> ColorCounts:
    """Count the distinct colors of an 8-bit image, or of the pixels in `mask`.

    With fewer than 8 `bits` a channel, similar colors count as the one in the middle of their bin.
    """
    pixels = as_pixels(rgb if mask is None else rgb.reshape(-1, 3).compress(mask.ravel(), axis=0))
    tally, drop = np.zeros(1 << 3 * bits, np.uint8), 8 - bits
    noted = np.empty(min(len(pixels), len(tally)) + len(pixels) // FULL + 1, np.uint32)
    noted = noted[: _tally(pixels, 3 * drop, tally, noted)]
    noted.sort()
    return ColorCounts(*_totals(noted, drop, tally))


class ColorTable:
    """A look-up table for a function of color, filled as colors are first met.

    A slide holds a few percent of all colors, so only those are ever worked out. Threads may share
    a table: whichever fills an entry writes the same value. Pickling keeps the function alone.

    Parameters
    ----------
    function
        Takes N x 3 colors to N labels below 255, or to N x 3 colors; both uint8.
    channels
        1 for labels, 3 for colors.
    """

    def __init__(self, function: Callable[[RGB], Array], *, channels: int) -> None:
        self.function = function
        self.channels = channels
        self._entries: Array | None = None
        self._pixels_seen = 0

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_entries": None, "_pixels_seen": 0}

    def __call__(self, rgb: RGB) -> Array:
        pixels = as_pixels(rgb)
        self._pixels_seen += len(pixels)
        if self._entries is None and self._pixels_seen > DIRECT_PIXELS:
            self._entries = np.zeros(ALL_COLORS, np.uint8 if self.channels == 1 else np.uint32)
        if self._entries is None:
            painted = self.function(pixels)
        else:
            painted = look_up(pixels, self._entries, self.function)
        return painted.reshape(rgb.shape[:-1] if self.channels == 1 else rgb.shape)


def look_up(pixels: RGB, entries: Array, function: Callable[[RGB], Array]) -> Array:
    """Paint N x 3 pixels from `entries`, and fill the entries that are still 0 from `function`.

    A uint8 entry is a label plus one, and a uint32 entry an opaque RGBA color.
    """
    labels = entries.dtype == np.uint8
    painted = np.empty(len(pixels) if labels else pixels.shape, np.uint8)
    for start in range(0, len(pixels), BLOCK):
        block, out = pixels[start : start + BLOCK], painted[start : start + BLOCK]
        keys = _keys(block)
        found = _gather(entries, keys)
        if len(missing := np.flatnonzero(found == 0)):
            new = function(as_pixels(block.take(missing, axis=0)))
            new = new + 1 if labels else cv2.cvtColor(new[None], cv2.COLOR_RGB2RGBA).view(np.uint32)
            found[missing] = entries[keys[missing]] = new.ravel()
        if labels:
            np.subtract(found, 1, out=out)
        else:
            cv2.cvtColor(found.view(np.uint8).reshape(1, -1, 4), cv2.COLOR_RGBA2RGB, out[None])
    return painted


@kernel
def _spread(level: Any) -> Any:
    """Eight bits with two zeros after each."""
    level = np.uint32((level | level << 8) & 0x00F00F)
    level = np.uint32((level | level << 4) & 0x0C30C3)
    return np.uint32((level | level << 2) & 0x249249)


@kernel
def _keys(pixels: RGB) -> Array:
    """Each color's place in a table: the bits of its channels, interleaved.

    Similar colors then share cache lines, and a key in fewer bits is the start of the full key.
    """
    flat, keys = pixels.reshape(-1), np.empty(len(pixels), np.uint32)
    for i in range(len(keys)):
        red, green = _spread(np.uint32(flat[3 * i])), _spread(np.uint32(flat[3 * i + 1]))
        keys[i] = red << 2 | green << 1 | _spread(np.uint32(flat[3 * i + 2]))
    return keys


@kernel
def _gather(entries: Array, keys: Array) -> Array:
    found = np.empty(len(keys), entries.dtype)
    for i in range(len(keys)):
        found[i] = entries[keys[i]]
    return found


@kernel
def _tally(pixels: RGB, shift: int, tally: Array, noted: Array) -> int:
    """Count from 1 to `FULL` and round again, noting a color's key each time that it starts."""
    count = 0
    for start in range(0, len(pixels), BLOCK):
        for full_key in _keys(pixels[start : start + BLOCK]):
            key = np.uint32(full_key >> shift)
            seen = tally[key]
            if seen == 0 or seen == FULL:
                noted[count], seen = key, 0
                count += 1
            tally[key] = seen + 1
    return count


@kernel
def _totals(noted: Array, drop: int, tally: Array) -> tuple[RGB, Array]:
    colors, counts = np.empty((len(noted), 3), np.uint8), np.empty(len(noted), np.int64)
    last = -1
    for n, key in enumerate(noted):
        if n and key == noted[n - 1]:
            counts[last] += FULL
            continue
        last += 1
        counts[last] = tally[key]
        for c in range(3):
            level = key >> 2 - c & 0o11111111  # every third bit, then closed up
            level = (level | level >> 2) & 0x0C30C3
            level = (level | level >> 4) & 0x00F00F
            colors[last, c] = ((level | level >> 8) & 255) << drop | (1 << drop) >> 1
    return colors[: last + 1], counts[: last + 1]

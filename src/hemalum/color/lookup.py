"""Count an image's colors once, and paint any function of color with a look-up table."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from hemalum.arrays import RGB, Array, Mask
from hemalum.compiled import kernel

ALL_COLORS = 1 << 24
DIRECT_PIXELS = 1 << 18  # below this, clearing a table costs more than it saves
BATCH = 1 << 14  # new colors worked out at a time


class ColorCounts(NamedTuple):
    """Distinct colors (uint8, N x 3) in order of first appearance, and the pixels of each."""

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
    tally = np.zeros(1 << 3 * bits, np.uint32)
    keys = _count(pixels, bits, tally)
    bins = np.stack([keys >> 2 * bits, keys >> bits, keys], axis=1) & ((1 << bits) - 1)
    colors = (bins << 8 - bits) + (1 << 8 - bits) // 2
    return ColorCounts(colors.astype(np.uint8), tally[keys].astype(np.int64))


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
    """Paint N x 3 pixels from `entries`, and fill the entries that are still 0 from `function`."""
    labels = entries.dtype == np.uint8
    read, write = (_read_labels, _write_labels) if labels else (_read_colors, _write_colors)
    painted = np.empty(len(pixels) if labels else pixels.shape, np.uint8)
    missing = np.empty(BATCH, np.int64)
    done = 0
    while done < len(pixels):
        done, count = read(pixels, done, entries, painted, missing)
        if count:
            where = missing[:count]
            write(pixels, where, function(as_pixels(pixels.take(where, axis=0))), entries, painted)
    return painted


@kernel
def _count(pixels: RGB, bits: int, tally: Array) -> Array:
    # Noting each new color saves a search of the whole tally afterwards.
    keys = np.empty(min(len(pixels), len(tally)), np.int64)
    drop, found = 8 - bits, 0
    for i in range(len(pixels)):
        red, green, blue = pixels[i, 0] >> drop, pixels[i, 1] >> drop, pixels[i, 2] >> drop
        key = np.uint32((red << bits | green) << bits | blue)
        if tally[key] == 0:
            keys[found] = key
            found += 1
        tally[key] += 1
    return keys[:found]


@kernel
def _key(pixels: RGB, i: Any) -> Any:
    return np.uint32(pixels[i, 0] << 16 | pixels[i, 1] << 8 | pixels[i, 2])


@kernel
def _read_labels(
    pixels: RGB, start: int, entries: Array, painted: Array, missing: Array
) -> tuple[int, int]:
    count = 0
    for position in range(start, len(pixels)):
        i = np.uint64(position)  # unsigned, so that no index is checked for wrapping around
        entry = entries[_key(pixels, i)]
        painted[i] = entry - 1
        if entry == 0:
            missing[count] = position
            count += 1
            if count == len(missing):
                return position + 1, count
    return len(pixels), count


@kernel
def _write_labels(pixels: RGB, where: Array, values: Array, entries: Array, painted: Array) -> None:
    for n, i in enumerate(where):
        painted[i] = values[n]
        entries[_key(pixels, i)] = values[n] + 1


@kernel
def _read_colors(
    pixels: RGB, start: int, entries: Array, painted: RGB, missing: Array
) -> tuple[int, int]:
    count = 0
    for position in range(start, len(pixels)):
        i = np.uint64(position)
        entry = entries[_key(pixels, i)]
        painted[i, 0], painted[i, 1], painted[i, 2] = entry >> 16, entry >> 8, entry
        if entry == 0:
            missing[count] = position
            count += 1
            if count == len(missing):
                return position + 1, count
    return len(pixels), count


@kernel
def _write_colors(pixels: RGB, where: Array, values: RGB, entries: Array, painted: RGB) -> None:
    for n, i in enumerate(where):
        painted[i, 0], painted[i, 1], painted[i, 2] = values[n, 0], values[n, 1], values[n, 2]
        entries[_key(pixels, i)] = _key(values, n) | ALL_COLORS  # the extra bit says "filled"

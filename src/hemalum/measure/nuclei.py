"""The shape and stain of each labelled nucleus."""

import math

import numpy as np

from hemalum.core.arrays import RGB, Array, Color
from hemalum.core.cells import IN_PIXELS, CellTable
from hemalum.core.compiled import kernel
from hemalum.core.measure import Measure, Tile
from hemalum.core.ragged import Ragged, ranges
from hemalum.measure.outlines import shapes, trace
from hemalum.models.nuclei.model import NucleusMap
from hemalum.nuclei.separation import THRESHOLD
from hemalum.stains.density import density_table

RING = 2.0  # µm
_ZERO = np.float32(0)
_FRINGE = 0.25  # a pixel of higher probability is a nucleus or its blurred rim, not surround


def shape(tile: Tile) -> dict[str, Array]:
    """The outline's centroid, area and length, and the axes of the ellipse with its moments."""
    x, y, *sizes = shapes(*tile.cells.outlines)
    return {"x": x, "y": y} | dict(zip(IN_PIXELS, np.array(sizes, np.float32), strict=True))


def stain(tile: Tile) -> dict[str, Array]:
    """Mean RGB optical density inside and in a ring without nuclei (0 if they fill it).

    Also the model's mean probability, the standard deviation of gray density as `texture`, and as
    `_pale` the mean density of the pixels that are paler than the nucleus's mean.
    """
    # One compiled form serves writable and read-only images alike.
    pixels = np.ascontiguousarray(tile.rgb).view()
    pixels.flags.writeable = False
    ring = max(1, round(RING / tile.mpp))
    inside, around = _stains(*tile.spans, pixels, density_table(tile.glass), tile.probability, ring)
    means = {"density": inside[:, :3], "probability": inside[:, 3], "texture": inside[:, 4]}
    means["_pale"] = inside[:, 5:]
    return {name: column.copy() for name, column in means.items()} | {"surround": around}


def model_class(tile: Tile) -> dict[str, Array]:
    """The most probable of the nucleus model's classes; 0 where it has none."""
    if "classes" not in tile.maps or not len(tile.cells):
        return {"class_index": np.zeros(len(tile.cells), np.uint8)}
    rows, starts, stops = tile.spans.values.T
    lengths = stops - starts
    pixels = tile.maps["classes"][np.repeat(rows, lengths), ranges(starts, lengths)]
    votes = np.add.reduceat(pixels, (lengths.cumsum() - lengths)[tile.spans.offsets[:-1]])
    return {"class_index": votes.argmax(axis=1).astype(np.uint8)}


MEASURES: list[Measure] = [shape, stain, model_class]


def measure(labels: Array, rgb: RGB, found: NucleusMap, glass: Color, *, mpp: float) -> Tile:
    """Outline every nucleus of a label image with pixels of `mpp` µm, and take `MEASURES`."""
    probability = np.ascontiguousarray(found.probability, np.float32)
    vertices, offsets, *spans = trace(labels, probability, THRESHOLD)
    cells, maps = CellTable({}, Ragged(vertices, offsets)), found.named()
    tile = Tile(rgb, glass, mpp, cells, Ragged(*spans), maps | {"probability": probability})
    return tile.measured(MEASURES)


@kernel
def _stains(
    spans: Array, offsets: Array, rgb: RGB, density: Array, probability: Array, ring: int
) -> tuple[Array, Array]:
    """Mean density, probability, texture and pale density inside, and mean density in the ring."""
    height, width = probability.shape
    inside = np.zeros((len(offsets) - 1, 8), np.float32)
    around = np.zeros((len(offsets) - 1, 3), np.float32)
    reach = np.zeros(2 * ring + 1, np.int64)
    for k in range(2 * ring + 1):
        reach[k] = int(math.sqrt(ring * ring - (k - ring) ** 2))
    # The ring is sampled on every second row. These are its columns, stored `ring` rows lower.
    first, last = np.zeros(height + 2 * ring, np.int64), np.zeros(height + 2 * ring, np.int64)
    for n in range(len(inside)):
        top, bottom = height, 0
        for span in range(offsets[n], offsets[n + 1]):
            top, bottom = min(top, spans[span, 0]), max(bottom, spans[span, 0])
        for y in range(top, bottom + 2 * ring + 1, 2):
            first[y], last[y] = width, 0
        count, red, green, blue, chance, square = 0, _ZERO, _ZERO, _ZERO, _ZERO, 0.0
        for span in range(offsets[n], offsets[n + 1]):
            y, start, stop = spans[span, 0], spans[span, 1], spans[span, 2]
            row, count = np.uint64(y), count + stop - start
            for x in range(np.uint64(start), np.uint64(stop)):
                r, g = density[rgb[row, x, 0], 0], density[rgb[row, x, 1], 1]
                b = density[rgb[row, x, 2], 2]
                red, green, blue, chance = (
                    red + r,
                    green + g,
                    blue + b,
                    chance + probability[row, x],
                )
                square += (r + g + b) * (r + g + b)
            for k in range((y - top) & 1, 2 * ring + 1, 2):
                first[y + k] = min(first[y + k], start - reach[k])
                last[y + k] = max(last[y + k], stop + reach[k])
        inside[n, 0], inside[n, 1], inside[n, 2] = red / count, green / count, blue / count
        inside[n, 3] = chance / count
        inside[n, 4] = math.sqrt(abs(square / count - ((red + green + blue) / count) ** 2)) / 3
        mean = np.float32((red + green + blue) / count)
        share, red, green, blue = _ZERO, _ZERO, _ZERO, _ZERO
        for span in range(offsets[n], offsets[n + 1]):
            row = np.uint64(spans[span, 0])
            for x in range(np.uint64(spans[span, 1]), np.uint64(spans[span, 2])):
                r, g = density[rgb[row, x, 0], 0], density[rgb[row, x, 1], 1]
                b = density[rgb[row, x, 2], 2]
                pale = np.float32(r + g + b <= mean)
                share, red = share + pale, red + pale * r
                green, blue = green + pale * g, blue + pale * b
        for c, total in enumerate((red, green, blue)):
            inside[n, 5 + c] = total / share if share else inside[n, c]
        share, red, green, blue = _ZERO, _ZERO, _ZERO, _ZERO
        for y in range(top - ring, min(bottom + ring + 1, height), 2):
            if y < 0:
                continue
            row, start, stop = np.uint64(y), max(first[y + ring], 0), min(last[y + ring], width)
            for x in range(np.uint64(start), np.uint64(stop)):
                if probability[row, x] < _FRINGE:
                    share, red = share + np.float32(1), red + density[rgb[row, x, 0], 0]
                    green += density[rgb[row, x, 1], 1]
                    blue += density[rgb[row, x, 2], 2]
        if share:
            around[n, 0], around[n, 1], around[n, 2] = red / share, green / share, blue / share
    return inside, around

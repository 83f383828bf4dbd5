"""The stain along rays cast outward from each nucleus, and at the cell's border on each."""

from typing import NamedTuple

import numpy as np

from hemalum.core.arrays import RGB, Array, Mask
from hemalum.core.compiled import kernel
from hemalum.models.membrane import LENGTH, RAYS, START, STEP, Rays

DIRECTIONS = np.exp(2j * np.pi * np.arange(RAYS) / RAYS).view(float).reshape(RAYS, 2)
BLUR = 2  # steps to each side of a membrane, which its stain blurs into
FLANK = 3  # steps to each side of a ridge, within which it has fallen off
RIM = 3  # steps to each side of a nucleus's outline, within which a lymphocyte's stain lies
GROUND = START + RIM + 1  # the first of four samples that lie past it


class Levels(NamedTuple):
    """The chromogen's optical density on each ray: N x `RAYS`.

    Attributes
    ----------
    border
        On the cell's border.
    cytoplasm, cytoplasm_tint
        The means between the nucleus and the border.
    outline, rim, ground
        The mean on the nucleus's outline, the most near it, and the mean just past that.
    """

    border: Array
    cytoplasm: Array
    cytoplasm_tint: Array
    outline: Array
    rim: Array
    ground: Array


class Ridges(NamedTuple):
    """N x `RAYS`: the densest sample, its stain, and how far that rises above both flanks.

    `tint` is the ridge's own, without the blue of what it lies on.
    """

    place: Array
    peak: Array
    rise: Array
    tint: Array


def cast_rays(rgb: RGB, labels: Array, centers: Array, table: Array, mpp: float) -> Rays:
    """The rays from N points (x, y), each in a nucleus of `labels`. Past the image is no stain."""
    return Rays(*_cast(rgb, labels, centers, DIRECTIONS * STEP / mpp, table))


def read_ridges(rays: Rays, place: Array) -> Ridges:
    """The ridge at or beside each ray's sample `place`."""
    return Ridges(*_ridges(rays.amount, rays.tint, place))


def read_levels(rays: Rays, border: Array, stained: Mask) -> Levels:
    """The stain along each ray, whose cell ends at the sample `border`, `stained` or not."""
    return Levels(*_read(rays.amount, rays.tint, border, stained))


@kernel
def _cast(
    rgb: RGB, labels: Array, centers: Array, steps: Array, table: Array
) -> tuple[Array, Array, Array, Array]:
    height, width = labels.shape
    amount = np.zeros((len(centers), RAYS, LENGTH), np.float32)
    tint = np.zeros((len(centers), RAYS, LENGTH // 2), np.float32)
    edges, gaps = np.zeros((2, len(centers), RAYS), np.float32)
    for n in range(len(centers)):
        x, y = centers[n, 0], centers[n, 1]
        own = labels[min(int(y), height - 1), min(int(x), width - 1)]
        for ray in range(RAYS):
            dx, dy, edge, gap = steps[ray, 0], steps[ray, 1], 1, LENGTH - START
            while own and 0 <= x + edge * dx < width and 0 <= y + edge * dy < height:
                if labels[np.uint32(y + edge * dy), np.uint32(x + edge * dx)] != own:
                    break
                edge += 1
            for k in range(LENGTH):
                u, v = x + (edge + k - START) * dx, y + (edge + k - START) * dy
                blocked = True
                if 0 <= u < width and 0 <= v < height:
                    i, j = np.uint32(v), np.uint32(u)
                    red, green, blue = rgb[i, j, 0], rgb[i, j, 1], rgb[i, j, 2]
                    amount[n, ray, k] = table[0, red, 0] + table[1, green, 0] + table[2, blue, 0]
                    hue = table[0, red, 1] + table[1, green, 1] + table[2, blue, 1]
                    tint[n, ray, k >> 1] += hue * np.float32(0.5)
                    blocked = (labels[i, j] != 0) & (labels[i, j] != own)
                gap = min(gap, k - START if blocked & (k >= START) else LENGTH)
            edges[n, ray], gaps[n, ray] = edge - 0.5, gap
    return amount, tint, edges, gaps


@kernel
def _ridges(amounts: Array, tints: Array, places: Array) -> tuple[Array, Array, Array, Array]:
    tops = places.copy()
    peaks, rises, hues = np.zeros((3, len(amounts), RAYS), np.float32)
    for n in range(len(amounts)):
        for ray in range(RAYS):
            at = top = places[n, ray]
            for k in (at - 1, at + 1):
                top = k if amounts[n, ray, k] > amounts[n, ray, top] else top
            peak = before = after = amounts[n, ray, top]
            for away in range(1, FLANK + 1):
                before = min(before, amounts[n, ray, max(top - away, 0)])
                after = min(after, amounts[n, ray, top + away])
            tops[n, ray], peaks[n, ray], rises[n, ray] = top, peak, peak - max(before, after)
            beside = tints[n, ray, max(top - FLANK, 0) >> 1] + tints[n, ray, (top + FLANK) >> 1]
            hues[n, ray] = tints[n, ray, top >> 1] - min(beside / 2, 0)
    return tops, peaks, rises, hues


@kernel
def _read(amounts: Array, tints: Array, borders: Array, stained: Mask) -> Array:
    levels = np.zeros((6, len(amounts), RAYS), np.float32)
    for n in range(len(amounts)):
        for ray in range(RAYS):
            at = borders[n, ray]
            # Over a micron, which makes a sharp scanner's peak more like a soft one's.
            beside = max(amounts[n, ray, at - 1], amounts[n, ray, at + 1])
            levels[0, n, ray] = (amounts[n, ray, at] + beside) / 2
            first = min(START + 1, max(at - BLUR - 1, 1)) if stained[n, ray] else START + 1
            last = max(at - BLUR, first + 1)
            for k in range(first, last):
                levels[1, n, ray] += amounts[n, ray, k] / np.float32(last - first)
                levels[2, n, ray] += tints[n, ray, k >> 1] / np.float32(last - first)
            for k in range(START - 1, START + 2):
                levels[3, n, ray] += amounts[n, ray, k] / np.float32(3)
            levels[4, n, ray] = amounts[n, ray, START]
            for k in range(START - RIM, START + RIM):
                levels[4, n, ray] = max(levels[4, n, ray], amounts[n, ray, k])
            for k in range(GROUND, GROUND + 4):
                levels[5, n, ray] += amounts[n, ray, k] / np.float32(4)
    return levels

"""Joining basins into regions: by the depth of their saddles, by size, and by shape.

Regions are kept as a forest: `parent[i]` leads to the member that names the region of `i`.
"""

import math
from typing import NamedTuple

import numpy as np

from hemalum.core.arrays import Array
from hemalum.core.compiled import kernel
from hemalum.nuclei.flood import Basins

LARGE, SMALL = 2.5, 0.6  # the published limits on area, in standard areas


class MergeTree(NamedTuple):
    """The watershed for every `h`: that for one `h` joins all `pairs` of a smaller `depth`."""

    pairs: Array  # K x 2 basins, shallowest first
    depth: Array


def merge_tree(basins: Basins, *, relative: bool) -> MergeTree:
    """Find how far each peak stands above the pass to a higher one, or that share of its height."""
    order = np.argsort(-basins.saddle, kind="stable")
    pairs, saddle = basins.borders[order, :2], basins.saddle[order]
    lower = _lower_peaks(np.ascontiguousarray(pairs), basins.peak.copy())
    pairs, saddle, lower = pairs[lower > 0], saddle[lower > 0], lower[lower > 0]
    depth = 1 - saddle / lower if relative else lower - saddle
    order = np.argsort(depth, kind="stable")
    return MergeTree(np.ascontiguousarray(pairs[order]), depth[order])


@kernel
def _root(parent: Array, node: int | np.int64) -> int:
    while parent[node] != node:
        parent[node] = parent[parent[node]]
        node = parent[node]
    return parent[node]


@kernel
def _flatten(parent: Array) -> None:
    for node in range(len(parent)):
        parent[node] = _root(parent, node)


@kernel
def _lower_peaks(pairs: Array, peak: Array) -> Array:
    """The peak that each pass drowns as the level falls; 0 if its sides have met before."""
    parent = np.empty(len(peak), np.int64)
    for node in range(len(peak)):
        parent[node] = node
    lower = np.zeros(len(pairs), np.float32)
    for k in range(len(pairs)):
        a, b = _root(parent, np.int64(pairs[k, 0])), _root(parent, np.int64(pairs[k, 1]))
        if a != b:
            lower[k], peak[a], parent[b] = min(peak[a], peak[b]), max(peak[a], peak[b]), a
    return lower


@kernel
def join_narrow(parent: Array, bounds: Array, pairs: Array, widest: int) -> None:
    """Join `pairs` in order, but leave out each that would span more than `widest` pixels.

    A refused join also bars all later ones to either side. The outcome is then the same as cutting
    wide clumps at their deepest saddle again and again, and depends on nothing farther away than
    `widest`. `bounds` follows the regions.
    """
    closed = np.zeros(len(parent), np.bool_)
    for k in range(len(pairs)):
        a, b = _root(parent, np.int64(pairs[k, 0])), _root(parent, np.int64(pairs[k, 1]))
        left, top = min(bounds[a, 0], bounds[b, 0]), min(bounds[a, 1], bounds[b, 1])
        right, bottom = max(bounds[a, 2], bounds[b, 2]), max(bounds[a, 3], bounds[b, 3])
        if closed[a] or closed[b] or max(right - left, bottom - top) >= widest:
            closed[a] = closed[b] = True
        else:
            parent[b] = a
            bounds[a, 0], bounds[a, 1], bounds[a, 2], bounds[a, 3] = left, top, right, bottom
    _flatten(parent)


@kernel
def absorb_small(parent: Array, areas: Array, borders: Array, least: float) -> Array:
    """Merge each region under `least` pixels into the neighbor with the longest shared border.

    Returns the area of each region, at the member that names it.
    """
    _flatten(parent)
    count = len(parent)
    area, shared = np.zeros(count, np.int64), np.zeros(count, np.int64)
    for node in range(count):
        area[parent[node]] += areas[node]
    # Each small region lists the ends of its borders: end `e` is side `e % 2` of row `e // 2`.
    first, after = np.zeros(count, np.int64), np.zeros(2 * len(borders) + 1, np.int64)
    for end in range(2 * len(borders)):
        region = parent[borders[end // 2, end % 2]]
        if area[region] < least:
            after[end + 1], first[region] = first[region], end + 1
    for region in range(count):
        if first[region] == 0 or area[region] >= least:
            continue
        best, link, last = region, first[region], 0
        while link:
            other = _root(parent, np.int64(borders[(link - 1) // 2, link % 2]))
            if other != region:
                shared[other] += borders[(link - 1) // 2, 2]
                best = other if shared[other] > shared[best] else best
            last, link = link, after[link]
        link = first[region]
        while link:
            shared[_root(parent, np.int64(borders[(link - 1) // 2, link % 2]))] = 0
            link = after[link]
        if best != region:
            parent[region], after[last], first[best] = best, first[best], first[region]
            area[best] += area[region]
    _flatten(parent)
    return area


@kernel
def search(
    labels: Array,
    parent: Array,
    bounds: Array,
    pairs: Array,
    depth: Array,
    standard_area: float,
    least: float,
) -> None:
    """Try every `h` for one clump after another, and join the best partition of each in `parent`.

    `pairs` are the joins that are open to choice, clump by clump and shallowest first. Each row
    is two regions of `parent` and then their clump, which is also its row in `bounds`.
    """
    local = np.zeros(len(parent), np.int32)  # a region's number within the clump; 0 is outside
    start = 0
    while start < len(pairs):
        clump, stop = pairs[start, 2], start
        while stop < len(pairs) and pairs[stop, 2] == clump:
            stop += 1
        members = np.zeros(stop - start + 2, np.int64)
        joins = np.zeros((stop - start, 2), np.int64)
        count = 0
        for k in range(start, stop):
            for side in range(2):
                if local[pairs[k, side]] == 0:
                    count += 1
                    local[pairs[k, side]], members[count] = count, pairs[k, side]
                joins[k - start, side] = local[pairs[k, side]]
        left, top = bounds[clump, 0] - 1, bounds[clump, 1] - 1
        crop = np.zeros((bounds[clump, 3] + 2 - top, bounds[clump, 2] + 2 - left), np.int32)
        for y in range(crop.shape[0]):
            for x in range(crop.shape[1]):
                crop[y, x] = local[parent[labels[top + y, left + x]]]
        best = _best_partition(crop, joins, depth[start:stop], standard_area, least)
        for n in range(1, count + 1):
            local[members[n]], parent[members[n]] = 0, members[best[n]]
        start = stop


@kernel
def _best_partition(
    crop: Array, joins: Array, depth: Array, standard_area: float, least: float
) -> Array:
    count = len(joins) + 2
    moments, sides, borders = _describe(crop, count)
    areas, parent = np.zeros(count, np.int32), np.zeros(count, np.int64)
    for n in range(count):
        areas[n], parent[n] = moments[n, 0], n
    best, lowest = parent, np.inf
    for k in range(len(joins) + 1):
        if k > 0:
            parent[_root(parent, joins[k - 1, 1])] = _root(parent, joins[k - 1, 0])
        if 0 < k < len(joins) and depth[k] == depth[k - 1]:
            continue  # no `h` lies between equal depths
        regions = parent.copy()
        absorb_small(regions, areas, borders, least)
        score = _score(regions, moments, sides, standard_area)
        if score < lowest:
            best, lowest = regions, score
    return best


@kernel
def _describe(crop: Array, count: int) -> tuple[Array, Array, Array]:
    """Each part's moments, and the pixel sides between parts, outer ones included.

    A side is its two parts and twice its midpoint. A border is two parts and a length of one.
    """
    moments = np.zeros((count, 6))
    sides = np.empty((2 * crop.size, 4), np.int32)
    borders = np.empty((2 * crop.size, 3), np.int32)
    n = m = 0
    for y in range(crop.shape[0] - 1):
        for x in range(crop.shape[1] - 1):
            a = crop[y, x]
            if a:
                for k, term in enumerate((1, x, y, x * x, x * y, y * y)):
                    moments[a, k] += term
            for dy in range(2):
                b = crop[y + dy, x + 1 - dy]
                if a != b:
                    sides[n, 0], sides[n, 1] = a, b
                    sides[n, 2], sides[n, 3] = 2 * x + 1 - dy, 2 * y + dy
                    n += 1
                    if a and b:
                        borders[m, 0], borders[m, 1], borders[m, 2] = a, b, 1
                        m += 1
    return moments, sides[:n], borders[:m]


@kernel
def _score(regions: Array, moments: Array, sides: Array, standard_area: float) -> float:
    """The mean over regions of the ellipse residual plus the area penalty."""
    count = len(regions)
    fit = np.zeros((count, 6))
    for part in range(1, count):
        for k in range(6):
            fit[regions[part], k] += moments[part, k]
    # Moments become the center, and the quadratic form that is 1 on the ellipse.
    for r in range(1, count):
        if regions[r] == r:
            area = fit[r, 0]
            x, y = fit[r, 1] / area, fit[r, 2] / area
            xx, yy = fit[r, 3] / area - x * x + 1 / 12, fit[r, 5] / area - y * y + 1 / 12
            xy = fit[r, 4] / area - x * y
            scale = 1 / (4 * (xx * yy - xy * xy))
            fit[r, 1], fit[r, 2] = x, y
            fit[r, 3], fit[r, 4], fit[r, 5] = yy * scale, -2 * xy * scale, xx * scale
    residual, length = np.zeros(count), np.zeros(count)
    for n in range(len(sides)):
        for side in range(2):
            r = regions[sides[n, side]]
            if r and r != regions[sides[n, 1 - side]]:
                dx, dy = sides[n, 2] / 2 - fit[r, 1], sides[n, 3] / 2 - fit[r, 2]
                radius = math.sqrt(fit[r, 3] * dx * dx + fit[r, 4] * dx * dy + fit[r, 5] * dy * dy)
                residual[r] += abs(radius - 1)
                length[r] += 1
    total, found = 0.0, 0
    for r in range(1, count):
        if regions[r] == r:
            size = fit[r, 0] / standard_area
            total += residual[r] / length[r] + max(0, size / LARGE - 1) + max(0, 1 - size / SMALL)
            found += 1
    return total / found

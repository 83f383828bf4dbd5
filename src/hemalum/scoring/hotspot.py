"""The Ki-67 hot spot: the neighborhood of 500 nuclei with the most positives."""

from typing import NamedTuple

import cv2
import numpy as np

from hemalum.core.arrays import Array, Mask

NUCLEI = 500
MAX_RADIUS_MICRONS = 500.0
_CELL_MICRONS = 20.0
_CANDIDATES = 40
_TRIALS = 200  # centers tried around each candidate


class HotSpot(NamedTuple):
    """A circle, in the pixels of the nuclei, that holds exactly the nuclei counted."""

    x: float
    y: float
    radius: float
    percent_positive: float

    def circle(self) -> Array:
        """Its outline as 128 points (x, y)."""
        angles = np.linspace(0, 2 * np.pi, 128, endpoint=False)
        # A hair wider, so that the farthest nucleus is inside the polygon and not just the circle.
        radius = self.radius / np.cos(np.pi / 128) + 0.02
        return np.column_stack([self.x + radius * np.cos(angles), self.y + radius * np.sin(angles)])


def find_hotspot(x: Array, y: Array, positive: Mask, *, mpp: float) -> HotSpot | None:
    """Find the point whose 500 nearest nuclei, all within 500 µm, are most often positive.

    Counts on a 20 µm grid rank all places at once. Nuclei around the best places are then tried
    as centers, and each trial is exact. Returns None where no point has 500 nuclei in reach.
    """
    if len(x) < NUCLEI:
        return None
    cell, limit = _CELL_MICRONS / mpp, MAX_RADIUS_MICRONS / mpp
    rows, columns = (y / cell).astype(np.int32), (x / cell).astype(np.int32)
    shape = int(rows.max()) + 1, int(columns.max()) + 1
    cells = rows * shape[1] + columns
    everything, positives = (
        np.bincount(chosen, minlength=shape[0] * shape[1]).reshape(shape).astype(np.float32)
        for chosen in (cells, cells[positive])
    )
    share, reach = _local_shares(everything, positives)
    best: HotSpot | None = None
    for _ in range(_CANDIDATES):
        row, column = divmod(int(share.argmax()), shape[1])
        # The grid's squares and the true circles seldom differ by more than this.
        if share[row, column] < (best.percent_positive / 100 * 0.85 if best else 0):
            break
        half = int(reach[row, column])
        step = half // 2 + 1
        top, left = max(0, row - step), max(0, column - step)
        share[top : row + step + 1, left : column + step + 1] = -1
        center = (column + 0.5) * cell, (row + 0.5) * cell
        found = _best_near(x, y, positive, center, (step + 1) * cell, (half + 0.5) * cell, limit)
        if found and (best is None or found.percent_positive > best.percent_positive):
            best = found
    return best


def _local_shares(everything: Array, positives: Array) -> tuple[Array, Array]:
    """At each cell: the positive share of the smallest square that is full, and its half width."""
    share = np.full(everything.shape, -1, np.float32)
    reach = np.zeros(everything.shape, np.uint8)
    inner = inner_positives = np.zeros_like(everything)
    for half in range(round(MAX_RADIUS_MICRONS / _CELL_MICRONS) + 1):
        outer, outer_positives = (
            cv2.boxFilter(
                counts, -1, (2 * half + 1,) * 2, normalize=False, borderType=cv2.BORDER_CONSTANT
            )
            for counts in (everything, positives)
        )
        new = (outer >= NUCLEI) & (inner < NUCLEI)
        taken = (NUCLEI - inner[new]) / (outer[new] - inner[new])  # of the outermost ring
        ring = outer_positives[new] - inner_positives[new]
        share[new], reach[new] = (inner_positives[new] + taken * ring) / NUCLEI, half
        inner, inner_positives = outer, outer_positives
    share[everything == 0] = -1
    return share, reach


def _best_near(
    x: Array,
    y: Array,
    positive: Mask,
    center: tuple[float, float],
    wander: float,
    half_width: float,
    limit: float,
) -> HotSpot | None:
    # The full square lies within this of any center tried, so their 500 nearest do too.
    window = wander + 1.5 * (wander + half_width)
    near = np.flatnonzero(np.abs(y - center[1]) <= window)
    near = near[np.abs(x[near] - center[0]) <= window]
    x, y, positive = x[near], y[near], positive[near]
    trials = np.flatnonzero(np.maximum(np.abs(x - center[0]), np.abs(y - center[1])) <= wander)
    trials = trials[:: len(trials) // _TRIALS + 1]
    distances = (x - x[trials, None]) ** 2 + (y - y[trials, None]) ** 2
    # A distance's last bit carries the class, since sorting values is far quicker than indices.
    keys = distances.astype(np.float64).view(np.int64) & ~1 | positive
    nearest = np.partition(keys, NUCLEI - 1, axis=1)[:, :NUCLEI]
    radii = np.sqrt(nearest[:, -1].view(np.float64))
    counts = np.where(radii <= limit, (nearest & 1).sum(axis=1), -1)
    at = np.lexsort((radii, -counts))[0]
    if counts[at] < 0:
        return None
    percent = 100 * int(counts[at]) / NUCLEI
    return HotSpot(float(x[trials[at]]), float(y[trials[at]]), float(radii[at]), percent)

"""Rows and columns through the centers of a tissue array's cores."""

from collections.abc import Callable
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from hemalum.core.arrays import Array
from hemalum.core.errors import HemalumError

MAX_TILT = 25  # degrees
MAX_CORES = 3000
_MAX_MARKERS = 3
_STIFFNESS = 0.3  # keeps the lines of a small array straight

# Shares of the spacing between cores.
_ON_LINE = 0.33
_MAX_SCATTER = 0.15


class Lattice(NamedTuple):
    places: Array  # rows x columns x (x, y): each core's center, or where it would be
    spacing: float  # between neighbors
    checks: tuple[str, ...]


def fit_lattice(centers: Array, shape: tuple[int, int] | None = None) -> Lattice:
    """The grid that the centers (x, y) lie on. See `grid.find_grid` for `shape`."""
    if not 2 <= len(centers) <= MAX_CORES:
        raise _no_grid(centers)
    spacing = float(np.median(KDTree(centers).query(centers, 2)[0][:, 1]))
    tilt = _tilt(centers, spacing)
    coordinates = centers @ _axes(tilt).T  # across the rows, and across the columns
    bend = _bend(coordinates, spacing)
    coordinates = coordinates - bend(coordinates)
    on_grid = np.ones(len(centers), bool)
    for _ in range(2):  # the second time without markers, which could prop up a line of their own
        lines = [_lines(coordinates[on_grid, axis], spacing) for axis in (0, 1)]
        gaps = [coordinates[:, [axis]] - lines[axis] for axis in (0, 1)]
        index = np.column_stack([np.abs(gap).argmin(axis=1) for gap in gaps])
        errors = np.column_stack([np.abs(gap).min(axis=1) for gap in gaps]) / spacing
        on_grid = (errors < _ON_LINE).all(axis=1)
        if on_grid.sum() < max(2, 0.75 * len(centers)):
            raise _no_grid(centers)

    crossings = np.array(list(product(*lines)))
    places = ((crossings + bend(crossings)) @ _axes(tilt)).reshape(len(lines[0]), len(lines[1]), 2)
    filled = np.zeros(places.shape[:2], bool)
    places[tuple(index[on_grid].T)] = centers[on_grid]
    filled[tuple(index[on_grid].T)] = True
    if filled.mean() < 0.3 or np.sqrt(np.mean(errors[on_grid] ** 2)) > _MAX_SCATTER:
        raise _no_grid(centers)
    if shape is None:
        return Lattice(places, spacing, _doubts(filled))
    return Lattice(places[np.ix_(*_match_map(filled, shape))], spacing, ())


def _no_grid(centers: Array) -> HemalumError:
    return HemalumError(
        f"no grid of cores was found: the core-sized pieces of tissue ({len(centers)}) "
        "do not lie in rows and columns"
    )


def _axes(degrees: float) -> Array:
    """The unit vectors (x, y) across the rows and across the columns of a tilted grid."""
    sine, cosine = np.sin(np.radians(degrees)), np.cos(np.radians(degrees))
    return np.array([(-sine, cosine), (cosine, sine)])


def _tilt(centers: Array, spacing: float) -> float:
    def alignment(degrees: float) -> float:
        return sum(_crowding(centers @ axis, 0.12 * spacing).sum() for axis in _axes(degrees))

    return float(max(np.arange(-MAX_TILT, MAX_TILT + 0.1, 0.5), key=alignment))


def _bend(coordinates: Array, spacing: float) -> Callable[[Array], Array]:
    """How far the grid's lines stray from straight at any place, since sections shear and stretch.

    A cubic for each axis is fitted so that neighbors in a line get one coordinate across it.
    """
    middle, extent = coordinates.mean(axis=0), np.ptp(coordinates, axis=0).max() / 2

    def terms(points: Array, axis: int) -> Array:
        across, along = ((points - middle) / extent).T[[axis, 1 - axis]]
        return np.column_stack([along, along**2, along**3, across * along, across * along**2])

    first, second = KDTree(coordinates).query_pairs(2.3 * spacing, output_type="ndarray").T
    fits = []
    for axis in (0, 1):
        steps = (coordinates[first] - coordinates[second])[:, axis]
        in_line = np.abs(steps) < 0.4 * spacing
        changes = (terms(coordinates[first], axis) - terms(coordinates[second], axis))[in_line]
        normal = changes.T @ changes + _STIFFNESS * np.eye(changes.shape[1])
        fits.append(np.linalg.solve(normal, changes.T @ steps[in_line]))
    return lambda points: np.column_stack([terms(points, axis) @ fits[axis] for axis in (0, 1)])


def _crowding(positions: Array, width: float) -> Array:
    """For each position, a soft count of those within about `width` of it."""
    pairs = KDTree(positions[:, None]).query_pairs(3 * width, output_type="ndarray")
    nearness = np.exp(-((np.diff(positions[pairs]) / width) ** 2) / 2).repeat(2)
    return 1 + np.bincount(pairs.ravel(), nearness, len(positions))


def _lines(positions: Array, spacing: float) -> Array:
    """Where the grid's lines cross one axis, with the empty ones inside it."""
    support: dict[float, int] = {}
    for position in positions[np.argsort(-_crowding(positions, 0.15 * spacing))]:
        if all(abs(position - line) > 0.6 * spacing for line in support):
            members = positions[np.abs(positions - position) < _ON_LINE * spacing]
            support[float(members.mean())] = len(members)
    most = max(support.values())
    enough = min(3, max(0.4 * most, min(2, most)))
    firm = sorted(line for line, count in support.items() if count >= enough)
    pitch = _pitch(np.diff(firm), np.diff(sorted(support)), spacing)

    lines = firm[:1]
    for before, after in pairwise(firm):
        # A gap between sectors, of up to 1.7 pitches, is not a missing line.
        steps = max(1, int((after - before) / pitch + 0.3))
        for expected in np.linspace(before, after, steps + 1)[1:]:
            lines.append(_line_near(expected, support, _ON_LINE * pitch) or float(expected))
    # A sparse line at the edge counts only where the grid would go on. Anything else is a marker.
    while line := _line_near(lines[0] - pitch, support, 0.25 * pitch):
        lines.insert(0, line)
    while line := _line_near(lines[-1] + pitch, support, 0.25 * pitch):
        lines.append(line)
    return np.array(lines)


def _pitch(firm_gaps: Array, all_gaps: Array, spacing: float) -> float:
    """The distance between lines, which may differ between the axes."""
    if len(firm_gaps) == 0:
        return spacing
    pitch = float(np.median(firm_gaps[firm_gaps < 1.4 * max(firm_gaps.min(), spacing)]))
    # Firm lines a whole number of spacings apart have sparse or lost lines between them, unless
    # the array repeats that distance with nothing between.
    steps = max(1, round(pitch / spacing))
    between = len(firm_gaps) == 1 or (np.abs(all_gaps / spacing - 1) < 0.25).any()
    return pitch / steps if between and abs(pitch / spacing / steps - 1) < 0.15 else pitch


def _line_near(expected: float, lines: dict[float, int], reach: float) -> float | None:
    return next((line for line in lines if abs(line - expected) < reach), None)


def _may_be_markers(counts: Array) -> Array:
    """Which lines have so few cores that, at the edge, they may be there only for orientation."""
    return (counts > 0) & (counts <= min(_MAX_MARKERS, counts.max() // 3))


def _doubts(filled: Array) -> tuple[str, ...]:
    checks = []
    if filled.mean() < 0.6 and filled.any(axis=0).all() and filled.any(axis=1).all():
        checks.append("Many places of the grid are empty, so check the names against the picture.")
    for word, counts in (("row", filled.sum(axis=1)), ("column", filled.sum(axis=0))):
        if _may_be_markers(counts)[0] and counts.max() > 3:
            checks.append(
                f"The first {word} of the grid is nearly empty. If it holds orientation markers, "
                f"every name is off by one {word}: check against the array's map."
            )
        if not counts.all():
            checks.append(f"A {word} inside the grid is empty, and was counted in the names.")
    return tuple(checks)


def _match_map(filled: Array, shape: tuple[int, int]) -> list[Array]:
    """The rows and the columns to keep, if there is just one way to reach the map's shape."""
    kept = []
    for counts, wanted in zip((filled.sum(axis=1), filled.sum(axis=0)), shape, strict=True):
        ways = set()
        for no_first, no_last, no_empty in product((False, True), repeat=3):
            keep = counts > 0 if no_empty else np.ones(len(counts), bool)
            for end, drop in ((0, no_first), (-1, no_last)):
                keep[end] &= not (drop and _may_be_markers(counts)[end])
            if keep.sum() == wanted:
                ways.add(tuple(np.flatnonzero(keep)))
        if len(ways) != 1:
            raise HemalumError(
                f"the slide's grid has {filled.shape[0]} rows and {filled.shape[1]} columns but "
                f"the map has {shape[0]} and {shape[1]}, so the cores cannot be named safely; "
                "remove from the map any outer row or column that the section has lost"
            )
        kept.append(np.array(ways.pop()))
    return kept

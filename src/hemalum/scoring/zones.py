"""Each cell's distance to the tumor's edge, and the zones along it. All lengths are in µm."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import shapely

from hemalum.core.arrays import Array, Box, Mask
from hemalum.core.errors import UsageError
from hemalum.core.geometry import rasterize
from hemalum.scoring.tumor_edge import (
    STEP_MICRONS,
    find_nests,
    find_seeds,
    interpolate,
    signed_distance,
    tumor_bed,
)

ZONE_NAMES = ("", "core", "inner margin", "outer margin")
BEYOND, CORE, INNER, OUTER = range(4)
# The rows of `zones.csv`, and the zones in each.
REPORTED = {
    "core": [CORE],
    "margin": [INNER, OUTER],
    "inner margin": [INNER],
    "outer margin": [OUTER],
}
MARGIN_MICRONS = (10, 5000)  # the grid cannot show less; more is no margin, and may be a typo
GRID_ERROR = 1.5 * STEP_MICRONS  # a distance that is read off the grid is right to within this


@dataclass(frozen=True)
class Places:
    """Where cells lie. Areas are counts of grid squares, by the number of each piece."""

    distance: Array  # negative inside the tumor; infinite in a piece with no edge
    zone: Array  # places in `ZONE_NAMES`; all 0 without a margin
    in_stroma: Mask  # inside the tumor, but in none of its nests
    tumor_area: Array
    stroma_area: Array
    zone_areas: Array
    zone_map: Array  # on the grid; without a margin, the whole tumor is `CORE`


@dataclass(frozen=True)
class TumorGrid:
    """Where a slide's tumor is sought: all that it takes, apart from the cells."""

    pieces: Array  # the number of the tissue on each square of `STEP_MICRONS`
    window: Box  # where those lie, on the slide shrunk by `step`
    drawn: shapely.Geometry | None  # the tumor, in pixels, if it is not to be found from the cells
    margin: float | None
    mpp: float

    @property
    def step(self) -> float:
        return STEP_MICRONS / self.mpp

    def without(self, area: shapely.Geometry) -> "TumorGrid":
        """The same with an area of the slide's pixels left out, as if it were glass."""
        if area.is_empty:
            return self
        pieces = self.pieces * ~rasterize(area, self.window, self.step)
        return replace(self, pieces=pieces, drawn=None if self.drawn is None else self.drawn - area)


def require_margin(margin: float | None, *, sampled: bool = False) -> None:
    least, most = MARGIN_MICRONS
    if margin is not None and not least <= margin <= most:
        raise UsageError(f"the margin is {margin:g}, but must be {least} to {most} µm, such as 500")
    if margin and sampled:
        raise UsageError("a margin needs every cell, so it cannot be measured on a sample")


def locate_cells(
    pieces: Array,
    x: Array,
    y: Array,
    piece: Array,
    is_tumor: Mask,
    drawn: shapely.Geometry | None = None,
    margin: float | None = None,
) -> Places:
    """Measure from the edge of the tumor that was `drawn`, or else that the tumor cells make.

    `pieces` numbers the tissue on a grid of `STEP_MICRONS`, and `piece` each cell's. A piece is
    measured alone, since the one beside it may be another patient's.
    """
    count = max(int(pieces.max(initial=0)), int(piece.max(initial=0))) + 1
    places = Places(
        np.full(len(x), np.inf, np.float32),
        np.zeros(len(x), np.uint8),
        np.zeros(len(x), bool),
        np.zeros(count, np.int64),
        np.zeros(count, np.int64),
        np.zeros((count, len(ZONE_NAMES)), np.int64),
        np.zeros(pieces.shape, np.uint8),
    )
    order = np.argsort(piece, kind="stable")
    starts = np.append(0, np.bincount(piece, minlength=count).cumsum())
    outline = None if drawn is None else _Outline(drawn, pieces.shape)
    for number, box in _boxes(pieces, count):
        rows = order[starts[number] : starts[number + 1]]
        if not (outline.inside[box.slices] if outline else is_tumor[rows]).any():
            continue
        tissue = pieces[box.slices] == number
        u, v = x[rows] / STEP_MICRONS - box.x, y[rows] / STEP_MICRONS - box.y
        column = u.astype(np.int64).clip(0, box.width - 1)
        row = v.astype(np.int64).clip(0, box.height - 1)
        if outline:
            tissue &= ~outline.holes[box.slices]
            bed = tissue & outline.inside[box.slices]
        else:
            seeds = find_seeds(column, row, is_tumor[rows], tissue.shape)
            bed = tumor_bed(seeds, tissue)
        plane = signed_distance(bed, tissue)
        distance = interpolate(plane, u, v)
        if outline:
            outline.refine(plane, box, distance, x[rows], y[rows], margin)
            own = distance <= 0  # so that the cells of a margin change nothing inside
            seeds = find_seeds(column[own], row[own], is_tumor[rows[own]], tissue.shape)
        nests = find_nests(seeds, bed)
        places.distance[rows] = distance
        places.in_stroma[rows] = (distance <= 0) & ~nests[row, column]
        places.tumor_area[number] = np.count_nonzero(bed)
        places.stroma_area[number] = np.count_nonzero(bed & ~nests)
        places.zone_map[box.slices][tissue] = zones = zone_of(plane[tissue], margin or 0)
        if margin:
            places.zone[rows] = zone_of(distance, margin)
            places.zone_areas[number] = [np.count_nonzero(zones == n) for n in range(4)]
    return places


def stroma_figures(tumor: float | None, stroma: float | None, immune: float | None) -> dict:
    """The tumor's area in mm², that of the stroma inside it, and the immune cells there."""
    return {
        "tumor_area_mm2": tumor,
        "stroma_area_mm2": stroma,
        "stroma_immune_cells": immune,
        "stroma_immune_per_mm2": round(immune / stroma, 6)
        if stroma and immune is not None
        else None,
    }


def zone_of(distance: Array, margin: float) -> Array:
    """The zone of each signed distance, as a place in `ZONE_NAMES`."""
    passed = (distance <= margin).view(np.uint8) + (distance <= 0) + (distance < -margin)
    return np.array([BEYOND, OUTER, INNER, CORE], np.uint8)[passed]


def holes(area: shapely.Geometry) -> shapely.Geometry:
    """What an area encloses."""
    rings = [ring for part in shapely.get_parts(area) for ring in shapely.get_rings(part)[1:]]
    return shapely.union_all([shapely.Polygon(ring) for ring in rings]).difference(area)


class _Outline:
    """A drawn tumor. A hole in it was left out, as necrosis is, so it is no margin."""

    def __init__(self, area: shapely.Geometry, shape: tuple[int, ...]) -> None:
        self._left_out = holes(area)
        outer = shapely.polygons(shapely.get_exterior_ring(shapely.get_parts(area)))
        self._filled = shapely.union_all(outer)
        shapely.prepare([self._filled, self._left_out])
        whole = Box(0, 0, shape[1], shape[0])
        self.inside = rasterize(area, whole, STEP_MICRONS)
        self.holes = rasterize(self._filled, whole, STEP_MICRONS) & ~self.inside
        rings = shapely.segmentize(
            shapely.get_rings(shapely.get_parts(self._filled)), 2 * STEP_MICRONS
        )
        points, ring = shapely.get_coordinates(rings, return_index=True)
        self._segments = np.stack([points[:-1], points[1:]], axis=1)[ring[1:] == ring[:-1]]

    def refine(
        self, plane: Array, box: Box, distance: Array, x: Array, y: Array, margin: float | None
    ) -> None:
        """Make `distance` and `plane` exact wherever the grid's error could change a zone."""
        u, v = (self._segments.mean(axis=1) / STEP_MICRONS - (box.x, box.y)).T
        here = (u >= 0) & (u <= box.width) & (v >= 0) & (v <= box.height)
        on_edge = np.abs(interpolate(plane, u[here], v[here])) < GRID_ERROR
        if on_edge.any():
            edge = shapely.STRtree(shapely.linestrings(self._segments[here][on_edge]))
            near = _near_a_border(distance, margin)
            distance[near] = self._exact(edge, x[near], y[near])
            if margin:
                rows, columns = np.nonzero(_near_a_border(plane, margin))
                centers = (columns + box.x + 0.5, rows + box.y + 0.5)
                plane[rows, columns] = self._exact(edge, *(STEP_MICRONS * c for c in centers))
        distance[shapely.contains_xy(self._left_out, x, y)] = np.inf

    def _exact(self, edge: shapely.STRtree, x: Array, y: Array) -> Array:
        points = shapely.points(x, y)
        length = edge.query_nearest(points, return_distance=True, all_matches=False)[1]
        return np.where(shapely.intersects_xy(self._filled, x, y), -length, length)


def _near_a_border(distance: Array, margin: float | None) -> Mask:
    length = np.abs(distance)
    return (length < GRID_ERROR) | (np.abs(length - (margin or 0)) < GRID_ERROR)


def _boxes(pieces: Array, count: int) -> Iterator[tuple[int, Box]]:
    """Each piece's number and bounding box, from the ends of its runs along the rows."""
    ends = np.ones(pieces.shape, bool)
    ends[:, 1:-1] = (pieces[:, 1:-1] != pieces[:, 2:]) | (pieces[:, 1:-1] != pieces[:, :-2])
    rows, columns = np.nonzero(ends)
    corners = np.column_stack([columns, rows])
    first, last = np.full((count, 2), max(pieces.shape)), np.full((count, 2), -1)
    np.minimum.at(first, pieces[rows, columns], corners)
    np.maximum.at(last, pieces[rows, columns], corners)
    for number in np.flatnonzero(last[1:, 0] >= 0) + 1:
        yield (
            int(number),
            Box(*first[number].tolist(), *(last[number] - first[number] + 1).tolist()),
        )

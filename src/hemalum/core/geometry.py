"""From outlines to pixels and back. A pixel belongs to the outline that holds its center."""

import math
from collections.abc import Iterator, Sequence

import cv2
import numpy as np
import shapely
from shapely import Geometry

from hemalum.core.arrays import Array, Box, Mask
from hemalum.core.ragged import Ragged
from hemalum.core.raster import fill, spans_inside

# Checking and drawing an area takes time that grows with its holes times its vertices.
MAX_OUTLINE = 20_000


def footprint(box: Box, downsample: float = 1.0) -> Geometry:
    """What a box of the image shrunk by `downsample` covers, in full-resolution pixels."""
    return shapely.box(*(edge * downsample for edge in (box.x, box.y, box.right, box.bottom)))


def boxes_meeting(
    boxes: Sequence[Box], shapes: Sequence[Geometry], downsample: float = 1.0
) -> list[Box]:
    """Those boxes of the image shrunk by `downsample` that meet any of the shapes, in order."""
    squares = shapely.STRtree([footprint(box, downsample) for box in boxes])
    hits = squares.query(np.array(shapes, object), "intersects")[1]
    return [boxes[index] for index in np.unique(hits)]


def bounding_box(geometry: Geometry, downsample: float = 1.0) -> Box:
    """The pixels of the image shrunk by `downsample` that a geometry can touch."""
    left, top, right, bottom = (math.floor(edge / downsample) for edge in geometry.bounds)
    return Box(left, top, right - left + 1, bottom - top + 1)


def rasterize(area: Geometry, box: Box, downsample: float = 1.0) -> Mask:
    """The pixels of `box` whose centers lie in a valid area."""
    spans = area_spans(area, box, downsample)
    return fill(spans, (box.height, box.width), np.ones(len(spans.lengths), bool))


def area_spans(area: Geometry, box: Box, downsample: float = 1.0) -> Ragged:
    """The same pixels as runs, in raster order."""
    rings = shapely.get_rings(shapely.get_parts(area))
    rings = rings[~shapely.is_empty(rings)]
    points = Ragged.of(shapely.get_coordinates(rings) / downsample, shapely.get_num_points(rings))
    return spans_inside(points, box, np.zeros(len(rings), np.int64))


def paint(
    shapes: Sequence[Geometry],
    labels: Sequence[int],
    image: Array,
    box: Box,
    downsample: float = 1.0,
) -> None:
    """Draw shapes in order into the `image` of `box`. Lines and points are two pixels wide."""
    for shape, label in zip(shapes, labels, strict=True):
        if shapely.get_dimensions(shape) < 2:
            shape = shape.buffer(downsample, quad_segs=2)
        window = bounding_box(shape, downsample).clipped(box)
        if window.width and window.height:
            image[window.relative_to(box).slices][rasterize(shape, window, downsample)] = label


def trace(mask: Mask, downsample: float = 1.0) -> list[Geometry]:
    """A mask's connected regions as valid areas with holes, in full-resolution pixels.

    Outlines follow the pixels' edges to within three quarters of a pixel. A gap one pixel wide
    closes. A region whose outline is longer than `MAX_OUTLINE` pixels is cut into several.
    """
    areas = []
    for outer, *holes in _outlines(mask, 0, 0):
        area = shapely.Polygon(outer * downsample, [hole * downsample for hole in holes])
        if not area.is_valid:
            area = shapely.make_valid(area, method="structure", keep_collapsed=False)
        areas.append(area.simplify(0.75 * downsample))
    return areas


def _outlines(mask: Mask, left: int, top: int) -> Iterator[list[Array]]:
    """Each region's outer ring and then its holes, for a mask whose corner is at `left`, `top`."""
    # The corners of the mask's pixels form an image whose contours run along the pixels' edges.
    corners = cv2.copyMakeBorder(mask.view(np.uint8), 0, 1, 0, 1, cv2.BORDER_CONSTANT)
    corners = cv2.dilate(corners, np.ones((2, 2), np.uint8), dst=corners, anchor=(1, 1))
    contours, hierarchy = cv2.findContours(corners, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_NONE)
    del corners
    regions: dict[int, list[Array]] = {}
    for index, contour in enumerate(contours):
        parent = hierarchy[0, index, 3]
        rings = regions.setdefault(index if parent < 0 else parent, [])
        rings.insert(0 if parent < 0 else len(rings), contour[:, 0])
    for rings in regions.values():
        if sum(map(len, rings)) <= MAX_OUTLINE:
            yield [_squared(ring) + np.array([left, top]) for ring in rings]
            continue
        x, y, width, height = cv2.boundingRect(rings[0])
        own = cv2.fillPoly(np.zeros((height, width), np.uint8), rings, 1, offset=(-x, -y))
        region = own.view(bool)[:-1, :-1]
        region &= mask[y : y + height - 1, x : x + width - 1]
        dx, dy = (width // 2, 0) if width > height else (0, height // 2)
        yield from _outlines(region[: dy or None, : dx or None], left + x, top + y)
        yield from _outlines(region[dy:, dx:], left + x + dx, top + y + dy)


def _squared(contour: Array) -> Array:
    """A contour's corners, with the concave ones that its diagonal steps cut off."""
    dx, dy = np.diff(contour, axis=0, append=contour[:1]).T
    diagonal = np.flatnonzero(dx * dy)
    across = (dx * dy)[diagonal] > 0
    detour = np.column_stack([dx[diagonal] * across, dy[diagonal] * ~across])
    ring = np.insert(contour, diagonal + 1, contour[diagonal] + detour, axis=0)
    return ring[np.diff(ring, 2, axis=0, prepend=ring[-1:], append=ring[:1]).any(axis=1)]

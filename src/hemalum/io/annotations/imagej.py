"""ImageJ's `.roi` files."""

from functools import reduce

import numpy as np
import shapely
from roifile import ROI_OPTIONS, ROI_SUBTYPE, ROI_TYPE, ImagejRoi

from hemalum.core.arrays import Array
from hemalum.io.annotations import shapes
from hemalum.io.annotations.shapes import Annotation


def read_roi(data: bytes, name: str) -> list[Annotation]:
    """One selection, whose class is its group. A multi-point selection has one for each counter."""
    roi = ImagejRoi.frombytes(data)
    name, group = roi.name or name, f"Group {roi.group}" if roi.group else ""
    if roi.subtype in (ROI_SUBTYPE.TEXT, ROI_SUBTYPE.ARROW, ROI_SUBTYPE.IMAGE):
        return []
    if roi.roitype == ROI_TYPE.POINT and roi.counters is not None and roi.counters.any():
        xy = np.asarray(roi.coordinates())
        return [
            Annotation(shapes.points(xy[roi.counters == counter]), f"Counter {counter}", name)
            for counter in np.unique(roi.counters)
        ]
    plane = max(roi.z_position - 1, 0), max(roi.t_position - 1, 0)
    return [Annotation(_shape(roi), group, name, plane=plane)]


def _shape(roi: ImagejRoi) -> shapely.Geometry:
    if roi.multi_coordinates is not None:
        # A composite lists outlines and holes alike, and fills them by the even-odd rule.
        rings = map(shapes.area, roi.coordinates(multi=True))
        return reduce(shapely.symmetric_difference, rings, shapely.Polygon())
    corners = np.array([[roi.left, roi.top], [roi.right, roi.bottom]], float)
    if roi.subpixelrect:
        corners = np.array([[roi.xd, roi.yd], [roi.xd + roi.widthd, roi.yd + roi.heightd]])
    match roi.roitype:
        case ROI_TYPE.OVAL:
            return shapes.oval(corners)
        case ROI_TYPE.RECT:
            box = shapes.rectangle(corners)
            radius = min(roi.rounded_rect_arc_size, 0.99 * np.ptp(corners, axis=0).min()) / 2
            return box.buffer(-radius).buffer(radius) if radius > 0 else box
        case ROI_TYPE.POINT:
            return shapes.points(roi.coordinates())
        case ROI_TYPE.LINE | ROI_TYPE.FREELINE | ROI_TYPE.POLYLINE | ROI_TYPE.ANGLE:
            return shapes.line(roi.coordinates())
    outline = shapes.coordinates(roi.coordinates())
    return shapes.area(_spline(outline) if roi.options & ROI_OPTIONS.SPLINE_FIT else outline)


def _spline(nodes: Array) -> Array:
    """The closed cubic through the nodes, which ImageJ spaces by the root of their distances."""
    from scipy.interpolate import CubicSpline

    if len(nodes) < 3:
        return nodes
    ring = np.vstack([nodes, nodes[:1]])
    steps = np.sqrt(np.linalg.norm(np.diff(ring, axis=0), axis=1)).clip(0.001)
    knots = np.concatenate([[0], steps.cumsum()])
    places = np.linspace(0, knots[-1], 32 * len(nodes), endpoint=False)
    return CubicSpline(knots, ring, bc_type="periodic")(places)

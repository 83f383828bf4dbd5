"""ImageJ's `.roi` files and the `RoiSet.zip` of its ROI Manager."""

import io
import zipfile
from functools import reduce
from pathlib import PurePosixPath

import numpy as np
import shapely
from roifile import ROI_SUBTYPE, ROI_TYPE, ImagejRoi

from hemalum.io.annotations import shapes
from hemalum.io.annotations.shapes import Annotation


def read_roi_set(data: bytes, max_bytes: int) -> list[Annotation]:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        names = [(entry, PurePosixPath(entry.filename)) for entry in archive.infolist()]
        # Hidden names are the twins that macOS adds to an archive.
        entries = [(e, n) for e, n in names if n.suffix.lower() == ".roi" and n.name[0] != "."]
        if not entries:
            raise ValueError("the archive holds no .roi file; unpack any other annotations first")
        if sum(entry.file_size for entry, _ in entries) > max_bytes:
            raise ValueError(f"it unpacks past the limit of {max_bytes >> 20} MB")
        if any(
            e.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for e, _ in entries
        ):
            raise ValueError("unknown compression")
        return [
            annotation
            for entry, name in entries
            for annotation in read_roi(archive.open(entry).read(entry.file_size), name.stem)
        ]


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
    return [Annotation(_shape(roi), group, name)]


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
    return shapes.area(roi.coordinates())

"""Where the cells are, to look at: maps of types and zones, and the zones for QuPath."""

from pathlib import Path

import cv2
import numpy as np
import shapely

from hemalum.core.arrays import RGB, Array
from hemalum.core.geometry import trace
from hemalum.core.palette import Ink
from hemalum.io.nucleus_files import plain_classes
from hemalum.io.qupath import PathClass, annotation_features, geojson_writer
from hemalum.pipeline.job import Picture
from hemalum.pipeline.zones import Zones
from hemalum.scoring.zones import CORE, INNER, OUTER, ZONE_NAMES

ZONE_COLORS: dict[int, Ink] = {CORE: (230, 159, 0), INNER: (204, 70, 120), OUTER: (86, 180, 233)}
EDGE: Ink = (0, 0, 0)
DOT_MICRONS = 3.0


def place_pictures(zones: Zones, rgb: RGB, downsample: int) -> list[Picture]:
    """On an overview: each cell as a dot of its type, and with a margin the zones."""
    cells = zones.cells
    if not len(cells.points):
        return []
    types, points = plain_classes(cells.counting.types), cells.points
    dots, legend = rgb // 4 + 191, dict(types)
    # Where many cells share a pixel, the one that shows is as likely to be any of them.
    shown = np.zeros(rgb.shape[:2], np.uint8)
    row, column = (points[axis].astype(np.intp) // downsample for axis in "yx")
    shown[row.clip(0, len(rgb) - 1), column.clip(0, rgb.shape[1] - 1)] = points.type_index + 1
    side = 2 * int(DOT_MICRONS / cells.detector.mpp / downsample) + 1
    dot = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side))
    shown, colors = (
        np.asarray(cv2.dilate(shown, dot), np.uint8),
        np.array([EDGE, *legend.values()], np.uint8),
    )
    cv2.copyTo(colors.take(shown, axis=0), shown, dots)
    pictures = [Picture(dots, "Cell types", legend, downsample)]
    if zones.places is None or not zones.places.zone_map.any():
        return pictures
    zone = _on_overview(zones, zones.places.zone_map, rgb.shape[:2], downsample)
    tumor = ((zone == CORE) | (zone == INNER)).view(np.uint8)
    cv2.drawContours(dots, cv2.findContours(tumor, cv2.RETR_LIST, 1)[0], -1, EDGE, 1, cv2.LINE_AA)
    legend["tumor area"] = EDGE
    if cells.detector.margin:
        tinted = rgb.copy()
        for number, color in ZONE_COLORS.items():
            tinted[zone == number] = rgb[zone == number] // 2 + np.array(color) // 2
        legend = {ZONE_NAMES[number]: color for number, color in ZONE_COLORS.items()}
        caption = f"Zones, {cells.detector.margin:g} µm to each side of the tumor's edge"
        pictures.append(Picture(tinted, caption, legend, downsample))
    return pictures


def write_zones(zones: Zones, folder: Path) -> None:
    """Write `zones.geojson`, if a margin was asked for."""
    if zones.places is None or not zones.cells.detector.margin:
        return
    corner = np.array([zones.window.x, zones.window.y]) * zones.step
    with geojson_writer(folder / "zones.geojson") as write:
        for number, color in ZONE_COLORS.items():
            areas = trace(zones.places.zone_map == number, zones.step)
            name = PathClass(ZONE_NAMES[number].capitalize(), color)
            moved = shapely.transform(areas, lambda xy: xy + corner)
            write(annotation_features((area, name, "", {}) for area in moved))


def _on_overview(zones: Zones, plane: Array, shape: tuple[int, ...], downsample: int) -> Array:
    """The grid's values at the middle of each pixel, and 0 outside its window."""
    rows, columns = (
        (((np.arange(size) + 0.5) * downsample / zones.step).astype(int) - start + 1).clip(
            0, end + 1
        )
        for size, start, end in zip(
            shape, (zones.window.y, zones.window.x), plane.shape, strict=True
        )
    )
    return np.pad(plane, 1).take(rows, axis=0).take(columns, axis=1)

"""Pictures of nuclei: outlines on crops, and the heat map of percent positive."""

import cv2
import numpy as np

from hemalum.core.arrays import RGB, Array, Box
from hemalum.core.cells import CellTable
from hemalum.core.palette import GRADE_COLORS, NAMED, Ink
from hemalum.io.nucleus_files import plain_classes
from hemalum.io.qupath import PathClass
from hemalum.pipeline import pictures
from hemalum.pipeline.cells import SlideCells
from hemalum.pipeline.job import Picture
from hemalum.pipeline.zone_outputs import place_pictures
from hemalum.pipeline.zones import Zones
from hemalum.scoring.heatmap import percent_map
from hemalum.scoring.her2 import PATTERNS
from hemalum.scoring.hotspot import HotSpot

HOT_SPOT: Ink = (230, 0, 160)
SMALLEST_MAP = 256  # pixels a side
_VIRIDIS = cv2.applyColorMap(np.arange(256, dtype=np.uint8)[None], cv2.COLORMAP_VIRIDIS)[0, :, ::-1]


def nucleus_pictures(zones: Zones, hotspot: HotSpot | None = None) -> list[Picture]:
    cells, context = zones.cells, zones.cells.context
    rgb, downsample = pictures.overview(context)
    whole = downsample == 1
    if whole and max(rgb.shape) >= 2 * SMALLEST_MAP:  # the last picture has the full resolution
        rgb, downsample = context.slide.read(context.slide.bounds(2), 2), 2
    heat = _heat_map(cells, rgb, downsample) if cells.points.grade.any() else None
    places = place_pictures(zones, rgb, downsample)
    shown = [Picture(rgb, "Overview", pictures.draw_extent(rgb, context, downsample), downsample)]
    shown += [heat] if heat else []
    if whole:
        crops = [(context.slide.bounds(), "The nuclei, at full resolution")]
    else:
        crops = [
            (box, pictures.crop_caption(box))
            for box in pictures.crop_boxes(context, cells.analyzed)
        ]
    if hotspot:
        circle = hotspot.circle() / downsample
        for picture in shown:
            pictures.draw_outlines(picture.rgb, [circle], HOT_SPOT, width=2)
            picture.legend["hot spot"] = HOT_SPOT
        if not whole:
            middle = Box(round(hotspot.x), round(hotspot.y), 0, 0).grown(pictures.CROP_SIDE // 2)
            crops.insert(0, (middle.clipped(context.slide.bounds()), "The middle of the hot spot"))
    return shown + places + [_outlined(cells, box, caption) for box, caption in crops]


def _outlined(cells: SlideCells, box: Box, caption: str) -> Picture:
    context = cells.context
    rgb = context.slide.read(box)
    # Otherwise the nuclei outside the selection would look as if they had been missed.
    if context.selection and not (inside := context.selection.mask_in(box)).all():
        rgb = np.where(inside[..., None], rgb, rgb // 2 + 128)
        caption += "; the faded part is not counted"
    nuclei = cells.store.touching(box).moved(-box.x, -box.y)
    classes, index = _shown_classes(cells, nuclei)
    legend, rings = {}, nuclei.cell_outlines or nuclei.outlines
    for number in np.unique(index).tolist():
        name, legend[name] = classes[number]
        outlines = [rings.row(row) for row in np.flatnonzero(index == number).tolist()]
        pictures.draw_outlines(rgb, outlines, legend[name])
    return Picture(rgb, caption, legend)


def _shown_classes(cells: SlideCells, nuclei: CellTable) -> tuple[list[PathClass], Array]:
    """A counted cell shows its class if it has one, and any other its type."""
    types, counted = plain_classes(cells.counting.types), cells.points.counted[nuclei.id - 1]
    own = plain_classes(nuclei.categories["class"]) if "class" in nuclei else types
    counting = cells.counting
    if "class" in nuclei and counting.noun != "nuclei" and not counting.widened(cells.tally.total):
        own = [PathClass(f"{name} {counting.noun}", color) for name, color in own]
    left_out = [PathClass(f"{name}, not counted", color) for name, color in types]
    index = nuclei["class" if "class" in nuclei else "type_index"]
    if cells.counting.marker and cells.counting.marker.is_her2:
        own, index = list(map(PathClass, PATTERNS.values(), GRADE_COLORS)), nuclei.grade
        left_out = [PathClass("not counted", NAMED["ignore*"])] * len(types)
    return own + left_out, np.where(counted, index, nuclei.type_index.astype(int) + len(own))


def _heat_map(cells: SlideCells, rgb: RGB, downsample: int) -> Picture | None:
    context = cells.context
    points = cells.points.select(cells.points.counted)
    x, y, shape = points.x / downsample, points.y / downsample, rgb.shape[:2]
    percent = percent_map(x, y, points.grade > 0, shape, mpp=cells.detector.mpp * downsample)
    known = ~np.isnan(percent) & context.tissue.enlarge(
        cells.analyzed, Box(0, 0, *shape[::-1]), downsample
    )
    if not known.any():
        return None
    colors = heat_colors(np.nan_to_num(percent))
    heat = cv2.copyTo(cv2.addWeighted(rgb, 0.2, colors, 0.8, 0), known.view(np.uint8), rgb.copy())
    return Picture(heat, "Percent positive nearby", heat_legend(), downsample)


def heat_colors(percent: Array) -> RGB:
    """One scale lets slides be compared, and its square root keeps low indices apart."""
    return _VIRIDIS.take((25.5 * np.sqrt(percent.clip(0, 100))).astype(np.uint8), axis=0)


def heat_legend() -> dict[str, Ink]:
    return {f"{n}%": tuple(heat_colors(np.array([n]))[0].tolist()) for n in (0, 5, 20, 50, 100)}

"""Which of a TIFF's images are scenes, which are their reduced copies, and which are neither."""

import re
from math import ceil
from typing import NamedTuple
from xml.etree.ElementTree import Element

import numpy as np
from defusedxml import ElementTree
from tifffile import RESUNIT, TiffFile, TiffPageSeries

from hemalum.core.arrays import Array, Box
from hemalum.slides.discovery import is_associated
from hemalum.slides.layers import ChunkCache, level_scale
from hemalum.slides.pixel_size import PixelSize, from_lengths, from_resolution, in_microns
from hemalum.slides.tiff_chunks import TiffLevel

_LARGEST_PREVIEW = 8_000_000  # pixels
_OVERVIEW = 8  # times coarser than the scan, or more
_ONE_SCENE = ("svs", "qpi")  # formats whose other images are known to be of the whole slide
_UNITS: dict[int, str] = {
    RESUNIT.INCH: "inch",
    RESUNIT.CENTIMETER: "cm",
    RESUNIT.MILLIMETER: "mm",
    RESUNIT.MICROMETER: "µm",
}


class Scene(NamedTuple):
    levels: list[TiffPageSeries]  # from fine to coarse
    ome: Element | None  # its `Pixels`
    pixel_size: PixelSize | None


def find_scenes(file: TiffFile) -> list[Scene]:
    """The scanned areas, however small, in the file's order."""
    described = _ome_pixels(file)
    images = [
        (level, ome)
        for series, ome in zip(file.series, described, strict=True)
        # tifffile takes any smaller page of a plain TIFF for a level, even an unrelated picture.
        for level in series.levels
        if not (is_associated(series.name) or is_associated(level.keyframe.description))
    ] or list(zip(file.series, described, strict=True))
    scenes: dict[int, Scene] = {}
    for index in sorted(range(len(images)), key=lambda index: -_area(images[index][0])):
        series, ome = images[index]
        page, size = series.keyframe, _pixel_size(file, series, ome)
        flagged = page.is_reduced or page.is_subifd or file.series[0].kind in _ONE_SCENE
        # A level follows its image, so of several images of one size it is the last one before.
        before = sorted(scenes, key=lambda other: (other > index, abs(other - index)))
        for scene in (scenes[other] for other in before):
            if _fits(series, scene.levels[0]) and (flagged or _shows(series, scene.levels[-1])):
                if page.is_tiled or page.is_reduced or page.is_subifd:
                    scene.levels.append(series)
                break
        else:
            largest = next(iter(scenes.values()), None)
            if not (largest and (flagged or _is_preview(series, size, largest))):
                scenes[index] = Scene([series], ome, size)
    return [scenes[index] for index in sorted(scenes)]


def _area(series: TiffPageSeries) -> int:
    return series.keyframe.imagewidth * series.keyframe.imagelength


def _scale(series: TiffPageSeries, main: TiffPageSeries) -> tuple[float, float]:
    small, full = ((s.keyframe.imagewidth, s.keyframe.imagelength) for s in (series, main))
    page = series.keyframe
    return level_scale(full, small, (page.tilewidth, page.tilelength) if page.is_tiled else None)


def _fits(series: TiffPageSeries, main: TiffPageSeries) -> bool:
    """Whether an image has the form of a reduced copy of another."""
    (across, down), full = _scale(series, main), main.keyframe
    same_shape = abs(1 / across - 1 / down) <= 1 / full.imagewidth + 1 / full.imagelength
    return across > 1.39 and same_shape and (series.axes, series.dtype) == (main.axes, main.dtype)


def _shows(series: TiffPageSeries, main: TiffPageSeries) -> bool:
    """Whether it shows the same, since Bio-Formats and others save levels with no mark on them."""
    scale, page = _scale(series, main)[0], main.keyframe
    side = min(16 * scale, 1024)
    squares = [(u * page.imagewidth / 7, v * page.imagelength / 7) for v, u in np.ndindex(7, 7)]
    boxes = np.array([(x, y, side, side) for x, y in squares])
    small, full = _brightness(series, boxes / scale), _brightness(main, boxes)
    return bool((small - full).std() < 0.5 * min(small.std(), full.std()) + 2)


def _brightness(series: TiffPageSeries, boxes: Array) -> Array:
    level = TiffLevel([series.keyframe])
    layer = level.layer((level.width, level.height), level.white())
    chunks, whole = ChunkCache(layer), Box(0, 0, level.width, level.height)
    places = (Box(int(x), int(y), ceil(w), ceil(h)).clipped(whole) for x, y, w, h in boxes)
    return np.array([chunks.region(layer, 1, box).mean() for box in places])


def _is_preview(series: TiffPageSeries, size: PixelSize | None, scan: Scene) -> bool:
    """A photograph of the slide that has no name is small, and stored unlike the scan."""
    if _area(series) > min(_area(scan.levels[0]) / 4, _LARGEST_PREVIEW):
        return False
    if scan.pixel_size:
        return size is None or size[0] > _OVERVIEW * scan.pixel_size[0]
    return scan.levels[0].keyframe.is_tiled and not series.keyframe.is_tiled


def _ome_pixels(file: TiffFile) -> list[Element | None]:
    """Each series' description. They are in one order, but an image with no pixels is no series."""
    if file.series[0].kind != "ome":
        return [None] * len(file.series)
    listed = ElementTree.fromstring(file.ome_metadata).iterfind("{*}Image/{*}Pixels")
    sizes = [(str(s.keyframe.imagewidth), str(s.keyframe.imagelength)) for s in file.series]
    return [
        next((each for each in listed if (each.get("SizeX"), each.get("SizeY")) == size), None)
        for size in sizes
    ]


def _pixel_size(file: TiffFile, series: TiffPageSeries, ome: Element | None) -> PixelSize | None:
    page = series.keyframe
    if ome is not None and ome.get("PhysicalSizeX"):
        across, down = (
            in_microns(float(ome.attrib[key]), ome.get(f"{key}Unit", "µm"))
            for key in ("PhysicalSizeX", f"PhysicalSize{'Y' if ome.get('PhysicalSizeY') else 'X'}")
        )
        return from_lengths(across, down)
    if match := re.search(r"\|\s*MPP\s*=\s*(\d*[.,]?\d+)", page.description):
        mpp = float(match[1].replace(",", "."))
        return from_lengths(mpp, mpp)
    if "XResolution" not in page.tags:
        return None
    unit = (file.imagej_metadata or {}).get("unit") or _UNITS.get(page.resolutionunit, "")
    return from_resolution(*page.resolution, str(unit))

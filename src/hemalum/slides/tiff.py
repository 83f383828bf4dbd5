"""SVS, OME-TIFF, QPTIFF and plain TIFF, through tifffile: which pages are the image."""

import logging
import re
import struct
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from xml.etree.ElementTree import Element

from defusedxml import ElementTree
from tifffile import COMPRESSION, PHOTOMETRIC, RESUNIT, TiffFile, TiffPage, TiffPageSeries

from hemalum.core.arrays import Box
from hemalum.core.errors import HemalumError
from hemalum.slides.layers import ChunkCache, Source, level_scale, require_fits_memory
from hemalum.slides.pictures import open_array, open_picture, upright
from hemalum.slides.pixel_size import PixelSize, from_lengths, from_resolution
from hemalum.slides.pixels import NEEDS_COLOR
from hemalum.slides.tiff_chunks import TiffLevel

# Photographs of the slide, which can show a patient's name. They are never read.
_ASSOCIATED = re.compile(r"\W*(label|macro|overview|thumbnail|preview)( image)?\W*", re.IGNORECASE)
_LARGEST_PREVIEW = 8_000_000  # pixels; an unnamed image larger than this is another scene
_FORMATS = {"svs": "aperio", "ome": "ome-tiff", "qpi": "qptiff"}
_UNITS: dict[int, str] = {
    RESUNIT.INCH: "inch",
    RESUNIT.CENTIMETER: "cm",
    RESUNIT.MILLIMETER: "mm",
    RESUNIT.MICROMETER: "µm",
}

# What tifffile logs about a damaged file reaches the user as our one line instead.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


def open_tiff(path: Path) -> Source:
    """Open the main image of a TIFF, with its pyramid."""
    with ExitStack() as stack:
        file = stack.enter_context(TiffFile(path))
        file.filehandle.set_lock(True)
        _require_all_pages(file)
        main, smaller = _main_series(file)
        page = main.keyframe
        ome = _ome_pixels(file, main)
        pixel_size = _pixel_size(file, page, ome)
        order = _color_pages(file, main, ome)
        if _needs_libtiff(page):
            return replace(open_picture(path), pixel_size=pixel_size)

        levels = [_level(series, order) for series in (main, *smaller)]
        levels = levels[:1] + [level for level in levels[1:] if level.covers(levels[0])]
        size = (levels[0].width, levels[0].height)
        white = levels[0].white()
        layers = [each.layer(size, white) for each in levels]
        orientation = page.tags.valueof("Orientation", 1)
        if orientation != 1:
            require_fits_memory(*size)
            whole = ChunkCache(layers[0]).region(layers[0], 1, Box(0, 0, *size))
            layers = list(open_array(upright(whole, orientation)).layers)
        return Source(
            tuple(layers),
            format=_FORMATS.get(main.kind, "tiff"),
            pixel_size=pixel_size,
            tiled=page.is_tiled,
            close=stack.pop_all().close,
        )


def _require_all_pages(file: TiffFile) -> None:
    """tifffile stops quietly at a link to a page past the end of the file."""
    if len(file.pages):
        file.filehandle.seek(file.pages.next_page_offset or 0)
        (link,) = struct.unpack(file.tiff.offsetformat, file.filehandle.read(file.tiff.offsetsize))
        if link < file.filehandle.size:
            return
    raise HemalumError("the file is cut off or damaged: part of its TIFF directory is missing")


def _main_series(file: TiffFile) -> tuple[TiffPageSeries, list[TiffPageSeries]]:
    """The image, and its reduced copies from fine to coarse."""
    images = [series for series in file.series if not _ASSOCIATED.fullmatch(series.name)]
    main, *others = sorted(images or file.series, key=_area, reverse=True)
    candidates = list(main.levels[1:])
    for other in others:
        is_preview = _area(other) <= min(_area(main) / 4, _LARGEST_PREVIEW)
        if main.kind != "ome" and _is_reduction(other, main):
            candidates += other.levels
        elif not (is_preview or other.keyframe.is_reduced or _is_flattened_level(other, main)):
            raise HemalumError(
                f"the file holds {len(images)} separate images; save each as a file of its own"
            )
    # tifffile takes any smaller page of a plain TIFF for a level, even an unrelated picture.
    smaller = [
        series
        for series in candidates
        if _is_reduction(series, main)
        and (series.keyframe.is_tiled or series.keyframe.is_reduced or series.keyframe.is_subifd)
    ]
    return main, sorted(smaller, key=_area, reverse=True)


def _area(series: TiffPageSeries) -> int:
    return series.keyframe.imagewidth * series.keyframe.imagelength


def _is_reduction(series: TiffPageSeries, main: TiffPageSeries) -> bool:
    small, full = series.keyframe, main.keyframe
    across, down = small.imagewidth / full.imagewidth, small.imagelength / full.imagelength
    same_shape = abs(across - down) <= 1 / full.imagewidth + 1 / full.imagelength
    same_pixels = (series.axes, series.dtype) == (main.axes, main.dtype)
    return across < 0.72 and same_shape and same_pixels


def _is_flattened_level(series: TiffPageSeries, main: TiffPageSeries) -> bool:
    """Bio-Formats can save each level as an image. Nothing says so, so these are left unread."""
    sizes = [(each.keyframe.imagewidth, each.keyframe.imagelength) for each in (main, series)]
    return level_scale(*sizes) in [(2.0**n, 2.0**n) for n in range(1, 10)]


def _level(series: TiffPageSeries, order: list[int]) -> TiffLevel:
    pages = [series[index] for index in order]
    if any(page is None or page.parent is not series.parent for page in pages):
        raise HemalumError("the OME-TIFF's pixels are missing, or lie in other files")
    return TiffLevel([page for page in pages if page is not None])


def _color_pages(file: TiffFile, series: TiffPageSeries, ome: Element | None) -> list[int]:
    """The one page that holds the colors, or the pages of red, green and blue."""
    page = series.keyframe
    planes = series.size // page.size
    if page.photometric in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE):
        channels = planes * page.samplesperpixel
        if channels == 1 or (planes == 1 and channels == 2):
            raise HemalumError(f"the image has one gray channel; {NEEDS_COLOR}")
        if ome is None:
            names = (file.imagej_metadata or {}).get("Labels", [])
        else:
            names = [channel.get("Name", "") for channel in ome.iterfind("{*}Channel")]
        colors = [{"red": "r", "green": "g", "blue": "b"}.get(n.lower(), n.lower()) for n in names]
        if planes == channels == 3 and sorted(colors) == ["b", "g", "r"]:
            return [colors.index(color) for color in "rgb"]
        raise HemalumError(
            f"the image has {channels} separate gray channels, as in fluorescence; {NEEDS_COLOR}"
        )
    readable = (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR, PHOTOMETRIC.PALETTE, PHOTOMETRIC.SEPARATED)
    if page.photometric not in readable:
        space = getattr(page.photometric, "name", page.photometric)
        raise HemalumError(f"the image's color space is {space}; {NEEDS_COLOR}")
    if planes * page.imagedepth > 1:
        raise HemalumError(
            f"the file is a stack of {planes * page.imagedepth} images; "
            "save the one to analyze as a file of its own"
        )
    return [0]


def _needs_libtiff(page: TiffPage) -> bool:
    """Two old encodings that only Pillow's libtiff decodes."""
    if page.compression == COMPRESSION.OJPEG:
        return True
    plain = (COMPRESSION.NONE, COMPRESSION.LZW, COMPRESSION.ADOBE_DEFLATE, COMPRESSION.PACKBITS)
    return (
        page.photometric == PHOTOMETRIC.YCBCR and page.is_subsampled and page.compression in plain
    )


def _ome_pixels(file: TiffFile, series: TiffPageSeries) -> Element | None:
    if series.kind != "ome":
        return None
    size = (str(series.keyframe.imagewidth), str(series.keyframe.imagelength))
    for pixels in ElementTree.fromstring(file.ome_metadata).iterfind("{*}Image/{*}Pixels"):
        if (pixels.get("SizeX"), pixels.get("SizeY")) == size:
            return pixels
    return None


def _pixel_size(file: TiffFile, page: TiffPage, ome: Element | None) -> PixelSize | None:
    if ome is not None and (across := ome.get("PhysicalSizeX")):
        down = ome.get("PhysicalSizeY", across)
        return from_lengths(float(across), float(down), ome.get("PhysicalSizeXUnit", "µm"))
    if match := re.search(r"\|\s*MPP\s*=\s*(\d*[.,]?\d+)", page.description):
        mpp = float(match[1].replace(",", "."))
        return from_lengths(mpp, mpp)
    if "XResolution" not in page.tags:
        return None
    unit = (file.imagej_metadata or {}).get("unit") or _UNITS.get(page.resolutionunit, "")
    return from_resolution(*page.resolution, str(unit))

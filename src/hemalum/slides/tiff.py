"""SVS, OME-TIFF, QPTIFF and plain TIFF, through tifffile."""

import logging
import struct
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from xml.etree.ElementTree import Element

from tifffile import COMPRESSION, PHOTOMETRIC, TiffFile, TiffPage, TiffPageSeries

from hemalum.core.arrays import Box
from hemalum.core.errors import HemalumError
from hemalum.slides.channels import not_colors, require_one_plane, rgb_order
from hemalum.slides.layers import ChunkCache, Source, cropped, require_fits_memory, scene_index
from hemalum.slides.pictures import open_array, open_picture, upright
from hemalum.slides.pixels import NEEDS_COLOR
from hemalum.slides.tiff_chunks import TiffLevel
from hemalum.slides.tiff_scenes import find_scenes

_FORMATS = {"svs": "aperio", "ome": "ome-tiff", "qpi": "qptiff"}

# What tifffile logs about a damaged file reaches the user as our one line instead.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


def count_scenes(path: Path) -> int:
    with TiffFile(path) as file:
        return len(find_scenes(file))


def open_tiff(path: Path, scene: int | None) -> Source:
    """Open one scene of a TIFF, with its pyramid."""
    with ExitStack() as stack:
        file = stack.enter_context(TiffFile(path))
        file.filehandle.set_lock(True)
        _require_all_pages(file)
        scenes = find_scenes(file)
        (main, *smaller), ome, pixel_size = scenes[scene_index(len(scenes), scene)]
        page = main.keyframe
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
        bounds = Box(0, 0, *size)
        # QuPath crops a plain TIFF to its tiles, as OpenSlide does. It opens the others uncropped.
        if main.kind not in _FORMATS and orientation == 1 and levels[0].bounds() != bounds:
            bounds = levels[0].bounds()
            layers = [cropped(layer, bounds) for layer in layers]
        return Source(
            tuple(layers),
            format=_FORMATS.get(main.kind, "tiff"),
            pixel_size=pixel_size,
            offset=(bounds.x, bounds.y),
            tiled=page.is_tiled,
            scenes=len(scenes),
            separate_channels=len(order) > 1,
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
        names, colors = _channels(file, ome)
        count = planes * page.samplesperpixel
        # Three gray slices of a stack are no colors, unless they are named so.
        if count != 3 or planes != 3 or not ("C" in series.axes or "Red" in map(str.title, names)):
            raise not_colors(1 if planes == 1 and count == 2 else count)  # the second is alpha
        return rgb_order(count, names, colors)
    readable = (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR, PHOTOMETRIC.PALETTE, PHOTOMETRIC.SEPARATED)
    if page.photometric not in readable:
        space = getattr(page.photometric, "name", page.photometric)
        raise HemalumError(f"the image's color space is {space}; {NEEDS_COLOR}")
    require_one_plane(planes * page.imagedepth)
    return [0]


def _needs_libtiff(page: TiffPage) -> bool:
    """Two old encodings that only Pillow's libtiff decodes."""
    if page.compression == COMPRESSION.OJPEG:
        return True
    plain = (COMPRESSION.NONE, COMPRESSION.LZW, COMPRESSION.ADOBE_DEFLATE, COMPRESSION.PACKBITS)
    return (
        page.photometric == PHOTOMETRIC.YCBCR and page.is_subsampled and page.compression in plain
    )


def _channels(file: TiffFile, ome: Element | None) -> tuple[list[str], list[str]]:
    """The channels' names, and the colors that they are shown in."""
    if ome is None:
        imagej = file.imagej_metadata or {}
        return imagej.get("Labels", []), [bytes(lut[:, -1]).hex() for lut in imagej.get("LUTs", ())]
    channels = ome.findall("{*}Channel")
    colors = [f"{int(channel.get('Color', -1)) >> 8 & 0xFFFFFF:06x}" for channel in channels]
    return [channel.get("Name", "") for channel in channels], colors

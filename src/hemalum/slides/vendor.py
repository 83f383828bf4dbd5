"""Scanners' own formats, through OpenSlide: NDPI, MRXS, SCN, BIF, Philips TIFF, DICOM and more."""

import math
from pathlib import Path

import numpy as np
import openslide

from hemalum.core.arrays import RGB, Box
from hemalum.core.errors import HemalumError
from hemalum.slides.discovery import slide_files
from hemalum.slides.layers import Layer, Source, level_scale
from hemalum.slides.pixel_size import from_lengths
from hemalum.slides.pixels import over_white

_CHUNK = 512


def open_vendor(path: Path, vendor: str) -> Source:
    """Open the slide cropped to its scanned bounds, as QuPath shows it."""
    try:
        handle = openslide.OpenSlide(path)
    except openslide.OpenSlideError as error:
        cause = str(error).replace(f"Reading {path}: ", "")
        raise HemalumError(
            f"the {vendor.upper()} slide is cut off, damaged, or of a kind that OpenSlide "
            f"does not read: {cause}"
        ) from error
    properties = handle.properties
    whole = Box(0, 0, *handle.dimensions)._asdict()
    bounds = Box(*(int(properties.get(f"openslide.bounds-{key}", whole[key])) for key in whole))
    across, down = (float(properties.get(f"openslide.mpp-{axis}", 0)) for axis in "xy")
    return Source(
        tuple(_layer(handle, level, bounds) for level in range(handle.level_count)),
        format=vendor,
        pixel_size=from_lengths(across, down),
        offset=(bounds.x, bounds.y),
        tiled=True,
        files=slide_files(path),
        close=handle.close,
    )


def _layer(handle: openslide.OpenSlide, level: int, bounds: Box) -> Layer:
    level_width, level_height = handle.level_dimensions[level]
    tile_width, tile_height = (
        int(handle.properties.get(f"openslide.level[{level}].tile-{side}", 0))
        for side in ("width", "height")
    )
    tile = (tile_width, tile_height) if tile_width else None
    across, down = level_scale(handle.dimensions, (level_width, level_height), tile)
    x, y = bounds.x / across, bounds.y / down
    columns = max(1, min(math.ceil(bounds.width / across), int(level_width - x)))
    rows = max(1, min(math.ceil(bounds.height / down), int(level_height - y)))
    # OpenSlide divides a position by this number and interpolates what is left over. Reading on a
    # fixed grid keeps that remainder the same for every box.
    divisor = handle.level_downsamples[level]

    def decode(column: int, row: int, shrink: int) -> RGB:
        left, top = column * _CHUNK, row * _CHUNK
        corner = (round((x + left) * divisor), round((y + top) * divisor))
        size = (min(_CHUNK, columns - left), min(_CHUNK, rows - top))
        return over_white(np.asarray(handle.read_region(corner, level, size)))

    return Layer(columns, rows, _CHUNK, _CHUNK, decode, (across, down))

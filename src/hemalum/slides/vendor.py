"""Scanners' own formats, through OpenSlide: NDPI, MRXS, SCN, BIF, Philips TIFF, DICOM and more."""

import math
from pathlib import Path

import numpy as np
import openslide

from hemalum.arrays import RGB
from hemalum.errors import HemalumError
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
    x, y, width, height = (
        int(properties.get(f"openslide.bounds-{name}", default))
        for name, default in zip(
            ("x", "y", "width", "height"), (0, 0, *handle.dimensions), strict=True
        )
    )
    across, down = (float(properties.get(f"openslide.mpp-{axis}", 0)) for axis in "xy")
    return Source(
        tuple(_layer(handle, level, x, y, width, height) for level in range(handle.level_count)),
        format=vendor,
        pixel_size=from_lengths(across, down),
        offset=(x, y),
        tiled=True,
        files=slide_files(path),
        close=handle.close,
    )


def _layer(
    handle: openslide.OpenSlide, level: int, x: int, y: int, width: int, height: int
) -> Layer:
    level_width, level_height = handle.level_dimensions[level]
    across, down = level_scale(handle.dimensions, (level_width, level_height))
    columns = max(1, min(math.ceil(width / across), int(level_width - x / across)))
    rows = max(1, min(math.ceil(height / down), int(level_height - y / down)))
    # OpenSlide divides a position by this number and interpolates what is left over. Reading on a
    # fixed grid keeps that remainder the same for every box.
    divisor = handle.level_downsamples[level]

    def decode(column: int, row: int, shrink: int) -> RGB:
        left, top = column * _CHUNK, row * _CHUNK
        corner = (round((x / across + left) * divisor), round((y / down + top) * divisor))
        size = (min(_CHUNK, columns - left), min(_CHUNK, rows - top))
        return over_white(np.asarray(handle.read_region(corner, level, size)))

    return Layer(columns, rows, _CHUNK, _CHUNK, decode, (across, down))

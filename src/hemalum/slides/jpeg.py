"""JPEG decoding that fails on damage, where most decoders fill in gray and carry on."""

import re

import simplejpeg

from hemalum.core.arrays import Array
from hemalum.slides.layers import require_fits_memory

SHRINKS = (1, 2, 4, 8)

# An Adobe marker that says "these three components are R, G and B, not Y, Cb and Cr".
_STORED_AS_RGB = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00\x00"
_MARKER = re.compile(rb"\xff([\xc0-\xcf\xda-\xfe])(..)", re.DOTALL)  # and its segment's length
_JFIF, _SEQUENTIAL, _SCAN = 0xE0, (0xC0, 0xC1), 0xDA


def decode_jpeg(data: bytes, *, shrink: int = 1, colorspace: str = "RGB") -> Array:
    """Decode at 1/shrink of the size, which skips most of the work. Damage raises ValueError."""
    data = _with_clean_header(data)
    height, width, _, _ = simplejpeg.decode_jpeg_header(data)
    require_fits_memory(width, height)
    height, width = -(-height // shrink), -(-width // shrink)
    # Some cameras pad the data with zeros, which a strict decoder takes for damage.
    strict = b"\0\0\xff\xd9" not in data[-64:]
    return simplejpeg.decode_jpeg(
        data, colorspace, min_height=height, min_width=width, strict=strict
    )


def _with_clean_header(data: bytes) -> bytes:
    """Without cameras' harmless quirks: stray bytes, and odd values that decoders do not use."""
    parts, at, sequential = [data[:2]], 2, False
    while marker := _MARKER.search(data, at):
        kind, at = marker[1][0], marker.start(2) + int.from_bytes(marker[2])
        segment = data[marker.start() : at]
        sequential |= kind in _SEQUENTIAL
        if kind == _JFIF and segment[4:9] == b"JFIF\0":
            segment = segment[:9] + b"\1\1" + segment[11:]  # its revision
        parts.append(segment[:-3] + b"\0\x3f\0" if kind == _SCAN and sequential else segment)
        if kind == _SCAN:
            break
    return b"".join([*parts, memoryview(data)[at:]])


def tiff_prefix(tables: bytes | None, *, stored_as_rgb: bool) -> bytes:
    """What replaces a TIFF tile's first two bytes to make it a JPEG stream that stands alone."""
    return b"\xff\xd8" + (_STORED_AS_RGB if stored_as_rgb else b"") + (tables or b"")[2:-2]

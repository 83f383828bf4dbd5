"""JPEG decoding that fails on damage, where most decoders fill in gray and carry on."""

import io
import re

import numpy as np
import simplejpeg
from PIL.JpegImagePlugin import JpegImageFile

from hemalum.core.arrays import Array
from hemalum.slides.layers import require_fits_memory

SHRINKS = (1, 2, 4, 8)

# An Adobe marker that says "these three components are R, G and B, not Y, Cb and Cr".
_STORED_AS_RGB = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00\x00"
# Quirks of cameras' headers that leave every pixel intact.
_HARMLESS = re.compile(
    r"Invalid SOS parameters|unknown JFIF revision|extraneous bytes before marker 0x(?!d[0-79])"
)


def decode_jpeg(data: bytes, *, shrink: int = 1, colorspace: str = "RGB") -> Array:
    """Decode at 1/shrink of the size, which skips most of the work. Damage raises ValueError."""
    try:
        height, width, _, _ = simplejpeg.decode_jpeg_header(data)
        require_fits_memory(width, height)
        height, width = -(-height // shrink), -(-width // shrink)
        return simplejpeg.decode_jpeg(data, colorspace, min_height=height, min_width=width)
    except ValueError as error:
        padded = "extraneous" in str(error) and b"\0\0\xff\xd9" in data[-64:]
        if not (padded or _HARMLESS.search(str(error))):
            raise
    with JpegImageFile(io.BytesIO(data)) as image:
        require_fits_memory(*image.size)
        return np.atleast_3d(np.asarray(image.reduce(shrink)))


def tiff_prefix(tables: bytes | None, *, stored_as_rgb: bool) -> bytes:
    """What replaces a TIFF tile's first two bytes to make it a JPEG stream that stands alone."""
    return b"\xff\xd8" + (_STORED_AS_RGB if stored_as_rgb else b"") + (tables or b"")[2:-2]

"""JPEG decoding that fails on damage, where most decoders fill in gray and carry on."""

import re
from contextlib import suppress
from typing import NamedTuple

import simplejpeg

from hemalum.core.arrays import Array
from hemalum.slides.layers import require_fits_memory

SHRINKS = (1, 2, 4, 8)

# An Adobe marker but for its last byte, which is 0 for R, G and B, and 1 for Y, Cb and Cr.
_ADOBE = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00"
_MARKER = re.compile(rb"\xff([\xc0-\xcf\xda-\xfe])(..)", re.DOTALL)  # and its segment's length
_JFIF, _ADOBE_KIND, _SEQUENTIAL, _PROGRESSIVE, _SCAN = 0xE0, 0xEE, (0xC0, 0xC1), 0xC2, 0xDA


class _Header(NamedTuple):
    clean: bytes  # without the start, and the markers that name the color space
    length: int  # as it was stored
    rgb: bool | None  # whether it says that RGB or YCbCr is stored, if it says
    subsampled: bool


def decode_jpeg(data: bytes) -> Array:
    """A JPEG file as RGB. Damage raises ValueError."""
    header = _header(data)
    return _decode(header, data, bool(header.rgb))


class TileDecoder:
    """Decodes the JPEG tiles of a TIFF, whose tag and streams may name different color spaces.

    Writers get either wrong. Where they disagree, the pixels of one `sample` tile decide.
    """

    def __init__(self, tables: bytes | None, tagged_rgb: bool, sample: bytes) -> None:
        self._tables, self._tagged_rgb, self._tag_wins = (tables or b"")[2:-2], tagged_rgb, False
        self._usual = header = _header(sample, self._tables)
        self._usual_bytes = sample[: header.length]
        if header.rgb not in (None, tagged_rgb) and not header.subsampled:
            with suppress(ValueError):  # damage is told when the tile is read
                self._tag_wins = _looks_like_rgb(_decode(header, sample, rgb=True)) == tagged_rgb

    def __call__(self, tile: bytes, shrink: int, *, gray: bool = False) -> Array:
        """Decode at 1/shrink of the size, which skips most of the work."""
        usual = tile.startswith(self._usual_bytes)
        header = self._usual if usual else _header(tile, self._tables)
        rgb = self._tagged_rgb if header.rgb is None or self._tag_wins else header.rgb
        rgb &= not header.subsampled  # only chroma is ever stored in less detail
        return _decode(header, tile, rgb, shrink, "GRAY" if gray else "RGB")


def _looks_like_rgb(stored: Array) -> bool:
    """In tissue, Cb and Cr vary far less than Y. On blank glass they are 128."""
    pixels = stored.reshape(-1, 3)
    pixels = pixels[pixels[:, 0] > 8] if pixels[:, 0].max() > 8 else pixels  # less any padding
    first, *others = pixels.std(axis=0)
    if first > 5:
        return bool(sum(others) > first)
    return bool(abs(pixels[:, 1:].mean(axis=0) - 128).sum() > 60)


def _decode(
    header: _Header, data: bytes, rgb: bool, shrink: int = 1, colorspace: str = "RGB"
) -> Array:
    start = b"\xff\xd8" + _ADOBE + (b"\0" if rgb else b"\1")
    data = b"".join([start, header.clean, memoryview(data)[header.length :]])
    height, width, _, _ = simplejpeg.decode_jpeg_header(data)
    require_fits_memory(width, height)
    height, width = -(-height // shrink), -(-width // shrink)
    # Some cameras pad the data with zeros, which a strict decoder takes for damage.
    strict = b"\0\0\xff\xd9" not in data[-64:]
    return simplejpeg.decode_jpeg(
        data, colorspace, min_height=height, min_width=width, strict=strict
    )


def _header(data: bytes, tables: bytes = b"") -> _Header:
    """Without cameras' harmless quirks: stray bytes, and odd values that decoders do not use."""
    data = data[:2] + tables + data[2:] if tables else data
    parts, at, sequential, subsampled = [], 2, False, False
    said: dict[int, bool] = {}
    while marker := _MARKER.search(data, at):
        kind, at = marker[1][0], marker.start(2) + int.from_bytes(marker[2])
        segment = data[marker.start() : at]
        if kind == _JFIF and segment[4:9] == b"JFIF\0":
            said[0] = False
        elif kind == _ADOBE_KIND and segment[4:9] == b"Adobe":
            said[1] = segment[15:16] == b"\0"
        else:
            parts.append(segment[:-3] + b"\0\x3f\0" if kind == _SCAN and sequential else segment)
        if kind in (*_SEQUENTIAL, _PROGRESSIVE):
            sequential, subsampled = kind in _SEQUENTIAL, len(set(segment[11::3])) > 1
            said |= {2: True} if segment[10::3] == b"RGB" else {}
        if kind == _SCAN:
            break
    # The first of these that is there counts, as in libjpeg.
    return _Header(b"".join(parts), at - len(tables), said.get(min(said, default=0)), subsampled)

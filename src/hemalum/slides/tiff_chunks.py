"""One TIFF resolution as a layer: its tiles or strips, decoded only when asked for."""

from collections.abc import Sequence
from typing import cast

import cv2
import numpy as np
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG, TiffFrame, TiffPage

from hemalum.core.arrays import RGB, Array, Box, Mask
from hemalum.core.errors import HemalumError
from hemalum.slides.jpeg import SHRINKS, TileDecoder
from hemalum.slides.layers import Layer, Size, level_scale, require_fits_memory
from hemalum.slides.pixels import full_scale, over_white, sampled_scale, to_bytes

# Compressed strips span the image, so a row of work tiles must fit the cache.
MAX_STRIP_WIDTH = 65_536
MAX_STRIP_PIXELS = 2_000_000_000

_RAW_CHUNK = 512
_MIN_STRIP_ROWS = 64  # thin strips are decoded in groups
_JPEG_CODECS: tuple[int, ...] = (COMPRESSION.JPEG, COMPRESSION.ALT_JPEG, COMPRESSION.JPEG_LOSSY)
_JPEG2000_CODECS: tuple[int, ...] = (
    COMPRESSION.APERIO_JP2000_YCBC,
    COMPRESSION.APERIO_JP2000_RGB,
    COMPRESSION.JPEG_2000_LOSSY,
    COMPRESSION.JPEG2000,
)


class TiffLevel:
    """The page of one resolution, or its three pages where each color has its own."""

    def __init__(self, pages: Sequence[TiffPage | TiffFrame]) -> None:
        self.pages = pages
        self.page = page = cast(TiffPage, pages[0].keyframe)
        self.width, self.height = page.imagewidth, page.imagelength
        self._planes = page.samplesperpixel if page.planarconfig == PLANARCONFIG.SEPARATE else 1
        self._raw = all(each.is_final for each in pages) and not page.is_tiled
        # The file's own tile or strip, and the chunk that is decoded at a time.
        self._segment = (page.tilewidth, page.tilelength)
        self._chunk = self._segment
        if not page.is_tiled:
            rows = max(1, page.rowsperstrip)
            self._segment = (self.width, rows)
            self._chunk = (self.width, rows * -(-_MIN_STRIP_ROWS // rows))
        self._across = -(-self.width // self._segment[0])
        self._down = -(-self.height // self._segment[1])
        if self._raw:
            self._chunk = (_RAW_CHUNK, _RAW_CHUNK)
        self._check()
        self._jpeg = page.compression in _JPEG_CODECS and page.bitspersample == 8
        self._jpeg &= page.samplesperpixel // self._planes in (1, 3)
        if self._jpeg:
            fullest = self._read(pages[0], int(np.argmax(pages[0].databytecounts)))
            tagged_rgb = page.photometric == PHOTOMETRIC.RGB
            self._decode_jpeg = TileDecoder(page.jpegtables, tagged_rgb, fullest)
        self._ycbcr_jpeg2000 = page.compression == COMPRESSION.APERIO_JP2000_YCBC or (
            page.compression in _JPEG2000_CODECS and page.photometric == PHOTOMETRIC.YCBCR
        )
        self._decode_segment = page.decode  # built here, since building it is not thread-safe

    def layer(self, full: Size, white: float) -> Layer:
        """As a layer of an image of the size `full`, where `white` is the samples' full scale."""

        def decode(column: int, row: int, shrink: int) -> RGB | None:
            samples = self._samples(column, row, shrink)
            return None if samples is None else self._to_rgb(samples, white)

        whole_blocks = self._segment[1] % 8 == 0 and self._chunk[0] % 8 == 0
        shrinks = SHRINKS if self._jpeg and whole_blocks else (1,)
        tile = self._segment if self.page.is_tiled else None
        scale = level_scale(full, (self.width, self.height), tile)
        return Layer(self.width, self.height, *self._chunk, decode, scale, shrinks)

    def white(self) -> float:
        """The full scale of the samples, judged from chunks spread over the level."""
        if self.page.dtype == np.uint8 or self.page.photometric == PHOTOMETRIC.PALETTE:
            return 255
        across, down = -(-self.width // self._chunk[0]), -(-self.height // self._chunk[1])
        return sampled_scale(lambda column, row: self._samples(column, row, 1), across, down)

    def bounds(self) -> Box:
        """The box round the tiles that are stored."""
        (rows, columns), (width, height) = np.nonzero(self._stored()), self._segment
        x, y = int(columns.min()) * width, int(rows.min()) * height
        box = Box(x, y, int(np.ptp(columns) + 1) * width, int(np.ptp(rows) + 1) * height)
        return box.clipped(Box(0, 0, self.width, self.height))

    def covers(self, full: "TiffLevel") -> bool:
        """Whether this level has a tile wherever the full resolution has one.

        Some Aperio encoders drop tiles from reduced levels, which would hide the tissue there.
        """
        rows, columns = np.nonzero(full._stored())
        y = np.minimum((rows + 0.5) * full._segment[1] / full.height, 1) * (self.height - 1)
        x = np.minimum((columns + 0.5) * full._segment[0] / full.width, 1) * (self.width - 1)
        at = (y // self._segment[1]).astype(int), (x // self._segment[0]).astype(int)
        return bool(self._stored()[at].all())

    def _stored(self) -> Mask:
        if self._raw:
            return np.ones((self._down, self._across), bool)
        counts = np.array(self.pages[0].databytecounts[: self._down * self._across])
        return counts.reshape(self._down, self._across) > 0

    def _check(self) -> None:
        require_fits_memory(*self._chunk)
        too_large = self.width > MAX_STRIP_WIDTH or self.width * self.height > MAX_STRIP_PIXELS
        if too_large and not (self.page.is_tiled or self._raw):
            raise HemalumError(
                f"the image is {self.width:,} x {self.height:,} pixels in strips, over the limit "
                f"of {MAX_STRIP_PIXELS // 10**9} gigapixels or {MAX_STRIP_WIDTH:,} pixels across; "
                "save it as a tiled TIFF"
            )
        for page in self.pages:
            offsets, counts = np.array(page.dataoffsets), np.array(page.databytecounts)
            listed = len(offsets) == len(counts) >= self._across * self._down * self._planes
            if not listed or not (self.page.is_tiled or counts.all()) or not counts.any():
                raise HemalumError(
                    f"the file is damaged: it claims {self.width:,} x {self.height:,} pixels "
                    "but does not hold them all"
                )
            end = offsets[0] + self.page.nbytes if self._raw else (offsets + counts).max()
            size = page.parent.filehandle.size
            if end > size:
                raise HemalumError(f"the file is cut off: it has {size:,} of {end:,} bytes")

    def _samples(self, column: int, row: int, shrink: int) -> Array | None:
        """A chunk as rows x columns x stored samples."""
        planes = []
        for page in self.pages:
            for plane in range(self._planes):
                if self._raw:
                    planes.append(self._read_raw(page, plane, column, row))
                    continue
                group = self._chunk[1] // self._segment[1]
                parts = []
                for down in range(row * group, min((row + 1) * group, self._down)):
                    index = (plane * self._down + down) * self._across + column
                    if not page.databytecounts[index]:
                        return None
                    parts.append(self._read_segment(page, index, column, down, shrink))
                planes.append(parts[0] if len(parts) == 1 else np.concatenate(parts))
        return planes[0] if len(planes) == 1 else np.concatenate(planes, axis=2)

    def _read_raw(self, page: TiffPage | TiffFrame, plane: int, column: int, row: int) -> Array:
        # The mapping lives for one chunk, so that the pages touched do not add up.
        stored = np.memmap(
            page.parent.filehandle.path,
            np.dtype(self.page.dtype).newbyteorder(page.parent.byteorder),
            mode="r",
            offset=page.dataoffsets[0],
            shape=(self._planes, self.height, self.width, self.page.shaped[-1]),
        )
        top, left = row * _RAW_CHUNK, column * _RAW_CHUNK
        part = stored[plane, top : top + _RAW_CHUNK, left : left + _RAW_CHUNK]
        return np.array(part, self.page.dtype)

    def _read(self, page: TiffPage | TiffFrame, index: int) -> bytes:
        file = page.parent.filehandle
        with file.lock:
            file.seek(page.dataoffsets[index])
            return file.read(page.databytecounts[index])

    def _read_segment(
        self, page: TiffPage | TiffFrame, index: int, column: int, row: int, shrink: int
    ) -> Array:
        data = self._read(page, index)
        x, y = column * self._segment[0], row * self._segment[1]
        rows = -(-min(self._segment[1], self.height - y) // shrink)
        columns = -(-min(self._segment[0], self.width - x) // shrink)
        try:
            if self._jpeg:
                samples = self._decode_jpeg(data, shrink, gray=self.page.shaped[-1] == 1)
            else:
                decoded = self._decode_segment(data, index, jpegtables=self.page.jpegtables)[0]
                samples = np.asarray(decoded)[0]
                if self._ycbcr_jpeg2000 and _left_unconverted(data):
                    samples = _from_ycbcr(samples)
            if samples.shape[0] < rows or samples.shape[1] < columns:
                raise ValueError("it is too small")
        except (ValueError, RuntimeError) as error:  # each codec has its own kind of RuntimeError
            piece = "tile" if self.page.is_tiled else "strip"
            raise HemalumError(f"the {piece} at x={x}, y={y} cannot be decoded: {error}") from error
        return samples[:rows, :columns]

    def _to_rgb(self, samples: Array, white: float) -> RGB:
        page = self.page
        if page.photometric == PHOTOMETRIC.PALETTE:
            palette = np.asarray(page.colormap).T
            return to_bytes(palette, full_scale(palette))[samples[..., 0].astype(np.intp)]
        if page.photometric == PHOTOMETRIC.SEPARATED:
            clear = 255 - to_bytes(samples, np.iinfo(samples.dtype).max)
            return cv2.multiply(clear[..., :3], clear[..., [3, 3, 3]], scale=1 / 255)
        rgb = to_bytes(samples[..., :3], white)
        # JPEG codecs convert to RGB themselves, unless each plane is a stream of its own.
        converted = page.compression in _JPEG_CODECS and self._planes == 1
        converted |= page.compression in _JPEG2000_CODECS
        if page.photometric == PHOTOMETRIC.YCBCR and not converted:
            rgb = _from_ycbcr(rgb)
        if samples.shape[2] > 3 and EXTRASAMPLE.UNSPECIFIED not in page.extrasamples[:1]:
            alpha = to_bytes(samples[..., 3], full_scale(samples[..., 3]))
            premultiplied = EXTRASAMPLE.ASSOCALPHA in page.extrasamples
            return over_white(np.dstack([rgb, alpha]), premultiplied=premultiplied)
        return rgb


def _from_ycbcr(samples: Array) -> RGB:
    return cv2.cvtColor(np.ascontiguousarray(samples[..., [0, 2, 1]]), cv2.COLOR_YCrCb2RGB)


def _left_unconverted(data: bytes) -> bool:
    """Whether OpenJPEG returns this YCbCr tile as it is stored.

    A bare codestream names no color space, and is taken for YCbCr only if its chroma is subsampled
    (byte 46, in the SIZ segment) or it asks for the color transform (in the COD segment).
    """
    if data[:4] != b"\xff\x4f\xff\x51":
        return False
    return data[46] == 1 and not data[data.index(b"\xff\x52", 51) + 8]

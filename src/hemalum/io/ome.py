"""Tiled, pyramidal OME-TIFF, written as the tiles finish.

The levels are SubIFDs of the one image, as the OME-TIFF specification has them and as Bio-Formats,
and so QuPath, reads them. tifffile writes the directories and the XML. The tiles are appended
here, since it takes them only level by level: a slide would be analyzed twice, or held whole.
"""

import re
import uuid
from collections.abc import Iterable
from pathlib import Path
from typing import Any, BinaryIO, Literal, NamedTuple, TypeAlias

import cv2
import imagecodecs
import numpy as np
import simplejpeg
import tifffile
from numpy.typing import DTypeLike

from hemalum.core.arrays import Array, Box, Color
from hemalum.io.files import atomic

Kind: TypeAlias = Literal["labels", "rgb", "lossless-rgb"]

TILE = 512
_FACTOR = 4  # between levels, so that all the reduced ones add a fifteenth to the work
_JPEG_QUALITY = 90
_ENCODINGS: dict[Kind, dict[str, Any]] = {
    "labels": {"photometric": "minisblack", "compression": "zlib"},
    "rgb": {"photometric": "ycbcr", "compression": "jpeg", "subsampling": (2, 2)},
    "lossless-rgb": {"photometric": "rgb", "compression": "zlib", "predictor": True},
}
_NOT_XML = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")


class EncodedTile(NamedTuple):
    """A work tile, compressed and ready to append."""

    pieces: dict[tuple[int, int], bytes]  # by TIFF tile row and column in it; blank ones left out
    reduced: Array  # its pixels for the next level


def id_dtype(count: int) -> np.dtype[Any]:
    """A type that holds ids up to `count` exactly. QuPath opens floats, not 32-bit integers."""
    return np.dtype(np.uint16 if count < 2**16 else np.float32 if count <= 2**24 else np.uint32)


def encode_tile(pixels: Array, *, kind: Kind, fill: int | Color = 0) -> EncodedTile:
    """Do nearly all the work of writing one tile, on any thread, without the interpreter lock."""
    height, width = pixels.shape[:2]
    pieces = {}
    for top in range(0, height, TILE):
        for left in range(0, width, TILE):
            piece = pixels[top : top + TILE, left : left + TILE]
            if not ((piece[0] == fill).all() and (piece == fill).all()):
                pieces[top // TILE, left // TILE] = _compress(_padded(piece, TILE), kind)
    whole = _padded(pixels, _FACTOR)
    if kind == "labels":  # a mean of labels would be another label
        return EncodedTile(pieces, whole[_FACTOR // 2 :: _FACTOR, _FACTOR // 2 :: _FACTOR].copy())
    for _ in range(2):  # OpenCV halves many times faster than it quarters
        whole = cv2.resize(whole, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return EncodedTile(pieces, whole)


def write_pyramid(
    path: Path,
    tiles: Iterable[tuple[Box, Array | EncodedTile | None]],
    *,
    width: int,
    height: int,
    mpp: float | None,
    kind: Kind,
    fill: int | Color = 0,
    name: str = "",
    dtype: DTypeLike = np.uint8,
) -> None:
    """Write an image of any size, holding no more than a row of reduced tiles.

    Parameters
    ----------
    tiles
        Boxes on a grid whose step is a multiple of 512, cut short at the image's far edges, best in
        raster order. Each comes with its pixels, with `encode_tile` of them (already as `dtype`),
        or with None for all `fill`. Boxes that never come are `fill` too.
    mpp
        The pixel size in µm, if known.
    kind
        Labels are lossless, and their levels take the nearest pixel. "rgb" is JPEG of quality 90.
    """
    dtype = np.dtype(dtype)
    blank = np.full((TILE, TILE) if kind == "labels" else (TILE, TILE, 3), fill, dtype)
    sizes = [(width, height)]
    while max(sizes[-1]) > 2 * TILE:
        sizes.append((-(-sizes[-1][0] // _FACTOR), -(-sizes[-1][1] // _FACTOR)))
    with atomic(path) as partial:
        _write_directories(partial, sizes, blank, kind, mpp, name)
        with partial.open("ab") as file:
            # Every blank tile points at these bytes, so glass costs neither time nor space.
            shared = _append(file, _compress(blank, kind))
            levels: list[_Level] = []
            for size in reversed(sizes):
                coarser = levels[0] if levels else None
                levels.insert(0, _Level(file, size, coarser, kind, fill, blank, shared))
            for box, tile in tiles:
                if isinstance(tile, np.ndarray):
                    tile = encode_tile(tile.astype(dtype, copy=False), kind=kind, fill=fill)
                levels[0].add(box, tile)
            for level in levels:
                level.flush()
        with tifffile.TiffFile(partial, mode="r+", is_ome=False) as tiff:
            first = tiff.pages.first
            for page, level in zip([first, *(first.pages or ())], levels, strict=True):
                offsets, counts = level.places.reshape(-1, 2).T.tolist()
                page.aspage().tags["TileOffsets"].overwrite(offsets, dtype="Q")
                page.aspage().tags["TileByteCounts"].overwrite(counts, dtype="I")


class _Level:
    """Appends one level's tiles, and builds the tiles of the next from them."""

    def __init__(
        self,
        file: BinaryIO,
        size: tuple[int, int],
        coarser: "_Level | None",
        kind: Kind,
        fill: int | Color,
        blank: Array,
        shared: tuple[int, int],
    ) -> None:
        self.file, self.coarser, self.kind, self.fill, self.blank = file, coarser, kind, fill, blank
        self.bounds = Box(0, 0, *size)
        self.places = np.full((-(-size[1] // TILE), -(-size[0] // TILE), 2), shared, np.int64)
        self.pending: dict[Box, Array] = {}
        self.received: dict[Box, int] = {}  # pixels so far, of each unfinished tile

    def add(self, box: Box, tile: EncodedTile | None) -> None:
        if box.x % TILE or box.y % TILE:
            raise ValueError(f"{box} is not on the grid of {TILE} pixels")
        box = box.clipped(self.bounds)
        for (row, column), data in tile.pieces.items() if tile else ():
            self.places[box.y // TILE + row, box.x // TILE + column] = _append(self.file, data)
        if self.coarser:
            reduced = tile.reduced if tile and tile.pieces else None
            self.coarser.paste(Box(*(-(-side // _FACTOR) for side in box)), reduced)

    def paste(self, box: Box, pixels: Array | None) -> None:
        for y in range(box.y // TILE * TILE, box.bottom, TILE):
            for x in range(box.x // TILE * TILE, box.right, TILE):
                tile = Box(x, y, TILE, TILE).clipped(self.bounds)
                part = box.clipped(tile)
                if pixels is not None:
                    if tile not in self.pending:
                        self.pending[tile] = self.blank[: tile.height, : tile.width].copy()
                    source = pixels[part.relative_to(box).slices]
                    self.pending[tile][part.relative_to(tile).slices] = source
                self.received[tile] = self.received.get(tile, 0) + part.width * part.height
                if self.received[tile] == tile.width * tile.height:
                    self._finish(tile)

    def flush(self) -> None:
        for tile in list(self.received):
            self._finish(tile)

    def _finish(self, tile: Box) -> None:
        del self.received[tile]
        if (pixels := self.pending.pop(tile, None)) is None:
            self.add(tile, None)
        else:
            self.add(tile, encode_tile(pixels, kind=self.kind, fill=self.fill))


def _append(file: BinaryIO, data: bytes) -> tuple[int, int]:
    return file.tell(), file.write(data)


def _padded(pixels: Array, multiple: int) -> Array:
    """Sides rounded up by repeating the edge, which keeps JPEG from ringing there."""
    extra = [(0, -side % multiple) for side in pixels.shape[:2]]
    if extra == [(0, 0), (0, 0)]:
        return pixels
    return np.pad(pixels, extra + [(0, 0)] * (pixels.ndim - 2), mode="edge")


def _compress(tile: Array, kind: Kind) -> bytes:
    tile = np.ascontiguousarray(tile)
    if kind == "rgb":
        # Chroma must be subsampled: Bio-Formats converts other YCbCr to RGB twice.
        return simplejpeg.encode_jpeg(tile, _JPEG_QUALITY, colorsubsampling="420")
    if kind == "lossless-rgb":
        tile = imagecodecs.delta_encode(tile, axis=1)  # TIFF's horizontal predictor
    return bytes(imagecodecs.zlibng_encode(tile.tobytes(), 2))


def _write_directories(
    path: Path, sizes: list[tuple[int, int]], blank: Array, kind: Kind, mpp: float | None, name: str
) -> None:
    """A whole TIFF but for its tiles, which are appended and then listed."""
    with tifffile.TiffWriter(path, bigtiff=True, ome=False, shaped=False) as writer:
        for level, (width, height) in enumerate(sizes):
            per_cm = 1e4 / (float(mpp) * _FACTOR**level) if mpp else 1
            writer.write(
                (b"" for _ in range(-(-width // TILE) * -(-height // TILE))),
                shape=(height, width, *blank.shape[2:]),
                dtype=blank.dtype,
                tile=(TILE, TILE),
                subifds=None if level else len(sizes) - 1,
                subfiletype=1 if level else 0,
                description=None if level else _ome_xml(width, height, blank, mpp, name),
                resolution=(per_cm, per_cm),
                resolutionunit="centimeter" if mpp else "none",
                software="hemalum",
                **_ENCODINGS[kind],
            )


def _ome_xml(width: int, height: int, blank: Array, mpp: float | None, name: str) -> bytes:
    shape, name = (height, width, *blank.shape[2:]), _NOT_XML.sub("\ufffd", name)
    size = {"PhysicalSizeX": float(mpp), "PhysicalSizeY": float(mpp)} if mpp else {}
    # By default the UUID is new each time, and a rerun would not give the same bytes.
    xml = tifffile.OmeXml(Creator="hemalum", UUID=str(uuid.uuid5(uuid.NAMESPACE_OID, name)))
    stored = (1, 1, 1, height, width, blank.size // TILE**2)
    xml.addimage(blank.dtype, shape, stored, axes="YXS"[: blank.ndim], Name=name, **size)
    # TIFF text is ASCII, so other letters become character references.
    return xml.tostring(declaration=True).encode("ascii", "xmlcharrefreplace")

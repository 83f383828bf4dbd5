"""Slides and folders of fields to time, built from real tissue in `HEMALUM_DATA`.

A slide is a mosaic of twelve fields, each in its eight turns and flips, with no glass between them.
It is stored as scanners store theirs: 256-pixel JPEG tiles, with levels at 1/4 and 1/16.
"""

import os
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import simplejpeg
import tifffile
from PIL import Image

from benchmarks.scale import FIELD, MPP
from hemalum.core.arrays import RGB, Box
from hemalum.io.files import atomic
from hemalum.slides.reader import open_slide

TILE = 256
QUALITY = 80


@cache
def fields(stain: str) -> list[RGB]:
    """MoNuSeg's twelve H&E images, or two quarters of each of six Ki-67 cores; then their turns."""
    data, found = Path(os.environ["HEMALUM_DATA"]), []
    if stain == "he":
        for path in sorted((data / "monuseg/images").iterdir()):
            rgb = np.asarray(Image.open(path).convert("RGB"))
            found.append(np.pad(rgb, [(0, FIELD - len(rgb))] * 2 + [(0, 0)], "reflect"))
    else:
        for path in sorted((data / "tmarker-cores/images").iterdir()):
            with open_slide(path) as core:
                middle = core.bounds(MPP / 0.23).width // 2
                corners = (middle - FIELD, middle)
                found += [core.read(Box(at, at, FIELD, FIELD), MPP / 0.23) for at in corners]
    turned = (np.rot90(f[::flip], turn) for flip in (1, -1) for turn in range(4) for f in found)
    return [np.ascontiguousarray(field) for field in turned]


def write_slide(path: Path, stain: str, across: int, down: int) -> None:
    """A slide of `across` x `down` fields."""
    description = f"Aperio Image Library\nmosaic|AppMag = 40|MPP = {MPP}"
    with atomic(path) as partial, tifffile.TiffWriter(partial, bigtiff=True) as tiff:
        for factor in (1, 4, 16):
            shape = (down * FIELD // factor, across * FIELD // factor, 3)
            tiff.write(
                _tiles(stain, across, down, factor),
                shape=shape,
                dtype="uint8",
                tile=(TILE, TILE),
                compression="jpeg",
                description=description,
                metadata=None,
            )
            if factor == 1:  # Aperio's second page is a thumbnail
                tiff.write(fields(stain)[0][::8, ::8], description=description, metadata=None)


def write_images(folder: Path, stain: str, count: int) -> None:
    """A folder of 640-pixel fields."""
    partial = folder.with_suffix(".partial")
    partial.mkdir(parents=True, exist_ok=True)
    for index in range(count):
        field, start = fields(stain)[index % len(fields(stain))], index // len(fields(stain))
        image = Image.fromarray(field[start : start + 640, :640])
        image.save(partial / f"{index}.png", compress_level=1)
    partial.rename(folder)


def _tiles(stain: str, across: int, down: int, factor: int) -> Iterator[bytes]:
    side = FIELD // factor
    shrunk = [cv2.resize(f, (side, side), interpolation=cv2.INTER_AREA) for f in fields(stain)]
    span = max(1, TILE // side)  # fields along a tile's side

    @cache
    def encoded(first: int, x: int, y: int) -> bytes:
        rows = [[first + r * across + c for c in range(span)] for r in range(span)]
        block = np.vstack([np.hstack([shrunk[i % len(shrunk)] for i in row]) for row in rows])
        tile = np.ascontiguousarray(block[y : y + TILE, x : x + TILE])
        return simplejpeg.encode_jpeg(tile, QUALITY, colorsubsampling="420")

    for y in range(0, down * side, TILE):
        for x in range(0, across * side, TILE):
            yield encoded((y // side * across + x // side) % len(shrunk), x % side, y % side)


if __name__ == "__main__":
    target, kind, *counts = sys.argv[1:]
    if len(counts) == 2:
        write_slide(Path(target), kind, int(counts[0]), int(counts[1]))
    else:
        write_images(Path(target), kind, int(counts[0]))

"""The part of an image that is on the screen, and the viewer's tiles."""

import math
from typing import NamedTuple

from hemalum.core.arrays import Array, Box
from hemalum.core.errors import HemalumError
from hemalum.slides.reader import Slide

TILE = 512  # pixels a side of what the viewer asks for


class Viewport(NamedTuple):
    """What is on the screen, in full-resolution pixels; `downsample` make one screen pixel."""

    left: float
    top: float
    right: float
    bottom: float
    downsample: float

    def box(self, slide: Slide, downsample: float, *, most: int, align: int = 1) -> Box:
        """This field in the grid shrunk by `downsample`; its middle if over `most` pixels."""
        whole = slide.bounds(downsample)
        x, y = (max(0, edge / downsample) for edge in (self.left, self.top))
        width = min(whole.width, self.right / downsample) - x
        height = min(whole.height, self.bottom / downsample) - y
        if width <= 0 or height <= 0:
            raise HemalumError("the image is out of view")
        trim = max(0, 1 - math.sqrt(most / (width * height))) / 2
        left, top = (
            int(at + trim * side) // align * align for at, side in ((x, width), (y, height))
        )
        right, bottom = math.ceil(x + (1 - trim) * width), math.ceil(y + (1 - trim) * height)
        return Box(left, top, right - left, bottom - top).clipped(whole)


class Raster(NamedTuple):
    """Labels for a box of the image shrunk by `downsample`. Numbers with no name are not shown."""

    labels: Array
    box: Box
    downsample: float
    names: dict[int, str]


def tile_box(width: int, height: int, level: int, column: int, row: int) -> Box:
    """A viewer's tile, cut short at the far edges, in the grid shrunk by 2 to the `level`."""
    whole = Box(0, 0, -(-width // 2**level), -(-height // 2**level))
    box = Box(column * TILE, row * TILE, TILE, TILE).clipped(whole)
    if not (box.width and box.height):
        raise HemalumError("that tile is outside the image")
    return box

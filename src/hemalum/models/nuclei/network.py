"""The default model of nuclei: a small 8-bit convolutional network, run by ONNX Runtime."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import cv2
import numpy as np

from hemalum.core.arrays import RGB, Array, Color, Patch
from hemalum.core.compiled import kernel
from hemalum.core.errors import HemalumError
from hemalum.core.spec import ModelSpec
from hemalum.models import onnx
from hemalum.models.nuclei.model import Mapper, NucleusMap
from hemalum.nuclei.separation import Rules
from hemalum.stains.density import density_table, optical_density

STRIDE = 8  # The network halves an image three times, so it takes sides in multiples of this.
MAX_GRAPH_BYTES = 32 * 2**20
# A counterstain paler than this optical density is darkened to it, by at most MAX_GAIN.
PALEST, MAX_GAIN = 0.1, 2.5
GAIN_PATCHES, LEAST_PIXELS = 8, 300  # to judge that by; a nucleus has about 150 pixels
# The network gives the depth in a nucleus itself, so no path need be followed to the rim.
RULES = Rules(reach=0.5, shallow=0.35, deep=0.6)


@dataclass(frozen=True, eq=False)
class NetworkModel:
    """A `NucleusModel` that serves H&E and H-DAB alike.

    Attributes
    ----------
    graph
        An ONNX graph, as uint8. It works on bytes, in cells of 2 x 2 pixels. Its input `cells`,
        1 x (H/2 + 1) x (W/2 + 1) x 12, holds the `input_table` levels of the image with a border
        of one pixel, by row, column and color. Its output `maps`, 1 x H/2 x W/2 x 4K, holds the K
        `outputs` by map, row and column.
    levels
        K x 256: the value that each output byte stands for.
    mpp
        The pixel size that it works at, in µm.
    standard_area
        The area of a typical nucleus, in µm².
    least_probability
        An object whose mean probability is no higher is not a nucleus.
    outputs
        The maps' names. The separation reads `probability` and `weight`, and measures any.
    """

    graph: Array
    levels: Array
    mpp: float
    standard_area: float
    least_probability: float
    outputs: tuple[str, ...] = ("probability", "weight")
    learned_from: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not (0.1 <= self.mpp <= 2 and 4 <= self.standard_area <= 400):
            raise ValueError("the pixel size or the standard area is out of range")
        shares = np.append(self.levels, self.least_probability)
        if self.levels.shape != (len(self.outputs), 256) or not (
            shares.min() >= 0 and shares.max() <= 1
        ):
            raise ValueError("probabilities and weights must lie from 0 to 1, 256 of each")
        if self.graph.dtype != np.uint8 or self.graph.size > MAX_GRAPH_BYTES:
            raise ValueError(f"the network must be at most {MAX_GRAPH_BYTES >> 20} MB of bytes")
        if not {"probability", "weight"} <= set(self.outputs):
            raise ValueError("the outputs must include a probability and a weight")
        blank = np.zeros((STRIDE + 1, STRIDE + 1, 12), np.uint8)
        _run(onnx.session(self.graph.tobytes()), blank, len(self.outputs))

    @property
    def spec(self) -> ModelSpec:
        return ModelSpec(self.mpp, "optical density", self.outputs, learned_from=self.learned_from)

    @property
    def classes(self) -> tuple[str, ...]:
        return ()

    def adapt(self, patches: Sequence[Patch], glass: Color) -> Mapper:
        """The map for a slide. Training covered most stains; only a very pale one is darkened."""
        mapper = partial(self._map, onnx.session(self.graph.tobytes()))
        sample = patches[:: max(1, len(patches) // GAIN_PATCHES)]
        gain = _gain(partial(mapper, input_table(glass)), sample, glass)
        return partial(mapper, input_table(glass, gain))

    def _map(self, session: Any, table: Array, rgb: RGB) -> NucleusMap:
        height, width = rgb.shape[:2]
        rows, columns = ((side + -side % STRIDE) // 2 + 1 for side in (height, width))
        cells = np.empty((rows, columns, 12), np.uint8)
        # One compiled form serves writable and read-only images alike.
        pixels = np.ascontiguousarray(rgb).view()
        pixels.flags.writeable = False
        _pack(pixels, table, cells)
        planes = _unpack(_run(session, cells, len(self.outputs)))[:, :height, :width]
        maps = map(cv2.LUT, planes, self.levels.astype(np.float32))
        named = dict(zip(self.outputs, maps, strict=True))
        nuclei = named.pop("probability"), named.pop("weight")
        return NucleusMap(*nuclei, None, self.least_probability, RULES, named)


def input_table(glass: Color, gain: float = 1.0) -> Array:
    """What the network sees for each 8-bit level: uint8, 256 x 3.

    Optical density is compressed, so that pale nuclei show and black ones carry no noise.
    """
    density = np.minimum(density_table(glass) * gain, 1.6)
    return np.round(78 * np.arcsinh(8 * density)).astype(np.uint8)


def _gain(mapper: Mapper, patches: Sequence[Patch], glass: Color) -> float:
    """How much to darken a slide, from the nuclei without DAB that show as it is."""
    pixels = [rgb[tissue & (mapper(rgb).probability > 0.5)] for rgb, tissue in patches]
    red, _, blue = optical_density(np.concatenate([np.zeros((0, 3), np.uint8), *pixels]), glass).T
    counterstain = red[(blue < 1.25 * red) & (blue < 0.7)]  # neither brown nor black
    if len(counterstain) < LEAST_PIXELS:
        return 1.0
    return float(np.clip(PALEST / np.median(counterstain), 1, MAX_GAIN))


@kernel
def _pack(rgb: RGB, table: Array, cells: Array) -> None:
    """Fill the cells with looked-up levels, repeating the image's edge beyond it."""
    height, width = rgb.shape[:2]
    for row in range(cells.shape[0]):
        upper, lower = rgb[min(max(2 * row - 1, 0), height - 1)], rgb[min(2 * row, height - 1)]
        for column in range(cells.shape[1]):
            left, right = min(max(2 * column - 1, 0), width - 1), min(2 * column, width - 1)
            for color in range(3):
                cells[row, column, color] = table[upper[left, color], color]
                cells[row, column, 3 + color] = table[upper[right, color], color]
                cells[row, column, 6 + color] = table[lower[left, color], color]
                cells[row, column, 9 + color] = table[lower[right, color], color]


def _unpack(cells: Array) -> Array:
    """The bytes of each map, K x H x W. The two bytes of a cell's row move as one number."""
    rows, columns, channels = cells.shape
    planes = np.empty((channels // 4, 2 * rows, columns), np.uint16)
    cv2.split(cells.view(np.uint16), [plane[row::2] for plane in planes for row in range(2)])
    return planes.view(np.uint8)


def _run(session: Any, cells: Array, outputs: int) -> Array:
    try:
        (maps,) = session.run(["maps"], {"cells": cells[None]})
    except Exception as error:
        cause = " ".join(str(error).split())[:200]
        raise HemalumError(f"the network failed to run ({cause})") from error
    shape = (1, cells.shape[0] - 1, cells.shape[1] - 1, 4 * outputs)
    if not (isinstance(maps, np.ndarray) and maps.shape == shape and maps.dtype == np.uint8):
        raise HemalumError("the network does not give its maps in the image's size")
    return maps[0]

"""The survey's model: three small networks, each an ONNX graph."""

from dataclasses import dataclass

import cv2
import numpy as np

from hemalum.core.arrays import RGB, Array, Color
from hemalum.models.onnx import session
from hemalum.models.survey.inputs import cover_input, palette, scale_input
from hemalum.stains.staining import KINDS, Stain, likeliest_stain

STRIDE = 16  # the cover network takes sides that are multiples of this
REACH = 32  # pixels; what lies further off hardly changes its answer
GLASS_UNIT = 10  # the palette network gives the glass's logarithm times this


@dataclass(frozen=True, eq=False)
class SurveyModel:
    """Tells what covers the glass, the stain and the lamp's color, and the pixel size."""

    cover_graph: Array
    palette_graph: Array
    scale_graph: Array

    def __post_init__(self) -> None:
        graphs = self.cover_graph, self.palette_graph, self.scale_graph
        if any(graph.dtype != np.uint8 for graph in graphs):
            raise ValueError("a graph must be bytes")

    def cover(self, overview: RGB) -> Array:
        """2 x H x W: each pixel's class in `hemalum.tissue.cover`, and its chance in percent."""
        height, width = overview.shape[:2]
        whole = cv2.copyMakeBorder(
            overview, 0, -height % STRIDE, 0, -width % STRIDE, cv2.BORDER_REFLECT
        )
        return _run(self.cover_graph, cover_input(whole)[None])[0, :, :height, :width]

    def stain_and_glass(self, colors: RGB, glass: Array | None) -> tuple[Stain, Color]:
        """From N x 3 colors of tissue, and that of the bare glass if some is in view."""
        features, white = palette(colors, glass)
        logits, brighter = np.split(_run(self.palette_graph, features[None])[0], [len(KINDS)])
        odds = np.exp(logits - logits.max())
        if glass is None:
            glass = (white * np.exp(brighter / GLASS_UNIT)).clip(1, 255)
        return likeliest_stain(odds), tuple(glass.tolist())

    def pixel_sizes(self, squares: RGB, glass: Color) -> tuple[Array, Array]:
        """The logarithm of each square's pixel size in µm, and the likely error of that."""
        sizes, log_errors = _run(self.scale_graph, scale_input(squares, glass)).T
        return sizes, np.exp(log_errors)


def _run(graph: Array, given: Array) -> Array:
    return session(graph.tobytes()).run(None, {"input": given})[0]

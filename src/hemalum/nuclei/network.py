"""The default model of nuclei: a small convolutional network, run by ONNX Runtime."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import cv2
import numpy as np

from hemalum.arrays import RGB, Array, Color, Patch
from hemalum.color.density import density_table
from hemalum.errors import HemalumError
from hemalum.nuclei.model import Mapper, NucleusMap

STRIDE = 8  # The network halves an image three times, so it takes sides in multiples of this.
MAX_GRAPH_BYTES = 32 * 2**20
# A graph names a file to read under the key "location", and only a Loop can run without end.
FORBIDDEN = {b"location": "refers to another file", b"Loop": "holds a loop"}


@dataclass(frozen=True, eq=False)
class NetworkModel:
    """A `NucleusModel` that serves H&E and H-DAB alike.

    Attributes
    ----------
    graph
        The bytes of an ONNX graph, as uint8. It takes `network_input`, 1 x 3 x H x W, and gives
        the probability and the grey weight, 1 x 2 x H x W.
    mpp
        The pixel size that it works at, in µm.
    standard_area
        The area of a typical nucleus, in µm².
    """

    graph: Array
    mpp: float
    standard_area: float

    def __post_init__(self) -> None:
        if not (0.1 <= self.mpp <= 2 and 4 <= self.standard_area <= 400):
            raise ValueError("the pixel size or the standard area is out of range")
        if self.graph.dtype != np.uint8 or self.graph.size > MAX_GRAPH_BYTES:
            raise ValueError(f"the network must be at most {MAX_GRAPH_BYTES >> 20} MB of bytes")
        _run(_session(self.graph.tobytes()), np.zeros((3, STRIDE, 2 * STRIDE), np.float32))

    @property
    def classes(self) -> tuple[str, ...]:
        return ()

    def adapt(self, patches: Sequence[Patch], glass: Color) -> Mapper:
        """The map for a slide. Training covered the range of stains, so the glass is enough."""
        return partial(_map, _session(self.graph.tobytes()), input_table(glass))


def input_table(glass: Color) -> Array:
    """What the network sees for each 8-bit level: float32, 3 x 256.

    Optical density is compressed, so that pale nuclei show and black ones carry no noise.
    """
    density = np.minimum(density_table(glass).T, 1.6)
    return np.ascontiguousarray(np.arcsinh(8 * density) / 2 - 0.6, np.float32)


def network_input(rgb: RGB, table: Array) -> Array:
    """An image through an `input_table`: float32, 3 x H x W."""
    planes = np.empty((3, *rgb.shape[:2]), np.float32)
    for levels, row, plane in zip(cv2.split(rgb), table, planes, strict=True):
        cv2.LUT(levels, row, dst=plane)
    return planes


def _map(session: Any, table: Array, rgb: RGB) -> NucleusMap:
    height, width = rgb.shape[:2]
    below, right = -height % STRIDE, -width % STRIDE
    if below or right:
        rgb = cv2.copyMakeBorder(rgb, 0, below, 0, right, cv2.BORDER_REPLICATE)
    probability, weight = _run(session, network_input(rgb, table))[:, :height, :width]
    return NucleusMap(np.ascontiguousarray(probability), np.ascontiguousarray(weight))


@lru_cache(maxsize=4)
def _session(graph: bytes) -> Any:
    """One session serves all threads, and each call runs on its caller's thread alone."""
    import onnxruntime

    for word, fault in FORBIDDEN.items():
        if word in graph:
            raise HemalumError(f"the network {fault}, which a model may not")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4
    options.add_session_config_entry("session.load_model_format", "ONNX")
    try:
        return onnxruntime.InferenceSession(
            graph, options, providers=["CPUExecutionProvider"], enable_fallback=False
        )
    except Exception as error:  # ONNX Runtime's errors share no narrower base.
        raise HemalumError("the network is damaged, or needs a newer ONNX Runtime") from error


def _run(session: Any, planes: Array) -> Array:
    try:
        (maps,) = session.run(["maps"], {"density": planes[None]})
    except Exception as error:
        cause = " ".join(str(error).split())[:200]
        raise HemalumError(f"the network failed to run ({cause})") from error
    shape = (1, 2, *planes.shape[1:])
    fits = isinstance(maps, np.ndarray) and maps.shape == shape and maps.dtype == np.float32
    if not (fits and maps.min() >= 0 and maps.max() <= 1):
        raise HemalumError("the network does not give two maps, from 0 to 1, of the image's size")
    return maps[0]

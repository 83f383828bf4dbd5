"""An open image, and what is learned of it once while a person works on it."""

import math
import threading
from functools import lru_cache

import numpy as np
import simplejpeg

from hemalum.annotator.editing.viewport import Viewport, tile_box
from hemalum.core.arrays import RGB, Array, Box
from hemalum.core.cells import CellTable
from hemalum.core.errors import HemalumError
from hemalum.learn.finder import Finder
from hemalum.models.nuclei.model import NucleusModel
from hemalum.pipeline.context import SlideContext
from hemalum.pipeline.detection import ALIGN, Seen
from hemalum.pipeline.job import Run
from hemalum.slides.reader import Slide

MAX_SCREEN_PIXELS = 1_500_000
MAX_FIELD_PIXELS = 6_000_000  # a camera's field, on which a whole command is run while one waits
MAX_NUCLEUS_PIXELS = 1600**2  # working pixels of a field in which nuclei are found while one waits


class FieldDetector(Finder):
    """A detector for the field on the screen."""

    _last: tuple[NucleusModel, Box, Seen] | None = None  # retraining asks for one field again

    def field(self, viewport: Viewport) -> Box:
        slide, downsample = self.context.slide, self.context.downsample
        return viewport.box(slide, downsample, most=MAX_NUCLEUS_PIXELS, align=ALIGN)

    def nuclei_in(self, box: Box) -> tuple[CellTable, Array]:
        """The nuclei in and around a box of working pixels, and which of them lie in it."""
        if not self.context.wants(box, self.context.downsample):
            return self.none, np.zeros(0, bool)
        if (last := self._last) is None or last[0] is not self.model or last[1] != box:
            last = self._last = self.model, box, self.see(box)
        return last[2].nuclei, last[2].owned


class OpenImage:
    """Thread-safe; two threads that ask for the same thing at once may both work it out."""

    def __init__(self, slide: Slide, model: NucleusModel, workers: int | None) -> None:
        self.slide, self.view = slide, SlideContext(slide)
        self._model, self._workers = model, workers
        self._lock = threading.Lock()
        self._detectors: list[FieldDetector] = []  # of the usual model, and of the last other one
        self._read = lru_cache(2)(slide.read)  # a slider asks for one field again and again

    def tile(self, level: int, column: int, row: int) -> bytes:
        """A JPEG of the image shrunk by 2 to the power of `level`."""
        box = tile_box(self.slide.width, self.slide.height, level, column, row)
        pixels = np.ascontiguousarray(self.slide.read(box, 2**level))
        return simplejpeg.encode_jpeg(pixels, 92, colorsubsampling="444")

    @property
    def is_field(self) -> bool:
        return self.slide.width * self.slide.height <= MAX_FIELD_PIXELS

    def screen(self, viewport: Viewport, *, sharp: bool = False) -> tuple[RGB, Box, float]:
        """The visible pixels at about the screen's resolution, their box and its downsample.

        With `sharp`, as near to full resolution as one can wait for: shrinking blends colors.
        """
        downsample = 1 if sharp else _level_of(viewport.downsample)
        while True:
            box = viewport.box(self.slide, downsample, most=2**62)
            if box.width * box.height <= (MAX_FIELD_PIXELS if sharp else MAX_SCREEN_PIXELS):
                return self._read(box, downsample), box, downsample
            downsample *= 2

    def color_at(self, x: float, y: float, downsample: float) -> list[int]:
        """The pixel that is seen at a place."""
        if not (0 <= x < self.slide.width and 0 <= y < self.slide.height):
            raise HemalumError("click on the image")
        downsample = _level_of(downsample)
        box = Box(int(x / downsample), int(y / downsample), 1, 1)
        return self.slide.read(box, downsample)[0, 0].tolist()

    def detector(self, model: NucleusModel | None = None) -> FieldDetector:
        """For the model that `annotate` was started with, unless another is given."""
        with self._lock:
            if not self._detectors:
                self._detectors = [FieldDetector(self.slide, self._model, Run(self._workers))]
            if model is not None and self._detectors[-1].model is not model:
                self._detectors[1:] = [self._detectors[0].with_model(model)]
            return self._detectors[0 if model is None else -1]


def _level_of(downsample: float) -> float:
    """The power of two that the viewer shows at a downsample."""
    return 2.0 ** math.floor(math.log2(max(1, downsample)))

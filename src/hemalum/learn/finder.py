"""The nuclei in the labeled part of an image, just as `hemalum nuclei` finds them."""

import numpy as np
import shapely

from hemalum.core.arrays import Array
from hemalum.core.cells import CellTable
from hemalum.core.errors import HemalumError
from hemalum.core.geometry import boxes_meeting, footprint
from hemalum.models.cell_types.model import CellTypeModel
from hemalum.models.nuclei.model import NucleusModel
from hemalum.pipeline.detection import TILE, Detector
from hemalum.pipeline.job import Run
from hemalum.pipeline.tiles import grid
from hemalum.slides.reader import Slide

REACH = 25.0  # µm beyond the labels, so that a nucleus on their edge is found


class Finder(Detector):
    """Keeps the tiles that it has run, so that training again after an edit runs none twice."""

    def __init__(
        self, slide: Slide, model: NucleusModel, run: Run, types: CellTypeModel | None = None
    ) -> None:
        """Nuclei are typed by `types`, or else the shipped model, and keep its `FEATURES`."""
        super().__init__(slide, model, run)
        self.types = types or self.types
        self._measures = [self.types.adapt(self.context.staining, features=True)]

    def around(self, extent: shapely.Geometry | None, run: Run) -> CellTable:
        """The nuclei in `extent`, or in the whole image, and their neighbors."""
        if extent is not None and extent.is_empty:
            raise HemalumError("its annotations leave out the whole image")
        context, downsample = self.context, self.context.downsample
        area = footprint(context.slide.bounds()) if extent is None else extent
        area = area.buffer(REACH / self.mpp, quad_segs=2)
        tiles = boxes_meeting(grid(context.slide.bounds(downsample), TILE), [area], downsample)
        tiles = [box for box in tiles if context.wants(box, downsample)]
        nuclei = self.kept(tiles, run)
        return nuclei.select(shapely.intersects_xy(area, nuclei.x, nuclei.y))


def centers(nuclei: CellTable) -> Array:
    return np.column_stack([nuclei.x, nuclei.y])

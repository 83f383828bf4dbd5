"""The tiles of jobs that find nuclei."""

import copy
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple, Self, TypeAlias

import cv2
import numpy as np

from hemalum.core.arrays import Array, Box, Mask
from hemalum.core.cells import CellTable
from hemalum.core.errors import UsageError
from hemalum.core.measure import Measure, Tile
from hemalum.core.raster import spans_inside
from hemalum.io.models import load_model
from hemalum.models.nuclei.model import NucleusModel
from hemalum.pipeline.context import SlideContext
from hemalum.pipeline.detect import MARGIN, detect
from hemalum.pipeline.job import Run
from hemalum.pipeline.pixel_size import estimated_mpp, working_downsample
from hemalum.pipeline.selection import Selection
from hemalum.pipeline.tiles import grid, sample_boxes
from hemalum.pipeline.within import EVERYTHING, Scope
from hemalum.slides.reader import Slide
from hemalum.stains.vectors import is_dust, is_gray_or_green, is_green_ink

TILE = 1536  # working pixels; the margin adds an eighth to the work
ALIGN = 32  # a multiple of every model's stride, so that all tiles see the same pixel grid
SAMPLE_TILES = 8

Step: TypeAlias = Callable[[CellTable], CellTable]


class Batch(NamedTuple):
    """The cells of one tile that lie in the chosen area, in full-resolution pixels."""

    cells: CellTable
    members: dict[int, Array]  # the rows in each part of the selection


class Seen(NamedTuple):
    nuclei: CellTable  # with those of the margin, which are their neighbors
    owned: Mask


class Detector:
    """A nucleus model fitted to one slide. `own_measure` sees full-resolution pixels."""

    def __init__(
        self,
        slide: Slide,
        model: NucleusModel,
        run: Run,
        scope: Scope = EVERYTHING,
        own_measure: Measure | None = None,
    ) -> None:
        mpp = slide.mpp or estimated_mpp(slide)
        self.mpp = mpp or model.mpp
        downsample = working_downsample(self.mpp, model)
        self.context: SlideContext = scope.survey(slide, run, mpp=mpp, downsample=downsample)
        self.run, self._own_measure = run, own_measure
        selection = self.context.selection
        self.types = (selection and selection.type_model) or load_model("cell-types", "cell-types")
        self._measures = [self.types.adapt(self.context.staining)]
        self._is_he = self.context.staining == "H&E"
        self._use(model)

    def with_model(self, model: NucleusModel) -> Self:
        """Another model on the same slide, with no new survey where the scale is the same."""
        if working_downsample(self.mpp, model) != self.context.downsample:
            return type(self)(self.context.slide, model, self.run)
        other = copy.copy(self)
        other._use(model)
        return other

    def _use(self, model: NucleusModel) -> None:
        self.model = model
        self._mapper = model.adapt(self.context.patches, self.context.tissue.glass)
        self._kept: dict[Box, Seen] = {}

    @property
    def sample(self) -> CellTable:
        """The nuclei of a seeded sample of tiles, whatever is selected."""
        return self.kept(self._sample_tiles, Run(self.run.workers))

    @cached_property
    def _sample_tiles(self) -> list[Box]:
        """Each core of a tissue array has one, and so do the largest pieces of any slide."""
        context, tissue, downsample = self.context, self.context.tissue, self.context.downsample
        boxes = sample_boxes(
            context.slide, tissue, downsample=downsample, size=TILE, count=SAMPLE_TILES
        )
        sizes = np.bincount(context.pieces.labels[tissue.mask])[1:]
        for index in np.argsort(-sizes, kind="stable")[: None if context.tma else SAMPLE_TILES]:
            piece = context.pieces.rows[index]
            x, y = (int(piece[axis] / downsample) // TILE * TILE for axis in "xy")
            box = Box(x, y, TILE, TILE).clipped(context.slide.bounds(downsample))
            if box not in boxes and tissue.touches(box, downsample):
                boxes.append(box)
        return boxes

    @property
    def none(self) -> CellTable:
        """A table with all the columns and no rows."""
        return self._find(np.full((ALIGN, ALIGN, 3), 255, np.uint8)).select(slice(0))

    def kept(self, tiles: Sequence[Box], run: Run) -> CellTable:
        """The nuclei that some tiles own. These tiles are remembered, and not run again."""
        new = [box for box in tiles if box not in self._kept]
        self._kept.update(zip(new, run.map(self.see, new), strict=True))
        owned = [nuclei.select(owned) for nuclei, owned in map(self.see, tiles)]
        return CellTable.concatenate(owned or [self.none])

    def batches(self, step: Step | None = None) -> Iterator[Batch]:
        """Each tile's cells in raster order, after `step`. There is always at least one batch."""
        context, selection = self.context, self.context.selection

        def finish(batch: Batch) -> Batch:
            cells = self._with_own_measure(batch.cells)
            if self.model.classes:
                cells = cells.with_category("class", cells.class_index, self.model.classes)
            return Batch(step(cells) if step else cells, batch.members)

        tiles = grid(context.slide.bounds(context.downsample), TILE)
        if not (wanted := [box for box in tiles if context.wants(box, context.downsample)]):
            return iter([finish(Batch(self.none, {}))])
        area = context.area or 0
        return self.run.map(lambda box: finish(self._batch(box, selection)), wanted, area)

    def _batch(self, box: Box, selection: Selection | None) -> Batch:
        nuclei, counted = self.see(box)
        if selection is None:
            return Batch(nuclei.select(counted), {})
        members = {part: rows[counted[rows]] for part, rows in selection.members(nuclei).items()}
        counted = np.zeros_like(counted)
        for rows in members.values():
            counted[rows] = True
        place = counted.cumsum() - 1
        return Batch(nuclei.select(counted), {part: place[rows] for part, rows in members.items()})

    def _with_own_measure(self, cells: CellTable) -> CellTable:
        if self._own_measure is None:
            return cells
        slide, points = self.context.slide, cells.outlines.values
        box = Box(*cv2.boundingRect(points)) if len(points) else Box(0, 0, 1, 1)
        box = box.clipped(slide.bounds())
        placed, spans = cells.moved(-box.x, -box.y), spans_inside(cells.outlines, box)
        tile = Tile(slide.read(box), self.context.tissue.glass, self.mpp, placed, spans)
        columns = self._own_measure(tile)
        if taken := columns.keys() & {*cells.columns, "id", "grade", "class"}:
            raise UsageError(f"there is already a column {min(taken)}; rename that measure")
        return cells.with_columns(**columns)

    def see(self, box: Box) -> Seen:
        """The nuclei in and around a box of working pixels, and which of them it owns."""
        if box in self._kept:
            return self._kept[box]
        slide, tissue, downsample = self.context.slide, self.context.tissue, self.context.downsample
        window = self._around_tissue(box).grown(MARGIN).clipped(slide.bounds(downsample))
        found = self._find(
            tissue.without_padding(slide.read(window, downsample), window, downsample)
        )
        owned = found.centered_in(box.relative_to(window))
        nuclei = found.moved(window.x, window.y, downsample)
        real = tissue.at(tissue.mask, nuclei.x, nuclei.y) & ~is_green_ink(*nuclei.density.T)
        real &= ~is_dust(nuclei.density, nuclei.surround)
        if self._is_he:
            real &= ~is_gray_or_green(*nuclei.density.T)
        real &= (nuclei.x < slide.width) & (nuclei.y < slide.height)
        return Seen(nuclei.select(real), owned[real])

    def _find(self, rgb: Array) -> CellTable:
        tile = detect(rgb, self._mapper(rgb), self.model, self.context.tissue.glass)
        return tile.measured(self._measures).cells

    def _around_tissue(self, box: Box) -> Box:
        """The part of a tile that holds its tissue."""
        tissue, downsample = self.context.tissue, self.context.downsample
        cells = tissue.cells(box, downsample)
        x, y, width, height = cv2.boundingRect(tissue.mask[cells.slices].view(np.uint8))
        near = np.array([cells.x + x, cells.y + y])
        steps = tissue.downsample / downsample / ALIGN
        start = np.floor(near * steps).astype(int) * ALIGN
        end = np.ceil((near + np.array([width, height])) * steps).astype(int) * ALIGN
        return Box(*start.tolist(), *(end - start).tolist()).clipped(box)

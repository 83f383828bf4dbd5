"""The tiles of jobs that find nuclei."""

import copy
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple, Self, TypeAlias

import cv2
import numpy as np

from hemalum.core.arrays import Array, Box, Mask, Patch
from hemalum.core.cells import CellTable
from hemalum.core.errors import UsageError
from hemalum.core.measure import Measure, Tile
from hemalum.core.raster import spans_inside
from hemalum.io.models import load_model
from hemalum.io.nucleus_files import LATE
from hemalum.models.cell_types.model import CellTypeModel
from hemalum.models.nuclei.model import NucleusModel
from hemalum.pipeline.context import SlideContext
from hemalum.pipeline.detect import MARGIN, detect
from hemalum.pipeline.drawn_tumor import surroundings
from hemalum.pipeline.job import Run
from hemalum.pipeline.pixel_size import working_downsample
from hemalum.pipeline.selection import Selection
from hemalum.pipeline.stained_area import Lattice, count_stained
from hemalum.pipeline.tally import Counts
from hemalum.pipeline.tiles import grid, sample_boxes
from hemalum.pipeline.within import EVERYTHING, Scope
from hemalum.slides.reader import Slide

TILE = 1536  # working pixels; the margin adds an eighth to the work
ALIGN = 32  # a multiple of every model's stride, so that all tiles see the same pixel grid
SAMPLE_TILES = 8

Step: TypeAlias = Callable[[CellTable], CellTable]


class Batch(NamedTuple):
    """The cells of one tile that lie in the chosen area, in full-resolution pixels."""

    cells: CellTable
    members: dict[int, Array]  # the rows in each part of the selection
    stained: Counts | None = None  # of `count_stained`, in an immunostain


class Seen(NamedTuple):
    nuclei: CellTable  # with those of the margin, which are their neighbors
    owned: Mask
    lattice: Lattice | None = None


def shipped_types() -> CellTypeModel:
    return load_model("cell-types", "cell-types")


class Detector:
    """A nucleus model fitted to one slide. `own_measure` sees full-resolution pixels."""

    margin: float | None = None  # µm
    _around: Selection | None = None

    def __init__(
        self,
        slide: Slide,
        model: NucleusModel,
        run: Run,
        scope: Scope = EVERYTHING,
        own_measure: Measure | None = None,
    ) -> None:
        context = SlideContext(slide, tma=scope.tma, workers=run.workers)
        self.mpp = context.mpp or model.mpp
        context.downsample = working_downsample(self.mpp, model)
        self.context = context.within(scope.select(context))
        self.run, self._own_measure = run, own_measure
        selection = self.context.selection
        self.types = (selection and selection.type_model) or shipped_types()
        self._measures = [self.types.adapt(self.context.staining)]
        self._use(model)

    def with_model(self, model: NucleusModel) -> Self:
        """Another model on the same slide, with no new survey where the scale is the same."""
        if working_downsample(self.mpp, model) != self.context.downsample:
            return type(self)(self.context.slide, model, self.run)
        other = copy.copy(self)
        other._use(model)
        return other

    def within(self, scope: Scope, run: Run) -> "Detector":
        """The same for another area. With the same types, no survey or sample is repeated."""
        other, selection = copy.copy(self), scope.select(self.context)
        if selection and selection.type_model:
            return Detector(self.context.slide, self.model, run, scope)
        other.context, other.run = self.context.within(selection), run
        return other

    def with_margin(self, margin: float | None) -> Self:
        """The same, for zones. It also gives the cells around a drawn tumor, as `_outside`."""
        other = copy.copy(self)
        other.margin, other._around = margin, None
        if margin:
            other._around = surroundings(self.context, margin, self.mpp)
        return other

    def with_measures(self, measures: Sequence[Measure]) -> Self:
        """The same with more measures, which are taken after the types."""
        other = copy.copy(self)
        if measures:
            other._measures, other._kept, other._sample = [*self._measures, *measures], {}, None
        return other

    def with_sample(self, tiles: Sequence[Box]) -> Self:
        """The same with other tiles as its sample of the slide."""
        other = copy.copy(self)
        other._sample_tiles, other._sample = list(tiles), None
        return other

    def _use(self, model: NucleusModel) -> None:
        self.model = model
        context = self.context
        patches = [Patch(context.restain(rgb), tissue) for rgb, tissue in context.patches]
        self._mapper = model.adapt(patches, context.tissue.glass)
        self._kept: dict[Box, Seen] = {}
        self._sample: CellTable | None = None

    @property
    def sample(self) -> CellTable:
        """The nuclei of a seeded sample of tiles, whatever is selected."""
        if self._sample is None:
            self._sample = self.kept(self._sample_tiles, Run(self.run.workers))
        return self._sample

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
        blank = self._find(np.full((ALIGN, ALIGN, 3), 255, np.uint8))
        return blank.measured(self._measures).cells.select(slice(0))

    def kept(self, tiles: Sequence[Box], run: Run) -> CellTable:
        """The nuclei that some tiles own. These tiles are remembered, and not run again."""
        new = [box for box in tiles if box not in self._kept]
        self._kept.update(zip(new, run.map(self.see, new), strict=True))
        owned = [seen.nuclei.select(seen.owned) for seen in map(self.see, tiles)]
        return CellTable.concatenate(owned or [self.none])

    def tiles(self, size: int) -> list[Box]:
        """The squares of a grid that hold something to analyze, in raster order."""
        context = self.context
        squares = grid(context.slide.bounds(context.downsample), size)
        areas = [context, context.within(self._around)] if self._around else [context]
        return [box for box in squares if any(a.wants(box, context.downsample) for a in areas)]

    def batches(
        self, step: Step | None = None, tiles: Sequence[Box] | None = None
    ) -> Iterator[Batch]:
        """One or more batches: the cells of each of `tiles`, by default all, after `step`."""

        def finish(batch: Batch) -> Batch:
            cells = self._with_own_measure(batch.cells)
            cells = cells.with_columns(at_edge=self._at_edge(cells))
            if self.model.classes:
                cells = cells.with_category("class", cells.class_index, self.model.classes)
            return batch._replace(cells=step(cells) if step else cells)

        area = (self.context.area or 0) if tiles is None else 0
        if not (tiles := self.tiles(TILE) if tiles is None else tiles):
            return iter([finish(Batch(self.none, {}))])
        return self.run.map(lambda box: finish(self._batch(box)), tiles, area)

    def _batch(self, box: Box) -> Batch:
        nuclei, owned, lattice = self.see(box)
        stained = lattice and count_stained(lattice, self.context)
        cells, selection = nuclei.select(owned), self.context.selection
        if selection is None:
            return Batch(cells, {}, stained)
        inside = selection.inside(cells)
        if self._around:
            cells = cells.with_columns(_outside=~inside)
            inside = inside | self._around.inside(cells)
        cells = cells.select(inside)
        return Batch(cells, selection.members(cells), stained)

    def _at_edge(self, cells: CellTable) -> Mask:
        """Which nuclei the image's border cuts, so that their size and shape are not their own."""
        slide, reach = self.context.slide, self.context.downsample
        x, y = cells.outlines.values.T
        outer = (np.minimum(x, slide.width - x) < reach) | (np.minimum(y, slide.height - y) < reach)
        return np.logical_or.reduceat(outer, cells.outlines.offsets[:-1])

    def _with_own_measure(self, cells: CellTable) -> CellTable:
        if self._own_measure is None:
            return cells
        slide, points = self.context.slide, cells.outlines.values
        box = Box(*cv2.boundingRect(points)) if len(points) else Box(0, 0, 1, 1)
        box = box.clipped(slide.bounds())
        placed, spans = cells.moved(-box.x, -box.y), spans_inside(cells.outlines, box)
        tile = Tile(slide.read(box), self.context.tissue.glass, self.mpp, placed, spans)
        columns = self._own_measure(tile)
        if taken := columns.keys() & {*cells.columns, "id", *LATE}:
            raise UsageError(f"there is already a column {min(taken)}; rename that measure")
        return cells.with_columns(**columns)

    def see(self, box: Box) -> Seen:
        """The nuclei in and around a box of working pixels, and which of them it owns."""
        if box in self._kept:
            return self._kept[box]
        slide, tissue, downsample = self.context.slide, self.context.tissue, self.context.downsample
        own = self._around_tissue(box)
        window = own.grown(MARGIN).clipped(slide.bounds(downsample))
        rgb = tissue.without_padding(slide.read(window, downsample), window, downsample)
        rgb = self.context.restain(rgb)
        tile = self._find(rgb)
        x, y = (tile.cells.x + window.x) * downsample, (tile.cells.y + window.y) * downsample
        # What lies on glass or under ink is dropped first, so that it sways no cell's type.
        real = tissue.at(tissue.mask, x, y) & (x < slide.width) & (y < slide.height)
        found = (tile if real.all() else tile.select(real)).measured(self._measures).cells
        owned = found.centered_in(box.relative_to(window))
        lattice = None if self.context.staining == "H&E" else Lattice.of(rgb, window, own)
        return Seen(found.moved(window.x, window.y, downsample), owned, lattice)

    def _find(self, rgb: Array) -> Tile:
        return detect(rgb, self._mapper(rgb), self.model, self.context.tissue.glass)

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

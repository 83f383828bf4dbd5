"""The survey and the tiles of jobs that find nuclei."""

import copy
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self

import cv2
import numpy as np

from hemalum.core.arrays import Array, Box, Mask
from hemalum.core.cells import CellTable
from hemalum.models.nuclei.model import NucleusModel
from hemalum.pipeline.context import survey_slide
from hemalum.pipeline.detect import MARGIN, detect
from hemalum.pipeline.job import Run
from hemalum.pipeline.pieces import TissueArray
from hemalum.pipeline.pixel_size import estimated_mpp, working_downsample
from hemalum.pipeline.selection import Selection
from hemalum.pipeline.tiles import grid, sample_boxes
from hemalum.slides.reader import Slide
from hemalum.stains.vectors import is_dust, is_gray_or_green, is_green_ink

TILE = 1536  # working pixels; the margin adds an eighth to the work
ALIGN = 32  # a multiple of every model's stride, so that all tiles see the same pixel grid
SAMPLE_TILES = 8


class Batch(NamedTuple):
    """The counted nuclei of one tile, in full-resolution pixels."""

    nuclei: CellTable
    members: dict[int, Array]  # the rows in each part of the selection


class Seen(NamedTuple):
    nuclei: CellTable  # with those of the margin, which are their neighbors
    owned: Mask


class Detector:
    """A nucleus model fitted to one slide."""

    def __init__(
        self,
        slide: Slide,
        model: NucleusModel,
        run: Run,
        *,
        within: Any = None,
        classes: Sequence[str] = (),
        tma: TissueArray | None = None,
    ) -> None:
        mpp = slide.mpp or estimated_mpp(slide)
        self.mpp = mpp or model.mpp
        downsample = working_downsample(self.mpp, model)
        self.survey = survey_slide(
            slide, run, within=within, classes=classes, tma=tma, mpp=mpp, downsample=downsample
        )
        self.run, self._pieces_sampled = run, None if tma else SAMPLE_TILES
        self._is_he = self.survey.staining == "H&E"
        self._use(model)

    def with_model(self, model: NucleusModel) -> Self:
        """Another model on the same slide, with no new survey where the scale is the same."""
        if working_downsample(self.mpp, model) != self.survey.downsample:
            return type(self)(self.survey.slide, model, self.run)
        other = copy.copy(self)
        other._use(model)
        return other

    def _use(self, model: NucleusModel) -> None:
        self.model, self._mapper = model, model.adapt(self.survey.patches, self.survey.tissue.glass)
        self._kept: dict[Box, Seen] = {}

    @property
    def sample(self) -> CellTable:
        """The nuclei of a seeded sample of tiles, whatever is selected."""
        return self.kept(self._sample_tiles, Run(self.run.workers))

    @cached_property
    def _sample_tiles(self) -> list[Box]:
        """Each core of a tissue array has one, and so do the largest pieces of any slide."""
        survey, tissue, downsample = self.survey, self.survey.tissue, self.survey.downsample
        boxes = sample_boxes(
            survey.slide, tissue, downsample=downsample, size=TILE, count=SAMPLE_TILES
        )
        sizes = np.bincount(tissue.pieces[tissue.mask])[1:]
        for index in np.argsort(-sizes, kind="stable")[: self._pieces_sampled]:
            x, y = (int(survey.pieces[index][axis] / downsample) // TILE * TILE for axis in "xy")
            box = Box(x, y, TILE, TILE).clipped(survey.slide.bounds(downsample))
            if box not in boxes and tissue.touches(box, downsample):
                boxes.append(box)
        return boxes

    def kept(self, tiles: Sequence[Box], run: Run) -> CellTable:
        """The nuclei that some tiles own. These tiles are remembered, and not run again."""
        new = [box for box in tiles if box not in self._kept]
        self._kept.update(zip(new, run.map(self.see, new), strict=True))
        return CellTable.concatenate(
            [nuclei.select(owned) for nuclei, owned in map(self.see, tiles)]
        )

    def batches(self) -> Iterator[Batch]:
        """Each tile's nuclei, in raster order."""
        survey, selection = self.survey, self.survey.selection
        if selection and selection.of_cells:
            selection = selection.fitted(self.sample)
        tiles = grid(survey.slide.bounds(survey.downsample), TILE)
        wanted = [box for box in tiles if survey.wants(box, survey.downsample)]
        return self.run.map(lambda box: self._batch(box, selection), wanted, survey.area or 0)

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

    def see(self, box: Box) -> Seen:
        """The nuclei in and around a box of working pixels, and which of them it owns."""
        if box in self._kept:
            return self._kept[box]
        slide, tissue, downsample = self.survey.slide, self.survey.tissue, self.survey.downsample
        window = self._around_tissue(box).grown(MARGIN).clipped(slide.bounds(downsample))
        rgb = tissue.without_padding(slide.read(window, downsample), window, downsample)
        found = detect(rgb, self._mapper(rgb), self.model, tissue.glass)
        owned = found.centered_in(box.relative_to(window))
        nuclei = found.moved(window.x, window.y, downsample)
        real = tissue.at(tissue.mask, nuclei.x, nuclei.y) & ~is_green_ink(*nuclei.density.T)
        real &= ~is_dust(nuclei.density, nuclei.surround)
        if self._is_he:
            real &= ~is_gray_or_green(*nuclei.density.T)
        real &= (nuclei.x < slide.width) & (nuclei.y < slide.height)
        return Seen(nuclei.select(real), owned[real])

    def _around_tissue(self, box: Box) -> Box:
        """The part of a tile that holds its tissue."""
        tissue, downsample = self.survey.tissue, self.survey.downsample
        cells = tissue.cells(box, downsample)
        x, y, width, height = cv2.boundingRect(tissue.mask[cells.slices].view(np.uint8))
        near = np.array([cells.x + x, cells.y + y])
        steps = tissue.downsample / downsample / ALIGN
        start = np.floor(near * steps).astype(int) * ALIGN
        end = np.ceil((near + np.array([width, height])) * steps).astype(int) * ALIGN
        return Box(*start.tolist(), *(end - start).tolist()).clipped(box)

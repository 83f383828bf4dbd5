"""What is known of one slide as a whole. Tiles depend on this and their own pixels alone."""

import copy
import os
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from hemalum.core.arrays import RGB, Array, Box, Mask, Patch
from hemalum.models.survey.inputs import colors_in
from hemalum.pipeline.job import Row, Run
from hemalum.pipeline.pieces import Pieces, TissueArray, name_pieces
from hemalum.pipeline.pixel_size import estimate_mpp, size_checks
from hemalum.pipeline.selection import Selection
from hemalum.pipeline.survey import find_tissue, overview_downsample
from hemalum.pipeline.tiles import read_patch, sample_boxes
from hemalum.slides.reader import Slide
from hemalum.stains.immunostain import TYPICAL, Stains, stains_in_patches
from hemalum.stains.staining import Staining, stain_colors, stained_density
from hemalum.tissue.outline import NOMINAL_MPP, Tissue

Source: TypeAlias = str | os.PathLike[str] | Array | Slide


class SlideContext:
    """The glass, tissue, pieces, scale, stains and chosen area of a slide, each found once.

    Parameters
    ----------
    downsample
        The working scale, at which `patches` are read.
    any_stain
        Take no color for ink.
    """

    def __init__(
        self,
        slide: Slide,
        *,
        downsample: float = 1.0,
        tma: TissueArray | None = None,
        any_stain: bool = False,
        workers: int | None = None,
    ) -> None:
        self.slide, self.downsample = slide, downsample
        self.tma, self.workers, self._any_stain = tma, workers, any_stain
        self.selection: Selection | None = None
        #: What models and trainers have worked out here, under keys of their own.
        self.cache: dict[Any, Any] = {}

    @cached_property
    def mpp(self) -> float | None:
        """The slide's pixel size in µm, or else the estimate, if its tissue allows one."""
        return self.slide.mpp or estimate_mpp(self.slide, self._first_look, self.workers)

    @cached_property
    def tissue(self) -> Tissue:
        first, mpp = self._first_look, self.mpp
        if mpp is None or overview_downsample(self.slide, mpp) == first.downsample:
            return first
        return find_tissue(self.slide, mpp=mpp, any_stain=self._any_stain, workers=self.workers)

    @cached_property
    def pieces(self) -> Pieces:
        return name_pieces(self.tissue, self.slide.mpp, self.tma)

    @cached_property
    def patches(self) -> list[Patch]:
        """A seeded sample of the tissue."""
        slide, tissue, downsample = self.slide, self.tissue, self.downsample
        boxes = sample_boxes(slide, tissue, downsample=downsample)
        return list(
            Run(self.workers).map(lambda b: read_patch(slide, tissue, b, downsample), boxes)
        )

    @property
    def staining(self) -> Staining:
        return self.tissue.stain.staining

    @cached_property
    def own_stains(self) -> Stains:
        """The colors of an immunostain's counterstain and chromogen."""
        mpp = (self.mpp or NOMINAL_MPP) * self.downsample
        return stains_in_patches(self.patches, self.tissue.glass, mpp)

    @property
    def stains(self) -> Stains:
        """Those colors as they are after `restain`, which is how cells are measured."""
        return TYPICAL if self._restains else self.own_stains

    def restain(self, rgb: RGB) -> RGB:
        """An immunostain in unusual colors as ordinary H-DAB, so that every model knows it."""
        return self.own_stains.restain(rgb, self.tissue.glass) if self._restains else rgb

    @cached_property
    def _restains(self) -> bool:
        return self.tissue.stain.likeliest == "H-DAB" and not self.own_stains.is_ordinary

    @cached_property
    def any_stain(self) -> "SlideContext":
        """The context in which no color is taken for ink."""
        if not self.tissue.ink.any():
            return self
        return SlideContext(self.slide, any_stain=True, workers=self.workers)

    def within(self, selection: Selection | None) -> "SlideContext":
        """The same slide with another chosen area, and no new survey."""
        other = copy.copy(self)
        other.selection = selection
        other.__dict__.pop("analyzed", None)
        return other

    @cached_property
    def analyzed(self) -> Mask:
        """On the overview, the tissue that is selected."""
        if self.selection is None:
            return self.tissue.mask
        whole = Box(0, 0, *self.tissue.mask.shape[::-1])
        return self.tissue.mask & self.selection.mask_in(whole, self.tissue.downsample)

    @property
    def area(self) -> float | None:
        """Of the analyzed tissue in mm², if the pixel size is known and not just estimated."""
        if self.slide.mpp is None:
            return None
        share = np.count_nonzero(self.analyzed) / self.analyzed.size
        return share * self.slide.width * self.slide.height * (self.slide.mpp / 1000) ** 2

    @property
    def pixel_mm2(self) -> float:
        """The area of a pixel of the overview; NaN where `area` is None."""
        slide = self.slide
        return (
            slide.width * slide.height * ((slide.mpp or np.nan) / 1000) ** 2 / self.tissue.mask.size
        )

    def wants(self, box: Box, downsample: float = 1.0) -> bool:
        """Whether a tile holds anything to analyze."""
        return self.tissue.touches(box, downsample) and (
            self.selection is None or self.selection.touches(box, downsample)
        )

    def piece_at(self, x: Array, y: Array) -> Array:
        """The number, from 1, of the piece under each full-resolution point; 0 is none."""
        return self.tissue.at(self.pieces.labels, x, y)

    def checks(self) -> list[str]:
        checks = [*self.pieces.checks, *(self.selection.checks if self.selection else ())]
        if not self.tissue.mask.any():
            checks.append("No tissue was found.")
        elif np.count_nonzero(self.tissue.ink) > np.count_nonzero(self.tissue.mask) / 4:
            checks.append("Much was left out as pen or ink; check that no tissue was.")
        return checks + self.size_checks

    @cached_property
    def size_checks(self) -> list[str]:
        return size_checks(self.slide, self.tissue, self.workers)

    def details(self) -> Row:
        tissue = self.tissue
        stained = stained_density(colors_in(tissue.overview, tissue.sampled), tissue.glass)
        return {
            "glass": [round(level, 1) for level in tissue.glass],
            "staining": tissue.stain.staining,
            "stain": tissue.stain.kind,
            "stain_colors": stain_colors(stained),
            "selected_classes": self.selection and self.selection.classes,
        }

    @cached_property
    def _first_look(self) -> Tissue:
        """The tissue before any estimate of the pixel size, which needs to know where to look."""
        return find_tissue(self.slide, any_stain=self._any_stain, workers=self.workers)

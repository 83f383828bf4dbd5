"""What every job learns of a slide before it runs any tile."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from hemalum.core.arrays import Array, Box, Mask, Patch
from hemalum.core.errors import UsageError
from hemalum.pipeline.job import Row, Run
from hemalum.pipeline.pieces import TissueArray, name_pieces
from hemalum.pipeline.selection import Selection
from hemalum.pipeline.survey import find_tissue
from hemalum.pipeline.tiles import read_patch, sample_boxes
from hemalum.pipeline.within import resolve_within
from hemalum.slides.reader import Slide
from hemalum.stains.staining import Staining, recognize_staining, stain_colors, stained_density
from hemalum.tissue.outline import NOMINAL_MPP, Tissue

Source: TypeAlias = str | os.PathLike[str] | Array


@dataclass(frozen=True)
class SlideContext:
    slide: Slide
    mpp: float | None  # the slide's own, or an estimate
    tissue: Tissue
    pieces: list[Row]  # row i describes the piece numbered i + 1 in `tissue.pieces`
    piece_checks: tuple[str, ...]
    selection: Selection | None
    patches: list[Patch]  # a seeded sample of the tissue, shrunk by `downsample`
    downsample: float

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

    @cached_property
    def staining(self) -> Staining:
        return recognize_staining(self._stained)

    def wants(self, box: Box, downsample: float = 1.0) -> bool:
        """Whether a tile holds anything to analyze."""
        return self.tissue.touches(box, downsample) and (
            self.selection is None or self.selection.touches(box, downsample)
        )

    def checks(self) -> list[str]:
        checks = [*self.piece_checks, *(self.selection.checks if self.selection else ())]
        if not self.tissue.mask.any():
            checks.append("No tissue was found.")
        if np.count_nonzero(self.tissue.ink) > np.count_nonzero(self.tissue.mask) / 4:
            checks.append("Much was left out as pen or ink; check that no tissue was.")
        return checks

    def details(self) -> Row:
        colors = stain_colors(self._stained)
        glass = [round(level, 1) for level in self.tissue.glass]
        details: Row = {"glass": glass, "staining": self.staining, "stain_colors": colors}
        return details | {"selected_classes": self.selection and self.selection.classes}

    @cached_property
    def _stained(self) -> Array:
        mpp = (self.mpp or NOMINAL_MPP) * self.downsample
        return stained_density(self.patches, self.tissue.glass, mpp)


def survey_slide(
    slide: Slide,
    run: Run,
    *,
    within: Any = None,
    classes: Sequence[str] = (),
    tma: TissueArray | None = None,
    mpp: float | None = None,
    downsample: float = 1.0,
    any_stain: bool = False,
) -> SlideContext:
    """Find the tissue, its pieces and the selection, and sample it at `downsample`.

    `mpp` is an estimate, for a slide that has no pixel size.
    """
    classes = (classes,) if isinstance(classes, str) else tuple(classes)
    if classes and within is None:
        raise UsageError("--class chooses among the classes of --within, which was not given")
    mpp = slide.mpp or mpp
    tissue = find_tissue(slide, mpp=mpp, any_stain=any_stain)
    labels, pieces, checks = name_pieces(tissue, slide.mpp, tma)
    tissue = replace(tissue, pieces=labels)
    selection = None
    if within is not None:
        selection = resolve_within(
            within, slide, tissue, classes=classes, workers=run.workers, mpp=mpp
        )
    boxes = sample_boxes(slide, tissue, downsample=downsample)
    sample = Run(run.workers).map(lambda box: read_patch(slide, tissue, box, downsample), boxes)
    return SlideContext(slide, mpp, tissue, pieces, checks, selection, list(sample), downsample)

"""`score`: a marker's positive call and its scores."""

import os
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from hemalum.core.arrays import Array
from hemalum.core.cells import CellTable
from hemalum.core.errors import HemalumError, UsageError
from hemalum.core.marker import MARKERS, Marker
from hemalum.io.markers import choose_marker
from hemalum.io.models import load_model
from hemalum.io.qupath import PathClass, annotation_features, geojson_writer
from hemalum.measure.compartments import Compartments
from hemalum.measure.functions import NucleusFunction
from hemalum.models.nuclei.model import NucleusModel
from hemalum.pipeline.cell_pictures import HOT_SPOT, nucleus_pictures
from hemalum.pipeline.cells import SlideCells, counting_of, gather_cells
from hemalum.pipeline.context import Source
from hemalum.pipeline.detection import Detector
from hemalum.pipeline.job import Outcome, Picture, Progress, Row, Run, describe_model
from hemalum.pipeline.nuclei import DEFAULT_MODEL, NucleiJob, NucleiResult, open_detector
from hemalum.pipeline.pattern_pictures import pattern_pictures
from hemalum.pipeline.sampling import Sample, Sampler
from hemalum.pipeline.score_checks import score_checks
from hemalum.pipeline.zones import Zones, find_zones
from hemalum.scoring import quality
from hemalum.scoring.call import (
    Call,
    FixedCall,
    ModelCall,
    PieceCalls,
    fit_call,
    fit_piece_calls,
    grades,
)
from hemalum.scoring.cell_call import PatternCall, cell_grades, fit_cell_call, looks_nuclear
from hemalum.scoring.counting import Counting, column_names
from hemalum.scoring.hotspot import MAX_RADIUS_MICRONS, NUCLEI, HotSpot, find_hotspot
from hemalum.scoring.zones import require_margin


class ScoreResult(NucleiResult):
    """The scores of one input, and its nuclei. A score that does not exist is None."""

    def __init__(self, cells: SlideCells, marker: Marker, call: Call, *, sampled: bool) -> None:
        super().__init__(cells)
        self._marker, self._call = marker, call
        self._pooled = cells.context.tma is None  # cores are different patients
        figures = cells.counting.figures(cells.tally.total, None)
        #: Whether the cells are a sample of the slide's.
        self.sampled = sampled
        #: How many of the counted cells are positive.
        self.positive: int = figures["positive"]
        #: Of the counted cells, from 0 to 100.
        self.percent_positive: float | None = figures["percent_positive"]
        #: The same of all cells, counted or not.
        self.percent_positive_all: float | None = figures["percent_positive_all"]
        #: The 95% Wilson interval of `percent_positive`. It covers counting and sampling only.
        self.interval = (figures["percent_low"], figures["percent_high"]) if self.count else None
        #: From 0 to 300.
        self.h_score: float | None = figures["h_score"]
        #: For ER and PR: 0, or 2 to 8.
        self.allred: int | None = figures["allred"]
        #: The marker's clinical category, where tumor cells were counted.
        self.category: str | None = figures["category"]
        #: For HER2: `0`, `1+`, `2+` or `3+`. `figures` has each pattern's share.
        self.her2: str | None = figures.get("her2")

    @cached_property
    def cell_outlines(self) -> list[Array] | None:
        """Each whole cell's polygon, like `outlines`; None for a marker of the nucleus."""
        if self._marker.compartment == "nucleus":
            return None
        rings = [batch.cell_outlines for batch in self._cells.store if batch.cell_outlines]
        return [each.row(row) for each in rings for row in range(len(each.lengths))]

    @cached_property
    def hotspot(self) -> HotSpot | None:
        """For Ki-67, the circle of 500 counted cells with most positives, in pixels."""
        cells, whole = self._cells, self._pooled and not self.sampled
        return hotspot_of(cells.points, cells.counting, cells.detector.mpp) if whole else None

    @property
    def hotspot_percent(self) -> float | None:
        """The hot spot's percent positive."""
        return self.hotspot.percent_positive if self.hotspot else None

    @cached_property
    def _zones(self) -> Zones:
        # A sample's scattered tiles do not show where the tumor ends.
        return Zones(self._cells) if self.sampled else find_zones(self._cells)

    def _completed(self, outcome: Outcome) -> Outcome:
        outcome.figures |= {"hotspot_percent": self.hotspot_percent, "sampled": self.sampled}
        if not self._pooled:
            kept = ("nuclei", "counted", "analyzed_area_mm2", "sampled")
            outcome.figures = {k: v if k in kept else None for k, v in outcome.figures.items()}
        outcome.checks += score_checks(self._cells, self._call, outcome.pieces, pooled=self._pooled)
        if self.sampled:
            whole = self._cells.context.analyzed
            outcome.details["sampled_share"] = float(self._cells.analyzed.sum() / whole.sum())
        outcome.details["positive_call"] = self._describe_call()
        outcome.details["stain_vectors"] = asdict(self._cells.context.own_stains)
        outcome.details["hotspot"] = hotspot_record(self.hotspot)
        return outcome

    def _describe_call(self) -> Row:
        fields: Callable[[Any], Row] = asdict
        if not isinstance(self._call, PieceCalls):
            return fields(self._call)
        rows = self._cells.context.pieces.rows
        own = {str(rows[n - 1]["piece"]): fields(call) for n, call in self._call.pieces.items()}
        return fields(self._call.slide) | {"pieces": own}

    def _pictures(self) -> list[Picture]:
        shown = nucleus_pictures(self._zones, self.hotspot)
        return [*shown[:2], *pattern_pictures(self._cells), *shown[2:]] if self.her2 else shown

    def save(self, folder: str | os.PathLike[str], *, labels: bool = False) -> None:
        """Write the files of `NucleiResult.save`, and `hotspot.geojson` if there is a hot spot."""
        super().save(folder, labels=labels)
        if self.hotspot:
            import shapely

            measures = {"nuclei": NUCLEI, "percent_positive": self.hotspot_percent}
            circle = shapely.Polygon(self.hotspot.circle())
            annotation = circle, PathClass("Hot spot", HOT_SPOT), "Ki-67 hot spot", measures
            with geojson_writer(Path(folder) / "hotspot.geojson") as write:
                write(annotation_features([annotation]))


def hotspot_of(points: CellTable, counting: Counting, mpp: float) -> HotSpot | None:
    """Among the counted cells, for a marker that has one."""
    if not (counting.marker and "hotspot" in counting.marker.scores and counting.clinical):
        return None
    points = points.select(points.counted)
    return find_hotspot(points.x, points.y, points.grade > 0, mpp=mpp)


def hotspot_record(hotspot: HotSpot | None) -> Row | None:
    return hotspot and hotspot._asdict() | {"nuclei": NUCLEI, "max_radius_um": MAX_RADIUS_MICRONS}


def score(
    source: Source,
    *,
    marker: str | os.PathLike[str] | None = None,
    compartment: str | None = None,
    cells: str | None = None,
    mpp: float | None = None,
    model: str | os.PathLike[str] | NucleusModel = DEFAULT_MODEL,
    within: Any = None,
    classes: Sequence[str] = (),
    margin: float | None = None,
    positive_cut: float | None = None,
    grade_cuts: tuple[float, float] | None = None,
    sample: int | None = None,
    seed: int = 0,
    measures: Sequence[NucleusFunction] = (),
    workers: int | None = None,
    progress: Progress | None = None,
) -> ScoreResult:
    """Score a marker on an IHC image.

    Parameters
    ----------
    source, mpp, model, within, classes, margin, measures, workers, progress
        As for `find_nuclei`. `mpp` is the pixel size in µm.
    marker
        `"ki67"` (the default), `"er"`, `"pr"`, `"her2"`, `"cd3"` or `"cd8"`; any other name with a
        `compartment`; or a marker's TOML file.
    compartment
        Where the stain lies: `"nucleus"`, `"cytoplasm"` or `"membrane"`.
    cells
        Which cells count: `"tumor"`, `"immune"`, `"stromal"` or `"all"`. By default the marker's
        own do, or all where those are tumor cells and there is too little tumor.
    positive_cut
        A fixed mean DAB optical density from which a cell is positive. Without it, the call
        is taken from the slide's own stains.
    grade_cuts
        Those at which 2+ and 3+ begin. By default they are the marker's own.
    sample, seed
        Count only about this many cells, in tiles spread evenly from a start that `seed` sets.
    """
    chosen = choose_marker(marker, compartment, positive_cut, grade_cuts)
    chosen.require_cells(cells)
    require_margin(margin, sampled=sample is not None)
    drawn = None if sample is None else Sample(sample, seed)
    detector = open_detector(source, mpp, model, within, classes, measures, Run(workers, progress))
    return score_cells(detector.with_margin(margin), chosen, cells=cells, sample=drawn)


def score_cells(
    detector: Detector,
    marker: Marker,
    *,
    cells: str | None = None,
    sample: Sample | None = None,
    folder: Path | None = None,
) -> ScoreResult:
    """Fix the positive call, then run the tiles."""
    counting = counting_of(detector, marker, cells)
    if marker.compartment != "nucleus":
        model, stains = load_model("membrane"), detector.context.stains
        detector = detector.with_measures([Compartments(model, stains, detector.mpp)])
    sampler = Sampler(detector, sample) if sample else None
    if sampler and sampler.is_whole:
        sampler = None
    if sampler:
        detector = detector.with_sample(sampler.tiles)
    call = positive_call(detector, marker)
    counting = replace(counting, clinical=_lies_in_place(detector, marker))
    selection = detector.context.selection
    own_types = bool(selection and selection.type_model)

    def grade(cells: CellTable) -> CellTable:
        if marker.compartment == "nucleus":
            cells = cells.with_columns(grade=grades(cells, call, marker.grade_cuts))
        else:
            cells = cells.with_columns(grade=cell_grades(cells, call, marker))
        if marker.lymphocytes and not own_types:
            cells = _positives_as_immune(cells, counting)
        return cells.with_category("class", cells.grade.clip(0, 1), ("negative", "positive"))

    batches = sampler.batches(detector, grade, counting) if sampler else detector.batches(grade)
    found = gather_cells(detector, batches, counting, folder, widen=cells is None and not own_types)
    if sampler and not sampler.is_whole:
        return ScoreResult(sampler.narrowed(found), marker, call, sampled=True)
    return ScoreResult(found, marker, call, sampled=False)


def positive_call(detector: Detector, marker: Marker = MARKERS["ki67"]) -> Call:
    if detector.context.staining == "H&E":
        raise HemalumError("eosin is present, so this looks like H&E; score needs an H-DAB stain")
    if marker.is_her2:
        return PatternCall(marker.positive_cut or 0)
    learned = [name.casefold() == "positive" for name in detector.model.classes]
    if any(learned) and marker.positive_cut is None:
        return ModelCall(int(np.argmax(learned)))
    context = detector.context
    fit: Callable[[CellTable], Call]
    if marker.compartment != "nucleus":
        fit = partial(fit_cell_call, marker=marker, is_nuclear=not _lies_in_place(detector, marker))
    elif marker.positive_cut is None:
        fit = partial(fit_call, stains=context.stains)
    else:
        return FixedCall(marker.positive_cut)
    return fit_piece_calls(detector.sample, fit, lambda c: context.piece_at(c.x, c.y))


def _lies_in_place(detector: Detector, marker: Marker) -> bool:
    """False if the stain is plainly outside the nuclei for a nuclear marker, or the reverse."""
    if marker.compartment == "nucleus":
        return not quality.brown_is_outside(detector.sample, detector.context.stains)
    return not looks_nuclear(detector.sample, marker, detector.context.stains)


def _positives_as_immune(cells: CellTable, counting: Counting) -> CellTable:
    """The marker knows better than a model can, of a nucleus that it hides."""
    positive, immune = cells.grade > 0, column_names(counting.types).index("immune")
    types = np.where(positive, np.uint8(immune), cells.type_index)
    return cells.with_columns(
        type_index=types, tumor_probability=cells.tumor_probability * ~positive
    )


@dataclass(frozen=True)
class ScoreJob(NucleiJob):
    marker: Marker = MARKERS["ki67"]
    cells: str | None = None
    sample: Sample | None = None
    columns: ClassVar[tuple[str, ...]] = (
        *("nuclei", "counted", "positive", "percent_positive", "percent_positive_all"),
        *("h_score", "allred", "hotspot_percent"),
    )

    def __post_init__(self) -> None:
        if self.sample and self.scope.tma:
            raise UsageError(
                "each core is a case and needs all its cells, so --tma takes no --sample"
            )

    @property
    def command(self) -> str:
        return f"score --marker {self.marker.name}"

    def settings(self) -> Row:
        membrane = load_model("membrane") if self.marker.compartment != "nucleus" else None
        return super().settings() | {
            "marker": self.marker.name,
            "compartment": self.marker.compartment,
            "definition": self.marker.to_json(),
            "membrane_model": membrane and describe_model(membrane, "membrane"),
            "cells": self.cells,
            "positive_cut": self.marker.positive_cut,
            "grade_cuts": self.marker.grade_cuts,
            "sample": self.sample and asdict(self.sample),
        }

    def _gather(self, detector: Detector, folder: Path) -> ScoreResult:
        return score_cells(
            detector, self.marker, cells=self.cells, sample=self.sample, folder=folder
        )

"""`score`: a nuclear marker's positive call and its scores."""

import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from hemalum.core.arrays import Array
from hemalum.core.cells import CellTable
from hemalum.core.errors import HemalumError
from hemalum.core.marker import GRADE_CUTS, MARKERS, Marker, marker_named
from hemalum.io.qupath import PathClass, annotation_features, geojson_writer
from hemalum.measure.functions import NucleusFunction
from hemalum.models.nuclei.model import NucleusModel
from hemalum.pipeline.cell_pictures import HOT_SPOT, nucleus_pictures
from hemalum.pipeline.cells import SlideCells, gather_cells
from hemalum.pipeline.checks import score_checks
from hemalum.pipeline.context import Source
from hemalum.pipeline.detection import Detector
from hemalum.pipeline.job import Outcome, Picture, Row
from hemalum.pipeline.nuclei import (
    DEFAULT_MODEL,
    NucleiJob,
    NucleiResult,
    open_detector,
)
from hemalum.scoring.call import (
    Call,
    FixedCall,
    ModelCall,
    PieceCalls,
    fit_piece_calls,
    grades,
)
from hemalum.scoring.clinical import Scores
from hemalum.scoring.hotspot import MAX_RADIUS_MICRONS, NUCLEI, HotSpot, find_hotspot


class ScoreResult(NucleiResult):
    """The scores of one input, and its nuclei. A score that does not exist is None."""

    def __init__(self, cells: SlideCells, marker: Marker, call: Call) -> None:
        super().__init__(cells)
        self._marker, self._call = marker, call
        self._pooled = cells.detector.context.tma is None  # cores are different patients
        scores = Scores(cells.tally.total.tolist())
        #: How many nuclei are positive.
        self.positive = scores.positive
        #: From 0 to 100.
        self.percent_positive = scores.percent_positive
        #: Its 95% Wilson interval, which covers counting error only.
        self.interval = scores.interval
        #: From 0 to 300.
        self.h_score = scores.h_score
        #: 0, or 2 to 8.
        self.allred = scores.allred
        #: For ER and PR `within` tumor: `negative`, `low positive` or `positive`.
        self.category = self._category(scores)

    @cached_property
    def hotspot(self) -> HotSpot | None:
        """For Ki-67, the circle of 500 nuclei with most positives, in full-resolution pixels."""
        if "hotspot" not in self._marker.scores or not self._pooled:
            return None
        points = self._cells.points
        return find_hotspot(points.x, points.y, points.grade > 0, mpp=self._cells.detector.mpp)

    @property
    def hotspot_percent(self) -> float | None:
        """The hot spot's percent positive."""
        return self.hotspot.percent_positive if self.hotspot else None

    def _category(self, scores: Scores) -> str | None:
        chosen = self._cells.detector.context.selection is not None
        return scores.category(self._marker.categories) if chosen else None

    def _figures(self, counts: Array) -> Row:
        scores = Scores(counts.tolist())
        low, high = scores.interval or (None, None)
        figures = {
            "nuclei": scores.nuclei,
            "counted": self.counted,
            "positive": scores.positive,
            "percent_positive": scores.percent_positive,
            "percent_low": low,
            "percent_high": high,
            **{f"grade_{grade}": scores.counts[grade] for grade in (1, 2, 3)},
            "h_score": scores.h_score,
            "allred": scores.allred,
            "category": self._category(scores),
        }
        return {k: round(v, 6) if isinstance(v, float) else v for k, v in figures.items()}

    def _completed(self, outcome: Outcome) -> Outcome:
        outcome.figures["hotspot_percent"] = self.hotspot_percent
        if not self._pooled:
            kept = ("nuclei", "counted", "analyzed_area_mm2")
            outcome.figures = {k: v if k in kept else None for k, v in outcome.figures.items()}
        outcome.checks += score_checks(self._cells, self._call, outcome.pieces, pooled=self._pooled)
        outcome.details["positive_call"] = self._describe_call()
        rule = {"nuclei": NUCLEI, "max_radius_um": MAX_RADIUS_MICRONS}
        outcome.details["hotspot"] = self.hotspot and self.hotspot._asdict() | rule
        return outcome

    def _describe_call(self) -> Row:
        if not isinstance(self._call, PieceCalls):
            return asdict(self._call)
        rows = self._cells.detector.context.pieces.rows
        own = {str(rows[n - 1]["piece"]): asdict(call) for n, call in self._call.pieces.items()}
        return asdict(self._call.slide) | {"pieces": own}

    def _pictures(self) -> list[Picture]:
        return nucleus_pictures(self._cells, self.hotspot)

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


def score(
    source: Source,
    *,
    marker: str = "ki67",
    mpp: float | None = None,
    model: str | os.PathLike[str] | NucleusModel = DEFAULT_MODEL,
    within: Any = None,
    classes: Sequence[str] = (),
    positive_cut: float | None = None,
    grade_cuts: tuple[float, float] = GRADE_CUTS,
    measures: Sequence[NucleusFunction] = (),
    workers: int | None = None,
) -> ScoreResult:
    """Score a nuclear marker on an H-DAB image.

    Parameters
    ----------
    source, mpp, model, within, classes, measures, workers
        As for `find_nuclei`. `mpp` is the pixel size in µm.
    marker
        `"ki67"`, `"er"` or `"pr"`.
    positive_cut
        A fixed mean nuclear DAB optical density from which a nucleus is positive. Without it, the
        call is taken from the slide's own stains.
    grade_cuts
        The mean nuclear DAB optical densities at which 2+ and 3+ begin.
    """
    chosen = replace(marker_named(marker), positive_cut=positive_cut, grade_cuts=grade_cuts)
    detector = open_detector(source, mpp, model, within, classes, measures, workers)
    return score_nuclei(detector, chosen)


def score_nuclei(detector: Detector, marker: Marker, folder: Path | None = None) -> ScoreResult:
    """Fix the positive call, then run the tiles."""
    call = positive_call(detector, marker)

    def grade(cells: CellTable) -> CellTable:
        cells = cells.with_columns(grade=grades(cells, call, marker.grade_cuts))
        return cells.with_category("class", cells.grade.clip(0, 1), ("negative", "positive"))

    return ScoreResult(gather_cells(detector, grade, folder), marker, call)


def positive_call(detector: Detector, marker: Marker = MARKERS["ki67"]) -> Call:
    if detector.context.staining == "H&E":
        raise HemalumError("eosin is present, so this looks like H&E; score needs an H-DAB stain")
    if marker.positive_cut is not None:
        return FixedCall(marker.positive_cut)
    learned = [name.casefold() == "positive" for name in detector.model.classes]
    if any(learned):
        return ModelCall(int(np.argmax(learned)))
    return fit_piece_calls(detector.sample, lambda c: detector.context.piece_at(c.x, c.y))


@dataclass(frozen=True)
class ScoreJob(NucleiJob):
    marker: Marker = MARKERS["ki67"]
    columns: ClassVar[tuple[str, ...]] = (
        *("nuclei", "counted", "positive", "percent_positive"),
        *("h_score", "allred", "hotspot_percent"),
    )

    @property
    def command(self) -> str:
        return f"score --marker {self.marker.name}"

    def settings(self) -> Row:
        cuts = {"positive_cut": self.marker.positive_cut, "grade_cuts": self.marker.grade_cuts}
        return super().settings() | {"marker": self.marker.name} | cuts

    def _gather(self, detector: Detector, folder: Path) -> ScoreResult:
        return score_nuclei(detector, self.marker, folder)

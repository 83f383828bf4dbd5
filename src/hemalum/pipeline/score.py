"""`score`: a nuclear marker's positive call and its scores."""

import math
import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from hemalum.core.arrays import Array
from hemalum.core.errors import HemalumError, UsageError
from hemalum.io.nucleus_files import NucleusColumns
from hemalum.io.qupath import PathClass, annotation_features, geojson_writer
from hemalum.models.nuclei.model import NucleusModel
from hemalum.pipeline.cell_pictures import HOT_SPOT, nucleus_pictures
from hemalum.pipeline.cells import Census, take_census
from hemalum.pipeline.checks import detection_checks, score_checks
from hemalum.pipeline.context import Source
from hemalum.pipeline.detection import Detector
from hemalum.pipeline.job import Outcome, Picture, Row, Run
from hemalum.pipeline.nuclei import DEFAULT_MODEL, NucleiJob, NucleiResult, nucleus_model
from hemalum.scoring.call import (
    GRADE_CUTS,
    Call,
    FixedCall,
    ModelCall,
    PieceCalls,
    fit_piece_calls,
    grades,
)
from hemalum.scoring.clinical import Scores
from hemalum.scoring.hotspot import MAX_RADIUS_MICRONS, NUCLEI, HotSpot, find_hotspot
from hemalum.slides.reader import open_slide

MARKERS = ("ki67", "er", "pr")


@dataclass(frozen=True)
class Marker:
    """A marker, and the cuts in mean nuclear DAB optical density that a user has set."""

    name: str = "ki67"
    positive_cut: float | None = None
    grade_cuts: tuple[float, float] = GRADE_CUTS

    def __post_init__(self) -> None:
        if self.name not in MARKERS:
            raise UsageError(f"the marker is {self.name!r}, but must be ki67, er or pr")
        if self.positive_cut is not None and not 0 < self.positive_cut <= 3:
            raise UsageError("the positive cut is an optical density, above 0 and at most 3")
        if len(self.grade_cuts) != 2 or not 0 < self.grade_cuts[0] < self.grade_cuts[1] < math.inf:
            raise UsageError("the grade cuts are two rising optical densities, such as 0.4 0.6")


class ScoreResult(NucleiResult):
    """The scores of one input, and its nuclei. A score that does not exist is None."""

    def __init__(self, census: Census, marker: Marker, call: Call, *, pooled: bool = True) -> None:
        super().__init__(census)
        self._marker, self._call, self._pooled = marker, call, pooled
        scores = Scores(census.total.tolist())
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
        if self._marker.name != "ki67" or not self._pooled:
            return None
        census = self._census
        return find_hotspot(census.x, census.y, census.grades > 0, mpp=census.detector.mpp)

    @property
    def hotspot_percent(self) -> float | None:
        """The hot spot's percent positive."""
        return self.hotspot.percent_positive if self.hotspot else None

    def _category(self, scores: Scores) -> str | None:
        chosen = self._census.detector.survey.selection is not None
        return scores.category if chosen and self._marker.name != "ki67" else None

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

    @cached_property
    def _outcome(self) -> Outcome:
        census = self._census
        outcome = census.outcome(self._figures)
        outcome.figures["hotspot_percent"] = self.hotspot_percent
        if not self._pooled:  # the cores are different patients
            kept = ("nuclei", "counted", "analyzed_area_mm2")
            outcome.figures = {k: v if k in kept else None for k, v in outcome.figures.items()}
        outcome.checks += detection_checks(census) + score_checks(
            census, outcome.pieces, pooled=self._pooled
        )
        outcome.details["positive_call"] = self._describe_call()
        rule = {"nuclei": NUCLEI, "max_radius_um": MAX_RADIUS_MICRONS}
        outcome.details["hotspot"] = self.hotspot and self.hotspot._asdict() | rule
        return outcome

    def _describe_call(self) -> Row:
        if not isinstance(self._call, PieceCalls):
            return asdict(self._call)
        rows = self._census.detector.survey.pieces
        own = {str(rows[n - 1]["piece"]): asdict(call) for n, call in self._call.pieces.items()}
        return asdict(self._call.slide) | {"pieces": own}

    def _pictures(self) -> list[Picture]:
        return nucleus_pictures(self._census, self.hotspot)

    def _save_rest(self, folder: Path, labels: bool) -> None:
        super()._save_rest(folder, labels)
        if self.hotspot:
            import shapely

            measures = {"nuclei": NUCLEI, "percent_positive": self.hotspot_percent}
            circle = shapely.Polygon(self.hotspot.circle())
            annotation = circle, PathClass("Hot spot", HOT_SPOT), "Ki-67 hot spot", measures
            with geojson_writer(folder / "hotspot.geojson") as write:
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
    workers: int | None = None,
) -> ScoreResult:
    """Score a nuclear marker on an H-DAB image.

    Parameters
    ----------
    source, mpp, model, within, classes, workers
        As for `find_nuclei`. `mpp` is the pixel size in µm.
    marker
        `"ki67"`, `"er"` or `"pr"`.
    positive_cut
        A fixed mean nuclear DAB optical density from which a nucleus is positive. Without it, the
        call is taken from the slide's own stains.
    grade_cuts
        The mean nuclear DAB optical densities at which 2+ and 3+ begin.
    """
    settings = Marker(marker, positive_cut, grade_cuts)
    slide = open_slide(source, mpp=mpp)
    detector = Detector(slide, nucleus_model(model), Run(workers), within=within, classes=classes)
    return score_nuclei(detector, settings)


def score_nuclei(
    detector: Detector, marker: Marker, folder: Path | None = None, *, pooled: bool = True
) -> ScoreResult:
    """Fix the positive call, then run the tiles."""
    call = positive_call(detector, marker)
    columns = NucleusColumns(
        detector.survey.slide.mpp,
        with_dab=True,
        classes=("negative", "positive"),
        grade=lambda nuclei: grades(nuclei, call, marker.grade_cuts),
    )
    return ScoreResult(take_census(detector, columns, folder), marker, call, pooled=pooled)


def positive_call(detector: Detector, marker: Marker) -> Call:
    if detector.survey.staining == "H&E":
        raise HemalumError("eosin is present, so this looks like H&E; score needs an H-DAB stain")
    if marker.positive_cut is not None:
        return FixedCall(marker.positive_cut)
    learned = [name.casefold() == "positive" for name in detector.model.classes]
    if any(learned):
        return ModelCall(int(np.argmax(learned)))
    tissue = detector.survey.tissue
    return fit_piece_calls(
        detector.sample, lambda nuclei: tissue.at(tissue.pieces, nuclei.x, nuclei.y)
    )


@dataclass(frozen=True)
class ScoreJob(NucleiJob):
    marker: Marker = field(default_factory=Marker)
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
        return score_nuclei(detector, self.marker, folder, pooled=self.tma is None)

"""`nuclei`: finding, separating and measuring nuclei in H&E or IHC."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from hemalum.core.arrays import Array
from hemalum.core.cells import CellTable
from hemalum.io.models import load_model
from hemalum.io.nucleus_files import NucleusColumns, nucleus_writer
from hemalum.models.nuclei.model import NucleusModel
from hemalum.pipeline.cell_pictures import nucleus_pictures
from hemalum.pipeline.cells import Census, take_census
from hemalum.pipeline.checks import detection_checks
from hemalum.pipeline.context import Source
from hemalum.pipeline.detection import Detector
from hemalum.pipeline.job import Outcome, Picture, Row, Run, Task, describe_model
from hemalum.pipeline.labels import LazyLabels, label_image
from hemalum.pipeline.pictures import png
from hemalum.pipeline.pieces import TissueArray
from hemalum.slides.reader import Slide, open_slide

if TYPE_CHECKING:
    import pandas as pd

DEFAULT_MODEL = "network"


class NucleiResult:
    """The nuclei of one input. Coordinates are full-resolution pixels."""

    def __init__(self, census: Census) -> None:
        self._census = census
        survey = census.detector.survey
        #: How many nuclei were counted.
        self.count = census.store.count
        #: The pixel size in µm, if known or estimated.
        self.mpp = survey.mpp
        #: Where that came from: `option`, `file`, `estimated` or `unknown`.
        self.mpp_source = (
            survey.slide.mpp_source if survey.slide.mpp or not survey.mpp else "estimated"
        )
        #: Which nuclei were counted, in plain words.
        self.counted = (
            f"nuclei {survey.selection.description}" if survey.selection else "all nuclei"
        )

    @cached_property
    def nuclei(self) -> "pd.DataFrame":
        """A row for each nucleus, with the columns of `nuclei.csv`."""
        import pandas as pd

        batches = self._census.store if self.count else [(np.zeros(0, np.int64), CellTable.empty())]
        tables = [pd.DataFrame(self._census.columns.table(*batch)) for batch in batches]
        return pd.concat(tables, ignore_index=True)

    @cached_property
    def outlines(self) -> list[Array]:
        """Each nucleus's polygon as points (x, y), in the order of `nuclei`."""
        return [batch.outline(row) for _, batch in self._census.store for row in range(len(batch))]

    @cached_property
    def labels(self) -> Array | LazyLabels:
        """Each pixel's nucleus `id` or 0, as int32 of the input's full size; lazy for a slide."""
        return label_image(self._census.detector.survey.slide, self._census.store.labels, np.int32)

    @property
    def figures(self) -> Row:
        """The figures of `summary.csv`."""
        return self._outcome.figures

    @property
    def checks(self) -> list[str]:
        """Reasons to doubt the result, in plain words."""
        return self._outcome.checks

    @property
    def pieces(self) -> list[Row]:
        """The figures of each separate piece of tissue, as in `pieces.csv`."""
        return self._outcome.pieces

    @property
    def annotations(self) -> list[Row]:
        """The figures of each annotation and class of `within`, as in `annotations.csv`."""
        return self._outcome.annotations

    def save(self, folder: str | os.PathLike[str], *, labels: bool = False) -> None:
        """Write `nuclei.csv` and `nuclei.geojson` into `folder`, and with `labels` `nuclei.tif`."""
        with nucleus_writer(Path(folder), self._census.columns) as write:
            for batch in self._census.store:
                write(*batch)
        self._save_rest(Path(folder), labels)

    def _save_rest(self, folder: Path, labels: bool) -> None:
        if labels:
            self._census.write_labels(folder)

    @cached_property
    def _outcome(self) -> Outcome:
        outcome = self._census.outcome(lambda n: {"nuclei": int(n.sum()), "counted": self.counted})
        outcome.checks += detection_checks(self._census)
        return outcome

    def _pictures(self) -> list[Picture]:
        return nucleus_pictures(self._census)

    def _repr_png_(self) -> bytes:
        shown = self._pictures()
        return png([shown[0], shown[-1]])

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.figures}>"


def find_nuclei(
    source: Source,
    *,
    mpp: float | None = None,
    model: str | os.PathLike[str] | NucleusModel = DEFAULT_MODEL,
    within: Any = None,
    classes: Sequence[str] = (),
    workers: int | None = None,
) -> NucleiResult:
    """Find, separate and measure the nuclei of an H&E or IHC image.

    Parameters
    ----------
    source
        An image or slide file, or an RGB array.
    mpp
        The pixel size in µm. Without it, the file's is used, or else it is estimated.
    model
        `"network"`, `"dictionary"`, or a `nuclei` model or its file.
    within, classes
        Annotations, a mask, or a regions or cell-types model, and which of its classes count.
    workers
        The cores to use; all by default.
    """
    slide = open_slide(source, mpp=mpp)
    detector = Detector(slide, nucleus_model(model), Run(workers), within=within, classes=classes)
    return NucleiResult(take_census(detector, _columns(detector)))


def nucleus_model(model: str | os.PathLike[str] | NucleusModel) -> NucleusModel:
    return load_model(model, "nuclei") if isinstance(model, str | os.PathLike) else model


@dataclass(frozen=True)
class NucleiJob:
    model: NucleusModel
    model_name: str
    classes: tuple[str, ...] = ()
    tma: TissueArray | None = None
    labels: bool = False
    columns: ClassVar[tuple[str, ...]] = ("nuclei",)
    beside: ClassVar[tuple[str, ...]] = ()

    @property
    def command(self) -> str:
        return "nuclei"

    def settings(self) -> Row:
        model = describe_model(self.model, self.model_name)
        return {"model": model, "classes": self.classes, "tma": self.tma, "labels": self.labels}

    def run(self, slide: Slide, task: Task) -> Outcome:
        detector = Detector(
            slide, self.model, task.run, within=task.within, classes=self.classes, tma=self.tma
        )
        result = self._gather(detector, task.folder)
        result._save_rest(task.folder, self.labels)
        result._outcome.pictures = result._pictures()
        if self.tma:
            result.figures.update(self.tma.figures(result.pieces))
        return result._outcome

    def _gather(self, detector: Detector, folder: Path) -> NucleiResult:
        return NucleiResult(take_census(detector, _columns(detector), folder))


def _columns(detector: Detector) -> NucleusColumns:
    survey = detector.survey
    return NucleusColumns(survey.slide.mpp, survey.staining == "H-DAB", detector.model.classes)

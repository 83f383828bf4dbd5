"""`nuclei`: finding, separating and measuring nuclei in H&E or IHC."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from hemalum.core.arrays import Array
from hemalum.core.cells import CellTable
from hemalum.io import exports
from hemalum.io.models import load_model, model_hash
from hemalum.io.saving import take_folder
from hemalum.measure.functions import NucleusFunction, per_nucleus
from hemalum.models.nuclei.model import NucleusModel
from hemalum.pipeline.cell_files import write_arrays, write_labels, write_tables
from hemalum.pipeline.cell_pictures import nucleus_pictures
from hemalum.pipeline.cells import SlideCells, counting_of, gather_cells
from hemalum.pipeline.checks import detection_checks
from hemalum.pipeline.context import Source
from hemalum.pipeline.detection import Detector, shipped_types
from hemalum.pipeline.job import Outcome, Picture, Progress, Row, Run, Task, describe_model
from hemalum.pipeline.labels import LazyLabels, label_image
from hemalum.pipeline.pictures import png
from hemalum.pipeline.within import EVERYTHING, Scope
from hemalum.pipeline.zone_outputs import write_zones
from hemalum.pipeline.zones import Zones, find_zones
from hemalum.scoring.zones import require_margin
from hemalum.slides.reader import Slide

if TYPE_CHECKING:
    import pandas as pd

DEFAULT_MODEL = "network"


class NucleiResult:
    """The nuclei of one input. Coordinates are full-resolution pixels."""

    def __init__(self, cells: SlideCells) -> None:
        self._cells = cells
        context = cells.context
        #: How many nuclei were counted.
        self.count = int(cells.points.counted.sum())
        #: The pixel size in µm, if known or estimated.
        self.mpp = context.mpp
        #: Where that came from: `option`, `file`, `estimated` or `unknown`.
        self.mpp_source = (
            context.slide.mpp_source if context.slide.mpp or not context.mpp else "estimated"
        )
        #: Which nuclei were counted, in plain words.
        self.counted = cells.counting.described(cells.tally.total)

    @cached_property
    def nuclei(self) -> "pd.DataFrame":
        """A row for each nucleus, counted or not, with the columns of `nuclei.csv`."""
        import pandas as pd

        cells = CellTable.concatenate(list(map(self._zones.cells.published, self._cells.store)))
        words = {k: np.array([*names, ""])[cells[k]] for k, names in cells.categories.items()}
        return pd.DataFrame({**cells.columns, **words})

    @cached_property
    def outlines(self) -> list[Array]:
        """Each nucleus's polygon as points (x, y), in the order of `nuclei`."""
        return [batch.outline(row) for batch in self._cells.store for row in range(len(batch))]

    @cached_property
    def labels(self) -> Array | LazyLabels:
        """Each pixel's nucleus `id` or 0, as int32 of the input's full size; lazy for a slide."""
        return label_image(self._cells.context.slide, self._cells.store.labels, np.int32)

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

    @property
    def zones(self) -> list[Row]:
        """The figures of the tumor's core and `margin`, as in `zones.csv`."""
        return self._outcome.zones

    def to_anndata(self) -> Any:
        """`nuclei` for scanpy, with `obsm["spatial"]` in µm. It needs `hemalum[anndata]`."""
        exports.warn_unless_known("the image", self.mpp_source)
        return exports.to_anndata(self.nuclei, self.mpp)

    def to_geopandas(self) -> Any:
        """`nuclei` with their outlines, in pixels. It needs `hemalum[geopandas]`."""
        return exports.to_geopandas(self.nuclei, self.outlines)

    def save(self, folder: str | os.PathLike[str], *, labels: bool = False) -> None:
        """Write `nuclei.csv` and `nuclei.geojson` into `folder`, and with `labels` `nuclei.tif`.

        With a margin there is also `zones.geojson`.
        """
        write_tables(self._zones.cells, take_folder(folder, self._cells.context.slide))
        write_zones(self._zones, Path(folder))
        if labels:
            write_labels(self._cells, Path(folder))

    @cached_property
    def _zones(self) -> Zones:
        return find_zones(self._cells)

    @cached_property
    def _outcome(self) -> Outcome:
        outcome = self._cells.outcome()
        self._zones.add_to(outcome)
        outcome.checks += detection_checks(self._cells)
        return self._completed(outcome)

    def _completed(self, outcome: Outcome) -> Outcome:
        return outcome

    def _pictures(self) -> list[Picture]:
        return nucleus_pictures(self._zones)

    def _repr_png_(self) -> bytes:
        shown = self._pictures()
        return png([shown[0], shown[-1]], self._cells.detector.context.slide.mpp)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.figures}>"


def find_nuclei(
    source: Source,
    *,
    mpp: float | None = None,
    model: str | os.PathLike[str] | NucleusModel = DEFAULT_MODEL,
    within: Any = None,
    classes: Sequence[str] = (),
    margin: float | None = None,
    measures: Sequence[NucleusFunction] = (),
    workers: int | None = None,
    progress: Progress | None = None,
) -> NucleiResult:
    """Find, separate, type and measure the nuclei of an H&E or IHC image.

    Parameters
    ----------
    source
        An image or slide file, an open slide, or an RGB array.
    mpp
        The pixel size in µm. Without it, the file's is used, or else it is estimated.
    model
        `"network"`, `"dictionary"`, or a `nuclei` model or its file.
    within, classes
        Annotations, a mask, or a regions or cell-types model, and which of its classes count.
    margin
        For `zones`: the width in µm of the invasive margin, on each side of the tumor's edge.
    measures
        Functions `f(mask, rgb)` of a nucleus's bounding box at full resolution. Each returns a
        number, which becomes the column `f.__name__`. They may be called on several threads.
    workers
        The cores to use; all by default.
    progress
        Called after each tile with the share that is done, and its area in mm².
    """
    require_margin(margin)
    detector = open_detector(source, mpp, model, within, classes, measures, Run(workers, progress))
    return count_nuclei(detector.with_margin(margin))


def count_nuclei(detector: Detector, folder: Path | None = None) -> NucleiResult:
    counting = counting_of(detector, None, None)
    return NucleiResult(gather_cells(detector, detector.batches(), counting, folder))


def open_detector(
    source: Source,
    mpp: float | None,
    model: str | os.PathLike[str] | NucleusModel,
    within: Any,
    classes: Sequence[str],
    measures: Sequence[NucleusFunction],
    run: Run,
) -> Detector:
    scope, own = EVERYTHING.given(within, classes), per_nucleus(measures) if measures else None
    slide, model = scope.open(source, mpp), nucleus_model(model)
    if slide is not source or own:
        return Detector(slide, model, run, scope, own)
    # Whoever keeps a slide open is likely to ask about one area of it after another.
    if (last := slide.cache.get(Detector)) is None or model_hash(last.model) != model_hash(model):
        last = slide.cache[Detector] = Detector(slide, model, Run(run.workers))
    return last.within(scope, run)


def nucleus_model(model: str | os.PathLike[str] | NucleusModel) -> NucleusModel:
    return load_model(model, "nuclei") if isinstance(model, str | os.PathLike) else model


@dataclass(frozen=True)
class NucleiJob:
    model: NucleusModel
    model_name: str
    scope: Scope = EVERYTHING
    labels: bool = False
    margin: float | None = field(default=None, kw_only=True)
    columns: ClassVar[tuple[str, ...]] = ("nuclei", "counted")
    beside: ClassVar[tuple[str, ...]] = ()

    @property
    def command(self) -> str:
        return "nuclei"

    def settings(self) -> Row:
        model = describe_model(self.model, self.model_name)
        scope = {"classes": self.scope.classes, "tma": self.scope.tma}
        types = describe_model(shipped_types(), "cell-types")
        own = {"labels": self.labels, "margin": self.margin}
        return {"model": model, "types_model": types, **scope, **own}

    def run(self, slide: Slide, task: Task) -> Outcome:
        detector = Detector(slide, self.model, task.run, self.scope.given(task.within))
        result = self._gather(detector.with_margin(self.margin), task.folder)
        result.save(task.folder, labels=self.labels)
        write_arrays(result._cells, result._zones.grid, task.folder)
        result._outcome.pictures = result._pictures()
        if self.scope.tma:
            result.figures.update(self.scope.tma.figures(result.pieces))
        return result._outcome

    def _gather(self, detector: Detector, folder: Path) -> NucleiResult:
        return count_nuclei(detector, folder)

"""Cell types from a review: the model that gave a result, moved toward its corrections."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely
from scipy.spatial import KDTree

from hemalum.core.arrays import Array, Mask
from hemalum.core.errors import HemalumError
from hemalum.io.cell_arrays import CELL_ARRAYS, read_cell_arrays
from hemalum.io.corrections import CORRECTIONS, CorrectionFile
from hemalum.io.datasets import Dataset, Sample
from hemalum.io.ledger import Ledger
from hemalum.io.models import load_model, model_hash
from hemalum.io.results import Record, read_record
from hemalum.io.summary import read_results
from hemalum.learn.finder import Finder, centers
from hemalum.learn.samples import spread
from hemalum.models.cell_types.model import FEATURES, CellTypeModel
from hemalum.models.perceptron import Perceptron, adjusted
from hemalum.pipeline.context import SlideContext
from hemalum.pipeline.detection import shipped_types
from hemalum.pipeline.job import Run
from hemalum.pipeline.nuclei import DEFAULT_MODEL, nucleus_model
from hemalum.review.cells import SAME_CELL_MICRONS, Corrected, Corrector

FIELD = 200  # µm; the other cells in a square with a correction are taken to have been seen
FIELDS = 400  # of a whole folder, though every image gives a few
WEIGHT = 3  # of a cell that was typed, against one that was left: a reviewer overlooks some


class Taught(NamedTuple):
    features: Array
    types: Array
    typed: Mask
    prior: Array


def corrected_dataset(
    ledger: Ledger, *, mpp: float | None = None, moved: Mapping[str, Path] | None = None
) -> Dataset:
    """Each input with a corrected type. `moved` gives the images of some results by name."""
    samples = []
    for record in read_results(ledger):
        name, path = record["name"], ledger.folder / record["name"] / CORRECTIONS
        is_reviewed = CELL_ARRAYS in record.get("files", ()) and path.exists()
        if is_reviewed and _typed(_corrected(path.parent, record)[1]).any():
            image = (moved or {}).get(name, Path(record["path"]))
            sample = Sample(name, image, name, mpp or record["settings"]["mpp"], annotations=path)
            samples.append(replace(sample, scene=record["scene"]))
    if not samples:
        raise HemalumError(f"{ledger.folder}: no cell's type is corrected yet")
    return Dataset(ledger.folder, tuple(samples), {}, is_review=True)


class CorrectionTrainer:
    """Corrections show only a model's mistakes, so a new model of them alone would be worse."""

    def __init__(self, dataset: Dataset) -> None:
        self._dataset, self._nuclei = dataset, nucleus_model(DEFAULT_MODEL)
        self._records = {
            s.name: read_record(dataset.folder / s.name) or {} for s in dataset.samples
        }
        models = {model_hash(model): model for model in map(_type_model, self._records.values())}
        if len(models) > 1:
            raise HemalumError(f"{dataset.folder}: its results are of several cell-types models")
        (self._model,) = models.values()
        self.notes: list[str] = []

    def collect(self, sample: Sample, context: SlideContext, run: Run) -> Taught:
        corrector, now = _corrected(self._dataset.folder / sample.name, self._records[sample.name])
        xy, mpp = centers(corrector.cells.points), corrector.cells.mpp
        side = FIELD / mpp
        corners = np.unique(xy[_typed(now)] // side, axis=0).tolist()
        x, y = np.transpose(spread(corners, max(4, FIELDS // len(self._records))))
        fields = shapely.union_all(shapely.box(x * side, y * side, (x + 1) * side, (y + 1) * side))
        finder = Finder(context.slide, self._nuclei, Run(run.workers), self._model)
        found = finder.around(fields, run)
        apart, rows = KDTree(xy).query(centers(found))
        kept = (apart <= SAME_CELL_MICRONS / mpp) & ~now.excluded[rows]
        rows, shares = rows[kept], self._model.probabilities(found[FEATURES])
        prior = self._model.prior(shares, found, mpp, finder.context.staining)[kept]
        return Taught(found[FEATURES][kept], now.type_index[rows], now.typed[rows], prior)

    def fit(self, labeled: Sequence[Taught], every: Sequence[Taught]) -> CellTypeModel:
        features, types, typed, prior = map(np.concatenate, zip(*labeled, strict=True))
        if not typed.any():
            raise HemalumError(f"{self._dataset.folder}: no corrected nucleus was found again")
        before = Perceptron(self._model.hidden, self._model.output)
        after = adjusted(before, features, types, np.where(typed, WEIGHT, 1), prior)
        old, new = (
            (head.probabilities(features) * prior).argmax(axis=1) == types
            for head in (before, after)
        )
        self.notes = [
            f"Of {typed.sum():,} cells typed by hand, the model agrees with {new[typed].sum():,}, "
            f"where it did with {old[typed].sum():,}. Of the {(~typed).sum():,} around them, "
            f"taken to be right, it changes {(old & ~new & ~typed).sum():,}."
        ]
        return replace(self._model, output=after.output)


def _corrected(folder: Path, record: Record) -> tuple[Corrector, Corrected]:
    corrector = Corrector(read_cell_arrays(folder), record)
    return corrector, corrector.corrected(CorrectionFile(folder, record).marks)


def _typed(now: Corrected) -> Mask:
    return now.typed & ~now.excluded


def _type_model(record: Record) -> CellTypeModel:
    """The model that typed a result's cells: one that `--within` gave, or else the shipped one."""
    within, model = record["settings"]["within"] or [], shipped_types()
    for path in [within] if isinstance(within, str) else within:
        with suppress(HemalumError):  # it is an area
            model = load_model(Path(path), "cell-types")
    if list(model.classes) != record["counting"]["types"]:
        raise HemalumError(f"{record['name']}: its cell-types model is gone, or has changed")
    return model

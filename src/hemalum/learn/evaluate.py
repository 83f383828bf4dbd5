"""`evaluate`: a model against the truth of a dataset."""

import math
import os
import statistics
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from hemalum.core.errors import HemalumError, UsageError
from hemalum.core.marker import HER2_SCORES
from hemalum.core.planes import UNLABELED
from hemalum.io.annotations.read import class_key
from hemalum.io.datasets import Dataset, Sample, read_dataset
from hemalum.io.models import SHIPPED, kind_of, load_model
from hemalum.learn.class_truth import NUMBERING, read_legend, with_class_truth
from hemalum.learn.evaluate_her2 import score_her2
from hemalum.learn.evaluate_nuclei import score_detection, score_types
from hemalum.learn.evaluate_pixels import score_pixels
from hemalum.learn.image_score import ImageScore
from hemalum.learn.samples import fingerprint, map_samples, require_kind, viewing
from hemalum.metrics.agreement import kappa
from hemalum.models.cell_types.model import TUMOR
from hemalum.pipeline import nuclei, regions, segment
from hemalum.pipeline.context import SlideContext
from hemalum.pipeline.job import Picture, Progress, Row, Run
from hemalum.pipeline.within import counted_types

if TYPE_CHECKING:
    import pandas as pd

DEFAULT_MODELS = {
    "components": segment.DEFAULT_MODEL,
    "nuclei": nuclei.DEFAULT_MODEL,
    "regions": regions.DEFAULT_MODEL,
    "cell-types": "cell-types",
}
TRAINED_ON = "the model was trained on this image"
WORST = 6  # images that keep their pictures
# The measures that rank an image, the first that it has; True where higher is better.
RANKING = {"f1": True, "dice": True, "point_f1": True, "accuracy": True, "percent_error": False}
RANKING |= {"her2_error": False}
HEADLINE = {
    "dice": "Dice {:.3f}",
    "f1": "F1 {:.3f}",
    "pq": "PQ {:.3f}",
    "aji": "AJI {:.3f}",
    "point_f1": "point F1 {:.3f}",
    "point_f1_all_nuclei": "counting all nuclei {:.3f}",
    "accuracy": "accuracy {:.3f}",
    "percent_error": "error in percent positive {:.1f}",
    "percent_error_all_nuclei": "counting all nuclei {:.1f}",
    "matched_percent_error": "among matched nuclei {:.1f}",
}


@dataclass
class Evaluation:
    """A model's measures on each image of a dataset.

    Attributes
    ----------
    rows
        Those of `evaluation.csv`. A measure that does not exist is None.
    confusion
        Pixels or nuclei of all images, by true and found class.
    worst
        The rows of the worst images with their pictures, the worst first.
    notes
        What was left out or assumed, in plain words.
    """

    kind: str
    dataset: Dataset
    rows: list[Row] = field(default_factory=list)
    confusion: Counter[tuple[str, str]] = field(default_factory=Counter)
    worst: list[tuple[Row, list[Picture]]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def measures(self) -> list[str]:
        """The columns that some image has a number for, in order."""
        names = {name: None for row in self.rows for name in row}
        return [n for n in names if any(isinstance(row.get(n), int | float) for row in self.rows)]

    @cached_property
    def means(self) -> dict[str, float]:
        """Each measure's mean over the images that have it."""
        return {
            name: statistics.fmean(row[name] for row in self.rows if row.get(name) is not None)
            for name in self.measures
        }

    @property
    def failures(self) -> list[Row]:
        return [row for row in self.rows if row["status"] == "failed"]

    @property
    def table(self) -> "pd.DataFrame":
        """`rows` as a table."""
        import pandas as pd

        return pd.DataFrame(self.rows, columns=["name", *self.measures, "status", "message"])

    @property
    def tumor_accuracy(self) -> float | None:
        """For cell types, the balanced accuracy of tumor or not, over all images' nuclei."""
        counts = np.zeros((2, 2))
        for names, count in self.confusion.items():
            counts[*(int(class_key(name) == TUMOR) for name in names)] += count
        if self.kind != "cell-types" or not counts.sum(axis=1).all():
            return None
        return float((counts.diagonal() / counts.sum(axis=1)).mean())

    @cached_property
    def her2_confusion(self) -> list[list[int]]:
        """How many images of each true HER2 score, 0 to 3+, got each score; empty with none."""
        pairs, scores = Counter(self._her2_pairs), range(len(HER2_SCORES))
        return [[pairs[true, found] for found in scores] for true in scores] if pairs else []

    @property
    def kappa(self) -> float | None:
        """Cohen's kappa of the HER2 scores, with quadratic weights."""
        return kappa(*np.transpose(self._her2_pairs)).value if self._her2_pairs else None

    @property
    def _her2_pairs(self) -> list[tuple[int, int]]:
        return [(row["true_her2"], row["her2"]) for row in self.rows if "her2" in row]

    def __str__(self) -> str:
        shown = [text.format(self.means[n]) for n, text in HEADLINE.items() if n in self.means]
        if table := self.her2_confusion:
            shown.append(f"HER2 exact in {np.trace(table)} of {np.sum(table)}")
            shown += [] if self.kappa is None else [f"kappa {self.kappa:.3f}"]
        if self.tumor_accuracy is not None:
            shown.append(f"tumor or not, balanced over all nuclei {self.tumor_accuracy:.3f}")
        return ", ".join(shown) or "nothing to measure"


def evaluate(
    kind: str,
    dataset: str | os.PathLike[str] | Dataset,
    *,
    model: Any = None,
    mpp: float | None = None,
    split: str | None = None,
    classes: Sequence[str] = (),
    workers: int | None = None,
    progress: Progress | None = None,
) -> Evaluation:
    """Measure a model against masks, outlines, points or a pathologist's percentage or HER2 score.

    Parameters
    ----------
    kind
        `"components"`, `"nuclei"`, `"regions"` or `"cell-types"`.
    dataset
        A folder with `images/`, and `masks/`, `points/` or `annotations/`.
    model
        A model of that kind, or its file. By default, the shipped one.
    mpp
        The images' pixel size in µm, in place of that in `index.csv` or the files.
    split
        The rows of `index.csv` to measure, or `"all"`. By default a trained model gets the test
        rows, if there are any.
    classes
        For cell types: those to count, as with `within`.
    workers
        The cores to use; all by default.
    progress
        Called with the share that is done. It may raise, to cancel.
    """
    require_kind(kind)
    if classes and kind != "cell-types":
        raise UsageError("--class chooses among cell types, so it is only for that kind")
    model = DEFAULT_MODELS[kind] if model is None else model
    if split is None and isinstance(model, str) and (SHIPPED / f"{model}.model").is_file():
        split = "all"  # A dataset's split is for the models that are trained on it.
    if isinstance(model, str | os.PathLike):
        model = load_model(model, kind)
    if kind_of(model) != kind:
        raise UsageError(f"a {kind_of(model)} model was given, but a {kind} model is needed")
    listed = dataset if isinstance(dataset, Dataset) else read_dataset(dataset, mpp=mpp)
    chosen = with_truth(kind, listed.for_testing(split))
    return evaluate_dataset(kind, chosen, model, Run(workers, progress), classes=classes)


def with_truth(kind: str, dataset: Dataset, *, to_learn: bool = False) -> Dataset:
    """The images that have a truth for this kind. Nothing can be learned from a score."""
    if kind in ("regions", "components"):
        return with_class_truth(dataset)
    kept = [
        sample
        for sample in dataset.samples
        if sample.labels or (not to_learn and {sample.percent_positive, sample.her2} != {None})
    ]
    if not kept:
        lack = f"{dataset.folder}: no image has a file in masks, points or annotations"
        raise HemalumError(". ".join([lack, *dataset.notes]))
    return dataset.keep(kept, "with no labels")


def evaluate_dataset(
    kind: str,
    dataset: Dataset,
    model: Any,
    run: Run,
    *,
    classes: Sequence[str] = (),
    only: Collection[str] | None = None,
    pictures: int = WORST,
) -> Evaluation:
    """Judge each image, or those of the groups in `only`. A failure gets a row of its own."""
    score_image = _scorer(kind, dataset, model, classes)
    if kind in ("nuclei", "cell-types"):
        score_image = partial(score_her2, score_image, model=model, classes=classes)

    def attempt(sample: Sample, run: Run) -> ImageScore | HemalumError:
        try:
            with viewing(sample) as context:
                score = score_image(sample, context, run)
                score.trained_on = fingerprint(context.slide) in model.learned_from
                return score
        except HemalumError as error:
            return error

    samples = [s for s in dataset.samples if only is None or s.group in only]
    result = Evaluation(kind, dataset, notes=list(dataset.notes))
    numbers: set[int] = set()
    for sample, score in zip(samples, map_samples(attempt, samples, run), strict=True):
        if isinstance(score, HemalumError):
            result.rows.append({"name": sample.name, "status": "failed", "message": str(score)})
            continue
        figures = {name: _plain(value) for name, value in score.figures.items()}
        message = TRAINED_ON if score.trained_on else ""
        result.rows.append({"name": sample.name, **figures, "status": "ok", "message": message})
        result.confusion.update(score.confusion)
        numbers |= score.mask_numbers
        result.notes += [note for note in dict.fromkeys(score.notes) if note not in result.notes]
        candidates = [*result.worst, (result.rows[-1], score.pictures)]
        result.worst = sorted(candidates, key=lambda pair: rank(pair[0]))[:pictures]
    if seen := sum(row["message"] == TRAINED_ON for row in result.rows):
        result.notes.append(
            f"The model was trained on {seen} of these {len(samples)} images, "
            "so its figures on new ones will be worse."
        )
    if only is None and numbers == {0, UNLABELED}:
        raise HemalumError(f"{dataset.folder}: the masks label only the class 0 ({NUMBERING})")
    return result


def rank(row: Row) -> float:
    """A key that sorts failed images first, and then the worst."""
    for name, rising in RANKING.items():
        if row.get(name) is not None:
            return row[name] if rising else 1 - row[name] / 100
    return -1 if row["status"] == "failed" else 1


def _scorer(
    kind: str, dataset: Dataset, model: Any, classes: Sequence[str]
) -> Callable[[Sample, SlideContext, Run], ImageScore]:
    if kind == "nuclei":
        return partial(score_detection, model=model)
    if kind != "cell-types":
        return partial(score_pixels, model=model, legend=read_legend(dataset))
    try:
        counted = counted_types(model, classes)
    except HemalumError:
        if classes:
            raise
        counted = []  # no type stands out, so only the types themselves are judged
    finder = nuclei.nucleus_model(nuclei.DEFAULT_MODEL)
    return partial(
        score_types, model=model, finder=finder, counted=counted, mask_classes=dataset.classes
    )


def _plain(value: Any) -> float | None:
    if value is None or math.isnan(value):
        return None
    return value if isinstance(value, int) else round(float(value), 6)

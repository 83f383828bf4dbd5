"""`train`: a model from a dataset, with a score on groups that it has not seen."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol

from hemalum.color.segmentation import MAX_REFERENCES
from hemalum.core.errors import UsageError
from hemalum.io.datasets import Dataset, Sample, read_dataset
from hemalum.io.ledger import read_ledger
from hemalum.io.models import save_model
from hemalum.learn.corrected_types import CorrectionTrainer, corrected_dataset
from hemalum.learn.evaluate import Evaluation, evaluate_dataset, with_truth
from hemalum.learn.samples import (
    TooLittle,
    fingerprint,
    map_samples,
    require_kind,
    spread,
    viewing,
)
from hemalum.learn.train_cells import CellTrainer
from hemalum.learn.train_nuclei import NucleusTrainer
from hemalum.learn.train_pixels import LEARNERS, ComponentTrainer, RegionTrainer
from hemalum.pipeline.context import SlideContext
from hemalum.pipeline.job import Progress, Run

MAX_HELD_OUT = 12  # groups


class Trainer(Protocol):
    """Each image is studied once, and then any of the labeled can be fitted."""

    notes: list[str]

    def collect(self, sample: Sample, context: SlideContext, run: Run) -> Any: ...

    def fit(self, labeled: Sequence[Any], every: Sequence[Any]) -> Any:
        """A model of the classes in `every`. Raises `TooLittle` if `labeled` lack one."""


@dataclass(frozen=True)
class Training:
    """A trained model.

    Attributes
    ----------
    model
        Learned from all the training images. Any job takes it as `model` or `within`.
    held_out
        How a model that was trained without some groups did on those; None if there were too few.
    notes
        What was left out or assumed, in plain words.
    """

    model: Any
    dataset: Dataset
    held_out: Evaluation | None
    notes: tuple[str, ...]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model at exactly `path`."""
        require_free(Path(path), self.dataset.folder)
        save_model(self.model, path)


def train(
    kind: str,
    dataset: str | os.PathLike[str] | Dataset,
    *,
    mpp: float | None = None,
    split: str | None = None,
    learner: str | None = None,
    references: int | None = None,
    hold_out: bool = True,
    workers: int | None = None,
    progress: Progress | None = None,
    contexts: Mapping[Path, SlideContext] | None = None,
) -> Training:
    """Train a model on masks, outlines, scribbles or points.

    Parameters
    ----------
    kind
        `"components"`, `"nuclei"`, `"regions"` or `"cell-types"`.
    dataset
        A folder with `images/`, and `masks/`, `points/` or `annotations/`. For cell types,
        also a results folder in which types were corrected.
    mpp
        The images' pixel size in µm, in place of that in `index.csv` or the files.
    split
        The rows of `index.csv` to learn from, or `"all"`. By default all but the test rows.
    learner
        For regions: `"context"`, the default, or the published `"dictionary"`.
    references
        For components: the most reference images to keep; 10 by default.
    hold_out
        Whether to train once more without a quarter of the groups, and score on those.
    workers
        The cores to use; all by default.
    progress
        Called with the share that is done. It may raise, to cancel.
    contexts
        Slides that are already open, by resolved path. Their surveys are then not repeated.
    """
    require_kind(kind)
    if learner is not None and (kind != "regions" or learner not in LEARNERS):
        raise UsageError(f"--learner is for regions, and is one of {', '.join(LEARNERS)}")
    if references is not None and (kind != "components" or not 1 <= references <= MAX_REFERENCES):
        raise UsageError(f"--references is for components, and is from 1 to {MAX_REFERENCES}")
    run = Run(workers, progress)
    listed = dataset if isinstance(dataset, Dataset) else _listed(kind, Path(dataset), mpp)
    chosen = with_truth(kind, listed.for_training(split), to_learn=True)
    hold_out &= not chosen.is_review  # most of its labels are a model's own answers
    trainer = _trainer(kind, chosen, learner or LEARNERS[0], references or 10, contexts)

    def collect(sample: Sample, run: Run) -> Any:
        with viewing(sample, contexts) as context:
            labels = trainer.collect(sample, context, run)
            return labels, fingerprint(context.slide), context.staining

    found = map_samples(collect, chosen.samples, run.stage(0, 0.6 if hold_out else 0.9))
    labeled, marks, stains = map(list, zip(*found, strict=True))
    model = replace(trainer.fit(labeled, labeled), learned_from=tuple(sorted(set(marks))))
    if kind != "components" and len(shown := set(stains) - {"unclear"}) == 1:
        model = replace(model, staining=shown.pop())
    held_out = _held_out(kind, trainer, chosen, labeled, run.stage(0.75, 1)) if hold_out else None
    run.stage(1, 1)
    return Training(model, chosen, held_out, tuple(dict.fromkeys((*chosen.notes, *trainer.notes))))


def require_free(path: Path, dataset: Path) -> None:
    """Refuse to write a model over a folder, or over a file of its dataset."""
    if path.is_dir():
        raise UsageError(f"{path} is a folder; give the name of the model file")
    if not path.exists():
        return
    if read_ledger(dataset):
        is_taken = path.suffix != ".model" and path.resolve().is_relative_to(dataset.resolve())
    else:
        is_taken = any(f.exists() and f.samefile(path) for f in read_dataset(dataset).files())
    if is_taken:
        raise UsageError(f"{path} is part of the dataset; give the model another name")


def _listed(kind: str, folder: Path, mpp: float | None) -> Dataset:
    ledger = kind == "cell-types" and not (folder / "images").is_dir() and read_ledger(folder)
    return corrected_dataset(ledger, mpp=mpp) if ledger else read_dataset(folder, mpp=mpp)


def _trainer(
    kind: str,
    dataset: Dataset,
    learner: str,
    references: int,
    contexts: Mapping[Path, SlideContext] | None,
) -> Trainer:
    def pixel_size(sample: Sample) -> float | None:
        if sample.mpp:
            return sample.mpp
        with viewing(sample, contexts) as context:
            return context.mpp

    match kind:
        case "regions":
            return RegionTrainer(dataset, list(map(pixel_size, dataset.samples)), learner)
        case "components":
            return ComponentTrainer(dataset, references)
        case "nuclei":
            return NucleusTrainer(dataset)
    return CorrectionTrainer(dataset) if dataset.is_review else CellTrainer(dataset)


def _held_out(
    kind: str, trainer: Trainer, dataset: Dataset, labeled: list[Any], run: Run
) -> Evaluation | None:
    groups = list(dict.fromkeys(sample.group for sample in dataset.samples))
    if len(groups) < 2:
        return None
    held = set(spread(groups, min(MAX_HELD_OUT, -(-len(groups) // 4))))
    pairs = zip(dataset.samples, labeled, strict=True)
    try:
        model = trainer.fit([each for s, each in pairs if s.group not in held], labeled)
    except TooLittle:  # a class is only in the groups that were held out
        return None
    return evaluate_dataset(kind, dataset, model, run, only=held, pictures=0)

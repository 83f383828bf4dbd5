"""Running every pipeline on every image, with models that were trained on other images."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from experiments.separation.pipelines import PIPELINES
from experiments.separation.rivals import bayes_classifier
from hemalum.core.arrays import Array
from hemalum.io.datasets import Dataset, Sample, read_dataset
from hemalum.io.models import load_model
from hemalum.learn.nucleus_truth import NucleusTruth
from hemalum.learn.samples import viewing
from hemalum.learn.train_nuclei import NucleusTrainer
from hemalum.measure.nuclei import measure
from hemalum.metrics.points import point_errors
from hemalum.models.nuclei.dictionary import WORKING_MPP, DictionaryModel, pixel_classes
from hemalum.models.nuclei.model import Mapper
from hemalum.models.patches.dictionary import UNLABELED
from hemalum.pipeline.job import Run
from hemalum.pipeline.tiles import read_patch
from hemalum.scoring.call import ModelCall, fit_call
from hemalum.stains.immunostain import stains_in_patches

Row = dict[str, Any]

STAINS = {
    "bcdata": "Ki-67",
    "deepliif-sample": "Ki-67",
    "tmarker-prostate": "Ki-67",
    "monuseg": "H&E",
    "cpm15": "H&E",
}
MISPLACED = "Bladder1"  # its points lie beside their nuclei


def count_errors(data: Path, *, reduced: bool) -> Iterator[Row]:
    """A row for each image, pipeline, and choice of all nuclei or the positive ones."""
    for name in ["deepliif-sample"] if reduced else STAINS:
        dataset = read_dataset(data / name)
        samples = [sample for sample in dataset.samples if sample.name != MISPLACED]
        halves = samples[::2], samples[1::2]
        for taught, tested in [halves] if reduced else [halves, halves[::-1]]:
            dictionary, bayes = _train(dataset.keep(taught))
            for sample in tested:
                for row in _errors_of(sample, dictionary, bayes):
                    yield {"stain": STAINS[name], "set": name, "image": sample.name, **row}


def _train(dataset: Dataset) -> tuple[DictionaryModel, Mapper]:
    """The dictionary as `hemalum train nuclei` makes it, and a classifier from the same labels."""
    trainer, labeled = NucleusTrainer(dataset), []
    for sample in dataset.samples:
        with viewing(sample) as view:
            labeled.append(trainer.collect(sample, view, Run(1)))
    dictionary = trainer.fit(labeled, labeled)
    pairs = [
        (example.rgb, _renumbered(pixel_classes(example), lesson.names, dictionary.classes))
        for lesson in labeled
        for example in lesson.examples
    ]
    return dictionary, bayes_classifier(*zip(*pairs, strict=True))


def _renumbered(labels: Array, names: Sequence[str], classes: Sequence[str]) -> Array:
    table = np.full(256, UNLABELED)
    table[0] = 0
    for number, name in enumerate(names, 1):
        if name in classes or not classes:
            table[number] = 1 + classes.index(name) if classes else 1
    return table[labels]


def _errors_of(sample: Sample, dictionary: DictionaryModel, bayes: Mapper) -> Iterator[Row]:
    with viewing(sample) as view:
        downsample = WORKING_MPP / (view.mpp or WORKING_MPP)
        box, glass = view.slide.bounds(downsample), view.tissue.glass
        patch = read_patch(view.slide, view.tissue, box, downsample)
        marks = NucleusTruth(sample, view.slide).marks
    network = load_model("network")
    maps = {
        "Bayes": bayes(patch.rgb),
        "dictionary": dictionary.adapt([patch], glass)(patch.rgb),
        "network": network.adapt([patch], glass)(patch.rgb),
    }
    for pipeline in PIPELINES:
        found, model = (
            maps[pipeline.source],
            network if pipeline.source == "network" else dictionary,
        )
        labels = pipeline.labels(found, model.standard_area / WORKING_MPP**2)
        nuclei = measure(labels, patch.rgb, found, glass, mpp=WORKING_MPP).cells
        nuclei = nuclei.select(nuclei.probability > found.least_probability)
        counts = {"all": point_errors(marks.xy / downsample, nuclei.rasterize(box))}
        if marks.called.any():
            own = fit_call(nuclei, stains_in_patches([patch], glass, WORKING_MPP))
            call = ModelCall(model.classes.index("positive")) if model.classes else own
            positives = nuclei.select(call(nuclei)).rasterize(box)
            counts["positive"] = point_errors(marks.xy[marks.positive] / downsample, positives)
        for nuclei_counted, errors in counts.items():
            counted = {"nuclei": nuclei_counted, "pipeline": pipeline.name}
            yield {**counted, **errors._asdict(), "errors": errors.errors}

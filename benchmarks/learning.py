"""Train each kind of model on part of a public set, and measure it on the rest.

python -m benchmarks.learning [STUDY...]
"""

import os
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from hemalum.core.arrays import Array
from hemalum.io.datasets import Dataset, read_dataset
from hemalum.learn.cell_truth import CellTruth
from hemalum.learn.evaluate import evaluate
from hemalum.learn.finder import Finder
from hemalum.learn.samples import viewing
from hemalum.learn.train import train
from hemalum.pipeline.job import Run
from hemalum.pipeline.nuclei import DEFAULT_MODEL, nucleus_model
from hemalum.pipeline.score import positive_call

SCRIBBLED = 0.05  # of each image's pixels


def public_set(name: str) -> Dataset:
    return read_dataset(Path(os.environ["HEMALUM_DATA"]) / name)


def measure(
    kind: str, folds: Sequence[tuple[Dataset, Dataset]], **options: Any
) -> dict[str, float]:
    """Means over the folds, and the CPU seconds of a training without its held-out score."""
    results = []
    for training, testing in folds:
        start = time.process_time()
        model = train(kind, training, hold_out=False, workers=1, **options).model
        seconds = time.process_time() - start
        results.append(evaluate(kind, testing, model=model, workers=1).means | {"cpu_s": seconds})
    return {name: float(np.mean([each[name] for each in results])) for name in results[0]}


def halves(name: str) -> list[tuple[Dataset, Dataset]]:
    """Each half in turn against the other: first and second, then odd and even."""
    whole = public_set(name)
    samples, middle = whole.samples, len(whole.samples) // 2
    pairs = [(samples[:middle], samples[middle:]), (samples[::2], samples[1::2])]
    return [(whole.keep(a), whole.keep(b)) for pair in pairs for a, b in (pair, pair[::-1])]


def scribble(mask: Array, rng: np.random.Generator) -> Array:
    """Random strokes, five pixels wide, each of which keeps to the class that it starts on."""
    labels = np.full(mask.shape, 255, np.uint8)
    while (labels != 255).mean() < SCRIBBLED:
        start = rng.integers(mask.shape[::-1])
        angles = rng.uniform(0, 2 * np.pi) + rng.normal(0, 0.4, 10).cumsum()
        path = start + 10 * np.column_stack([np.cos(angles), np.sin(angles)]).cumsum(axis=0)
        stroke = cv2.polylines(np.zeros_like(labels), [path.astype(np.int32)], False, 1, 4)
        number = mask[start[1], start[0]]
        labels[(stroke > 0) & (mask == number)] = number
    return labels


def glas(kind: str = "regions", **options: Any) -> dict[str, float]:
    return measure(kind, [(public_set("glas"),) * 2], **options)


def glas_scribbles() -> dict[str, float]:
    whole, rng = public_set("glas"), np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        samples = []
        for sample in whole.for_training().samples:
            path = Path(folder) / f"{sample.name}.png"
            mask = cv2.imread(str(sample.mask), cv2.IMREAD_UNCHANGED)
            cv2.imwrite(str(path), scribble(np.asarray(mask), rng))
            samples.append(replace(sample, mask=path))
        return measure("regions", [(whole.keep(samples), whole)])


def bcss(kind: str = "regions", **options: Any) -> dict[str, float]:
    whole = public_set("bcss-sample")
    folds = [
        (whole.keep(s for s in whole.samples if s != left_out), whole.keep([left_out]))
        for left_out in whole.samples
    ]
    return measure(kind, folds, **options)


def bcdata_true_types() -> dict[str, float]:
    """What a model of cell types would reach if it gave every found nucleus its true type."""
    errors = []
    for sample in public_set("bcdata").samples:
        with viewing(sample) as view:
            truth = CellTruth(sample, view.slide, {})
            finder = Finder(view.slide, nucleus_model(DEFAULT_MODEL), Run(1))
            nuclei = finder.around(None, Run(1))
            marked = nuclei.select(truth.types(nuclei, finder.mpp).names != "")
            positive = positive_call(finder)(marked)
            errors.append(100 * (positive.mean() - truth.marks.positive.mean()))
    return {"percent_error": float(np.abs(errors).mean()), "bias": float(np.mean(errors))}


STUDIES: dict[str, Callable[[], dict[str, float]]] = {
    "glas": glas,
    "glas-scribbles": glas_scribbles,
    "glas-dictionary": partial(glas, learner="dictionary"),
    "bcss": bcss,
    "bcss-dictionary": partial(bcss, learner="dictionary"),
    "monuseg": lambda: measure("nuclei", halves("monuseg")),
    "bcdata-nuclei": lambda: measure("nuclei", halves("bcdata")),
    "bcdata-cell-types": lambda: measure("cell-types", halves("bcdata")),
    "bcdata-true-types": bcdata_true_types,
    "prostate-cell-types": lambda: measure("cell-types", halves("tmarker-prostate")),
    "glas-cell-types": partial(glas, "cell-types"),
    "bcss-cell-types": partial(bcss, "cell-types"),
}

if __name__ == "__main__":
    for study in sys.argv[1:] or STUDIES:
        figures = STUDIES[study]()
        shown = (f"{name} {value:.3f}" for name, value in figures.items())
        print(f"{study}: {', '.join(shown)}", flush=True)

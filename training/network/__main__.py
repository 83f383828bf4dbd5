"""Train the shipped network from the sets in `HEMALUM_DATA`, on one core."""

import argparse
import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import torch
from numpy.random import Generator

from hemalum.core.arrays import Array
from hemalum.io.models import SHIPPED, load_model, save_model
from hemalum.models.nuclei.network import NetworkModel
from training.network.collage import collage
from training.network.examples import Source, draw
from training.network.fields import Labeled, prepare, read_set
from training.network.fit import fit
from training.network.model import to_model
from training.network.start import from_model
from training.network.teacher import Teacher, model_labeled, train_teacher
from training.network.unet import UNet
from training.sets import fingerprints

SETS = (
    *("tnbc", "nuinsseg", "brca-m2c", "nucls", "endonuke", "bcss-sample"),
    *("brecahad", "ocdc", "kather2016", "crc-val-he"),
)
STEPS = 67_000
TEACHER_STEPS = 0.045  # as a share of those
RATE = 0.003
SCANNED = 0.62, 1.5  # enlargements
PHOTOGRAPHED = 0.48, 1.2  # NuInsSeg's nuclei are larger, and blurred


def outlined_sources(data: Path, rng: Generator) -> list[Source]:
    """The sets whose nuclei people outlined."""
    tnbc, nuinsseg = read_set(data / "tnbc"), read_set(data / "nuinsseg")
    return [
        _source(tnbc, 0.14, SCANNED),
        _source(_collages(rng, tnbc * 3), 0.13, SCANNED),
        _source(nuinsseg, 0.17, PHOTOGRAPHED),
        _source(_collages(rng, nuinsseg[::4]), 0.03, PHOTOGRAPHED),
    ]


def taught_sources(data: Path, teacher: Teacher, rng: Generator) -> list[Source]:
    """The sets that the teacher outlines."""

    def labeled(*names: str, complete: bool = False) -> list[Labeled]:
        return [i for name in names for i in model_labeled(teacher, data / name, complete=complete)]

    breast = labeled("brca-m2c", "nucls", complete=True)
    return [
        _source(breast, 0.22, SCANNED),
        _source(_collages(rng, breast[::2]), 0.07, SCANNED),
        _source(labeled("endonuke", complete=True), 0.11, SCANNED)._replace(ihc=True),
        _source(labeled("bcss-sample"), 0.04, SCANNED),
        _source(labeled("brecahad", "ocdc", "kather2016", "crc-val-he"), 0.09, SCANNED),
    ]


def train(data: Path, steps: int, start: NetworkModel | None, checkpoint: Path) -> NetworkModel:
    """Learn from outlines, unless `start` has; then from those and a teacher's."""
    rng = np.random.default_rng(0)
    torch.manual_seed(0)
    sources = outlined_sources(data, rng)
    if start:
        network = from_model(start, _sample(sources, rng))
    else:
        fit(network := UNet(), partial(draw, sources), rng, steps=steps, rate=2 * RATE)
    teacher = train_teacher(network, sources, rng, round(TEACHER_STEPS * steps))
    sources += taught_sources(data, teacher, rng)
    fit(network, partial(draw, sources), rng, steps=steps, rate=RATE, checkpoint=checkpoint)
    return to_model(network, _sample(sources, rng))


def _sample(sources: Sequence[Source], rng: Generator) -> Array:
    return np.stack([draw(sources, rng)[0] for _ in range(256)])


def _source(images: Iterable[Labeled], share: float, zoom: tuple[float, float]) -> Source:
    return Source([prepare(image) for image in images if image.labels.any()], share, zoom)


def _collages(rng: Generator, images: Sequence[Labeled]) -> list[Labeled]:
    return [collage(rng, image) for image in images if len(np.unique(image.labels)) > 12]


def main() -> None:
    parser = argparse.ArgumentParser("python -m training.network", description=__doc__)
    parser.add_argument("-o", "--output", type=Path, default=SHIPPED / "network.model")
    parser.add_argument("--steps", type=int, default=STEPS)
    parser.add_argument("--start", help="a model to go on from, in place of the first stage")
    arguments = parser.parse_args()
    if not os.environ.get("HEMALUM_DATA"):
        parser.error("set HEMALUM_DATA to the folder that holds the training sets")
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    start = arguments.start and load_model(arguments.start, "nuclei")
    checkpoint = arguments.output.with_suffix(".pt")
    data = Path(os.environ["HEMALUM_DATA"])
    model = train(data, arguments.steps, start, checkpoint)
    marks = fingerprints(data / name for name in SETS)
    save_model(replace(model, learned_from=marks), arguments.output)
    checkpoint.unlink(missing_ok=True)


if __name__ == "__main__":
    main()

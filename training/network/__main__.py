"""Train the shipped network from the sets in `HEMALUM_DATA`, on one core."""

import argparse
import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import torch
from numpy.random import Generator

from hemalum.io.models import SHIPPED, save_model
from hemalum.models.nuclei.network import NetworkModel
from training.network.collage import collage
from training.network.examples import Source, draw
from training.network.fields import Labeled, prepare, read_set
from training.network.fit import fit
from training.network.model import calibrated, model_labeled, to_model
from training.network.unet import UNet

STEPS = 45_000
FIRST_STAGE = 0.12  # the share of the steps taken before the network labels BCSS for itself
SCANNED = 0.62, 1.5  # enlargements
PHOTOGRAPHED = 0.48, 1.2  # NuInsSeg's nuclei are larger, and blurred


def train(data: Path, steps: int) -> NetworkModel:
    """Learn from TNBC and NuInsSeg, then from those and the model-labeled fields of BCSS."""
    rng = np.random.default_rng(0)
    torch.manual_seed(0)
    network = UNet()

    def stage(sources: list[Source], count: int) -> NetworkModel:
        fit(network, partial(draw, sources), rng, steps=count)
        return to_model(network, np.stack([draw(sources, rng)[0] for _ in range(256)]))

    tnbc, nuinsseg = read_set(data / "tnbc"), read_set(data / "nuinsseg")
    sources = [
        _source(tnbc, 0.22, SCANNED),
        _source(_collages(rng, tnbc * 3), 0.23, SCANNED),
        _source(nuinsseg, 0.26, PHOTOGRAPHED),
        _source(_collages(rng, nuinsseg[::4]), 0.04, PHOTOGRAPHED),
    ]
    first = round(FIRST_STAGE * steps)
    teacher = stage(sources, first)
    bcss = [
        field
        for mpp, rgb, _ in read_set(data / "bcss-sample")
        for field in model_labeled(teacher, mpp, rgb[..., ::-1])  # Its files swap red and blue.
    ]
    sources += [_source(bcss, 0.17, SCANNED), _source(_collages(rng, bcss), 0.08, SCANNED)]
    return calibrated(stage(sources, steps - first))


def _source(images: Sequence[Labeled], share: float, zoom: tuple[float, float]) -> Source:
    return Source([prepare(image) for image in images if image.labels.any()], share, zoom)


def _collages(rng: Generator, images: Sequence[Labeled]) -> list[Labeled]:
    return [collage(rng, image) for image in images if len(np.unique(image.labels)) > 12]


def main() -> None:
    parser = argparse.ArgumentParser("python -m training.network", description=__doc__)
    parser.add_argument("-o", "--output", type=Path, default=SHIPPED / "network.model")
    parser.add_argument("--steps", type=int, default=STEPS)
    arguments = parser.parse_args()
    if not os.environ.get("HEMALUM_DATA"):
        parser.error("set HEMALUM_DATA to the folder that holds tnbc, nuinsseg and bcss-sample")
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    save_model(train(Path(os.environ["HEMALUM_DATA"]), arguments.steps), arguments.output)


if __name__ == "__main__":
    main()

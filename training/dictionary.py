"""Rebuild the shipped `dictionary` from TNBC and NuInsSeg: `python -m training.dictionary`."""

import argparse
import os
from pathlib import Path

import numpy as np
from numpy.random import Generator

from hemalum.io.models import SHIPPED, save_model
from hemalum.models.nuclei.dictionary import DictionaryModel, Example, train_dictionary
from training.network.crops import cut, photograph, spread
from training.network.distractors import red_cells
from training.network.fields import Field, prepare, read_set
from training.network.stains import hematoxylin_dab, hematoxylin_eosin

SIDE = 160
FEWEST_NUCLEI = 15
# Crops from each image, and the range of their zoom. NuInsSeg's nuclei are unusually large.
SETS = {"tnbc": (12, (0.85, 1.4)), "nuinsseg": (1, (0.6, 0.9))}


def restained(rng: Generator, field: Field, zoom: float) -> Example:
    """A crop as another lab might have stained it, in H&E or in H-DAB."""
    crop = cut(rng, field, SIDE, zoom)
    inside = crop.inside > 0.5
    if rng.random() < 0.3:
        density = hematoxylin_dab(rng, crop)
    else:
        density = hematoxylin_eosin(rng, crop)
        if rng.random() < 0.15:
            blood, cover = red_cells(rng, SIDE)
            density += (blood - density * cover) * ~inside[..., None]
    rgb, glass = photograph(rng, density)
    return Example(rgb, np.ones_like(inside), glass, crop.nearest * inside)


def train(data: Path, *, every: int = 1, patches: int = 600_000) -> DictionaryModel:
    """Learn from one in `every` images of the training sets."""
    rng = np.random.default_rng(0)
    examples = []
    for name, (crops, zooms) in SETS.items():
        for image in read_set(data / name)[::every]:
            if image.labels.max() >= FEWEST_NUCLEI:
                field = prepare(image)
                examples += [restained(rng, field, spread(rng, *zooms)) for _ in range(crops)]
    return train_dictionary(examples, patches=patches)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", type=Path, default=SHIPPED / "dictionary.model", metavar="MODEL")
    output = parser.parse_args().o
    if not os.environ.get("HEMALUM_DATA"):
        parser.error("set HEMALUM_DATA to the folder of the public sets")
    save_model(train(Path(os.environ["HEMALUM_DATA"])), output)


if __name__ == "__main__":
    main()

"""Train the shipped model of cell types from the sets in `HEMALUM_DATA`, on one core."""

import argparse
import os
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import torch
from numpy.random import Generator

from hemalum.io.models import SHIPPED, load_model, save_model
from hemalum.models.cell_types.network import TypeNetwork
from hemalum.models.nuclei.model import NucleusModel
from training.cell_types.crops import Crop, draw_crop, patched
from training.cell_types.fields import Field, drawn_fields, read_fields
from training.cell_types.fit import fit
from training.cell_types.model import REGIONS, to_model
from training.cell_types.network import Network
from training.sets import fingerprints, is_held_out

STEPS = 16_000
DRAWN, IHC = "drawn glands", "endonuke"
SHARES = {
    DRAWN: 0.18,
    "brca-m2c": 0.42,
    IHC: 0.08,
    "brecahad": 0.08,
    "bcss-sample": 0.08,
    "ocdc": 0.03,
    "nucls": 0.01,
    "kather2016": 0.07,
    "crc-val-he": 0.09,
    "nuinsseg": 0.08,
}
AS_HE, PATCHED = 0.4, 0.25  # shares of the crops
BATCH, FRESH, POOL = 16, 6, 1024  # A crop costs as much to make as to learn from, so it is reused.


def read_sets(data: Path, finder: NucleusModel) -> dict[str, list[Field]]:
    sets = {name: list(read_fields(data / name, finder)) for name in SHARES if name != DRAWN}
    real = [field for fields in sets.values() for field in fields]
    return sets | {DRAWN: list(drawn_fields(np.random.default_rng(0), real, finder, 300))}


def batches(
    sets: Mapping[str, Sequence[Field]], rng: Generator, share_he: float = AS_HE
) -> Callable[[], list[Crop]]:
    """A function that gives the next batch."""

    def one(as_he: bool) -> Crop:
        shares = np.array([SHARES[name] * (not as_he or name != IHC) for name in sets])
        fields = sets[rng.choice(list(sets), p=shares / shares.sum())]
        return draw_crop(rng, fields[rng.integers(len(fields))], as_he=as_he)

    def fresh() -> Crop:
        as_he = rng.random() < share_he
        return patched(rng, one(as_he), one(as_he)) if rng.random() < PATCHED else one(as_he)

    pool: list[Crop] = []

    def draw() -> list[Crop]:
        pool.extend(fresh() for _ in range(FRESH if pool else BATCH))
        del pool[:-POOL]
        return [pool[i].turned(rng) for i in rng.choice(len(pool), BATCH, replace=False)]

    return draw


def train(
    sets: Mapping[str, Sequence[Field]], steps: int, checkpoint: Path | None = None
) -> TypeNetwork:
    """The network for H&E learns every set. Its copy for IHC then unlearns what harms a score.

    Without eosin, the crowded stroma of a mucosa looks like a loose tumor, and a network that has
    learned it drops a third of the tumor cells of Ki-67 fields. So one that has not teaches it.
    """
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    plain = {name: fields for name, fields in sets.items() if name not in (DRAWN, IHC)}
    teacher, network, draw = Network(), Network(), batches(sets, rng)
    fit(teacher, batches(plain, rng), steps=steps // 8)
    fit(network, draw, steps=steps, checkpoint=checkpoint)
    fit(other := deepcopy(network), batches(sets, rng, 0), steps=steps // 3, teacher=teacher)
    return to_model(network, other, [crop for _ in range(8) for crop in draw()])


def main() -> None:
    parser = argparse.ArgumentParser("python -m training.cell_types", description=__doc__)
    parser.add_argument("-o", "--output", type=Path, default=SHIPPED / "cell-types.model")
    parser.add_argument("--steps", type=int, default=STEPS)
    parser.add_argument("--without", nargs="*", default=[], metavar="SET")
    arguments = parser.parse_args()
    if not os.environ.get("HEMALUM_DATA"):
        parser.error("set HEMALUM_DATA to the folder that holds the training sets")
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    data, finder = Path(os.environ["HEMALUM_DATA"]), load_model("network", "nuclei")
    sets = {
        name: [field for field in fields if not is_held_out(field.group)]
        for name, fields in read_sets(data, finder).items()
        if name not in arguments.without
    }
    checkpoint = arguments.output.with_suffix(".pt")
    marks = fingerprints((data / name for name in sets if name != DRAWN), is_held_out)
    model = train(sets, arguments.steps, checkpoint)
    save_model(replace(model, learned_from=marks), arguments.output)
    save_model(replace(REGIONS, learned_from=marks), arguments.output.with_name("tumor.model"))
    checkpoint.unlink(missing_ok=True)


if __name__ == "__main__":
    main()

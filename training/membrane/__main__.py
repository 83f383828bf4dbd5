"""Rebuild the shipped membrane model: `python -m training.membrane`.

It learns from stain drawn around the real nuclei of NuInsSeg (Mahbod et al. 2024, CC BY 4.0) and
around drawn ones, and from the real nuclear stain of EndoNuke (Naumov et al. 2022, CC BY 4.0). It
sees no real membrane stain. TNBC is kept back for `benchmarks/markers.py`.
"""

import os
from itertools import chain
from pathlib import Path

import numpy as np
import torch

from hemalum.io.models import SHIPPED, save_model
from hemalum.models.membrane import MembraneModel, Rays
from training.membrane.examples import drawn_examples, nuclear_examples
from training.membrane.network import fit, to_onnx

FIELDS, STEPS = 6000, 20000


def build(data: Path, fields: int = FIELDS, steps: int = STEPS) -> MembraneModel:
    examples = chain(drawn_examples(data, fields), nuclear_examples(data / "endonuke"))
    halved = ([array.astype(np.float16) for array in field] for field in examples)
    arrays = [torch.from_numpy(np.concatenate(parts)) for parts in zip(*halved, strict=True)]
    graph = to_onnx(fit(arrays, steps), [array[:2] for array in arrays[: len(Rays._fields)]])
    return MembraneModel(np.frombuffer(graph, np.uint8))


if __name__ == "__main__":
    save_model(build(Path(os.environ["HEMALUM_DATA"])), SHIPPED / "membrane.model")

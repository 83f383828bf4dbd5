"""Rebuild the shipped H&E components model: `python -m training.components`.

The nuclei of TNBC and NuInsSeg are their public masks. All other labels are model-labelled: nuclei
by the shipped network, lumen by density, and blood by density or by drawing it.
"""

import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from hemalum.color.learning import MAX_CANDIDATES, Example, train_components
from hemalum.color.referee import BLOOD, HE_CLASSES, NETWORKS
from hemalum.color.segmentation import ComponentModel
from hemalum.io.models import SHIPPED, save_model
from training.components.fields import SETS, Field, read_fields, with_lumen
from training.components.fit import draw_examples, fit_referee

REFERENCES, EXAMPLES, STEPS = 20, 28_000, 24_000
GLASS = (242.0, 242.0, 242.0)


def choose_references(fields: Sequence[Field]) -> ComponentModel:
    """Among fields of every set, in their own stain under one lamp. Few show blood, and lend it."""
    real = [field for field in fields if field.source in SETS]
    bloody = [field for field in real if (field.labels == BLOOD).any()]
    odds = np.array([field.weight for field in real])
    count = MAX_CANDIDATES - len(bloody)
    drawn = np.random.default_rng(0).choice(len(real), count, replace=False, p=odds / odds.sum())
    examples = (
        Example(
            np.rint(GLASS * 10**-field.density).astype(np.uint8),
            with_lumen(field.labels, field.density) + 1,
            GLASS,
        )
        for field in [*bloody, *(real[number] for number in drawn)]
    )
    model = train_components(examples, HE_CLASSES, references=REFERENCES)
    return dataclasses.replace(model, he_only=True)


def main(data: Path) -> None:
    fields = list(read_fields(data))
    model = choose_references(fields)
    summaries, features, labels = draw_examples(model, fields, EXAMPLES)
    weights = np.array(
        [fit_referee(summaries, features, labels, STEPS, n) for n in range(NETWORKS)]
    )
    save_model(dataclasses.replace(model, weights=weights), SHIPPED / "components.model")


if __name__ == "__main__":
    main(Path(os.environ["HEMALUM_DATA"]))

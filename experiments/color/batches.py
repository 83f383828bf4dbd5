"""The study's batches of labelled images."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from PIL import Image

from hemalum.core.arrays import RGB, Array, Color, Mask
from hemalum.stains.density import optical_density
from training.components.fields import read_field

BATCHES = ("tnbc", "nuinsseg", "monuseg", "cpm15")
CLASSES = ("nuclei", "eosinophilic", "lumen")  # only the nuclei are real truth
ADP_CLASSES = ("tissue", "glass", "blood")  # all real truth
ADP_GLASS, ADP_BLOOD = 0, 13
# One nominal glass color for each set, since most of their fields show none.
GLASS: dict[str, Color] = {"tnbc": (240.0, 238.0, 242.0), "nuinsseg": (162.0, 160.0, 158.0)}
APERIO_GLASS = (242.0, 242.0, 242.0)
LUMEN_DENSITY = 0.075  # in green


class Field(NamedTuple):
    rgb: RGB
    labels: Array  # from 1


def model_labels(rgb: RGB, nuclei: Mask, glass: Color) -> Array:
    clear = optical_density(rgb, glass)[..., 1] < LUMEN_DENSITY
    return np.select([nuclei, clear], [1, 3], 2).astype(np.uint8)


def nucleus_batch(data: Path, name: str, count: int, side: int) -> list[Field]:
    """Up to `count` fields of at most `side` pixels, spread over a set with nucleus masks.

    A set of few, large images gives several fields from each.
    """
    paths = sorted((data / name / "images").iterdir())
    fields = []
    for path in (paths[i] for i in np.unique(np.linspace(0, len(paths) - 1, count).astype(int))):
        rgb, nuclei = read_field(path)
        labels = model_labels(rgb, nuclei, GLASS.get(name, APERIO_GLASS))
        corners = np.ndindex(*(max(1, length // side) for length in nuclei.shape))
        windows = [np.s_[y * side : (y + 1) * side, x * side : (x + 1) * side] for y, x in corners]
        fields += [Field(rgb[w], labels[w]) for w in windows[: max(1, count // len(paths))]]
    return fields


def adp_halves(data: Path) -> dict[str, list[Field]]:
    """`adp-tissue` in two halves that share no slide."""
    folder = data / "adp-tissue"
    rows = pd.read_csv(folder / "index.csv", dtype=str).to_dict("records")
    groups = sorted({row["group"] for row in rows})
    halves: dict[str, list[Field]] = {"adp-1": [], "adp-2": []}
    for row in rows:
        rgb = np.array(Image.open(folder / "images" / f"{row['id']}.png").convert("RGB"))
        mask = np.array(Image.open(folder / "masks" / f"{row['id']}.png"))
        labels = np.select([mask == ADP_GLASS, mask == ADP_BLOOD], [2, 3], 1).astype(np.uint8)
        halves[f"adp-{1 + groups.index(row['group']) % 2}"].append(Field(rgb, labels))
    return halves

"""Rebuild the shipped H&E references: `python -m training.components`.

Nuclei are the public masks of TNBC (Naylor et al. 2018) and NuInsSeg (Mahbod et al. 2024), both
CC BY 4.0. Lumen, eosin and blood are model-labelled, by the density rules in `model_labels`.
"""

import dataclasses
import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from hemalum.color.guards import BLOOD, EOSINOPHILIC, HE_CLASSES, LUMEN, NUCLEI
from hemalum.color.learning import Example, train_components
from hemalum.color.segmentation import ComponentModel
from hemalum.core.arrays import RGB, Array, Color, Mask
from hemalum.io.models import SHIPPED, save_model
from hemalum.stains.density import optical_density

# One nominal glass color for each set, since most of their fields show none.
GLASS: dict[str, Color] = {"tnbc": (240.0, 238.0, 242.0), "nuinsseg": (162.0, 160.0, 158.0)}
# TNBC shows almost no red cells, so its references borrow them from these fields.
BLOODY = [f"human_melanoma_{n:02}" for n in (2, 5, 7, 8, 9, 11)] + ["human_spleen_14"]
# Each channel's least and greatest share of the density in H&E. Green and blue inks lie outside.
HUES = np.array([[0.0, 0.3, 0.0], [0.52, 1.0, 0.62]])


def model_labels(rgb: RGB, nuclei: Mask, glass: Color, *, blood: bool = False) -> Array:
    """Labels 1 to 4 from a nucleus mask: lumen is nearly glass, and blood the reddest eosin."""
    red, green, _ = np.moveaxis(optical_density(rgb, glass), -1, 0)
    labels = np.where(green < 0.075, LUMEN, EOSINOPHILIC)
    if blood:
        labels[(green - red > 0.22) & (red < 0.5 * green)] = BLOOD
    return (np.where(nuclei, NUCLEI, labels) + 1).astype(np.uint8)


def read_field(path: Path) -> tuple[RGB, Mask]:
    """An image of a public set, and which of its pixels are nuclei."""
    mask = Image.open(path.parents[1] / "masks" / f"{path.stem}.png")
    return np.array(Image.open(path).convert("RGB")), np.array(mask) > 0


def examples(data: Path) -> Iterator[Example]:
    paths = sorted((data / "tnbc" / "images").iterdir())
    paths += [next((data / "nuinsseg" / "images").glob(f"{name}.*")) for name in BLOODY]
    for path in paths:
        rgb, nuclei = read_field(path)
        glass = GLASS[path.parents[1].name]
        yield Example(rgb, model_labels(rgb, nuclei, glass, blood=path.stem in BLOODY), glass)


def build(data: Path) -> ComponentModel:
    model = train_components(examples(data), HE_CLASSES)
    return dataclasses.replace(model, hues=HUES, he_only=True)


if __name__ == "__main__":
    save_model(build(Path(os.environ["HEMALUM_DATA"])), SHIPPED / "components.model")

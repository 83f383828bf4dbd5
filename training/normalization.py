"""Rebuild the default targets and the `zarella` classifier: `python -m training.normalization`.

Both come from TNBC (Naylor et al. 2018, CC BY 4.0). The classifier's nuclei are the public masks;
its lumen, stroma and cytoplasm are model-labelled. Run `training.components` first.
"""

import os
from pathlib import Path

import cv2
import numpy as np

from hemalum.arrays import RGB, Array, Color, Mask
from hemalum.color.assignment import PlaneClassifier, train_classifier
from hemalum.color.density import optical_density
from hemalum.color.guards import ALWAYS_LUMEN
from hemalum.color.target import METHODS
from hemalum.formats.models import SHIPPED, save_model
from hemalum.jobs.normalizer import Normalizer
from hemalum.slides.reader import open_slide
from hemalum.slides.tissue import find_tissue
from training.components import read_field

REFERENCE = "06_2"  # glass, stroma, tumor cells and lymphocytes, all well stained
REFERENCE_STRENGTH, BRIGHT_GLASS = 1.5, 244
STRENGTHS = (1.5, 2.0, 2.5)  # TNBC is paler than most H&E
CYTOPLASM_REACH = 12  # pixels, about 3 µm from a nucleus


def model_labels(density: Array, nuclei: Mask) -> Array:
    """1 lumen, 2 nuclei, 3 stroma, 4 cytoplasm: the stained pixels that lie near a nucleus."""
    near = cv2.distanceTransform((~nuclei).view(np.uint8), cv2.DIST_L2, 3) < CYTOPLASM_REACH
    return np.select([nuclei, density.max(axis=2) < 2 * ALWAYS_LUMEN, near], [2, 1, 4], 3)


def build_classifier(data: Path) -> PlaneClassifier:
    images: list[RGB] = []
    labels = []
    for number, path in enumerate(sorted((data / "tnbc" / "images").iterdir())):
        rgb, nuclei = read_field(path)
        density = optical_density(rgb, _glass(rgb)) * STRENGTHS[number % len(STRENGTHS)]
        images.append(np.rint(255 * 10**-density).astype(np.uint8)[::2, ::2])
        labels.append(model_labels(density, nuclei)[::2, ::2])
    return PlaneClassifier(train_classifier(np.vstack(images), np.vstack(labels), 1, 2, 3, 4))


def reference_image(data: Path) -> RGB:
    """The reference field, with the stain strength and the bright glass of most scans."""
    rgb, _ = read_field(data / "tnbc" / "images" / f"{REFERENCE}.png")
    density = -np.log10(rgb / np.array(_glass(rgb)))
    return (
        np.rint(BRIGHT_GLASS * 10 ** -(REFERENCE_STRENGTH * density)).clip(0, 255).astype(np.uint8)
    )


def main(data: Path) -> None:
    save_model(build_classifier(data), SHIPPED / "zarella.model")
    for method in METHODS.keys() - {"zarella"}:
        fitted = Normalizer.fit(reference_image(data), method=method)
        save_model(fitted.target, SHIPPED / f"target-{method}.model")


def _glass(rgb: RGB) -> Color:
    return find_tissue(open_slide(rgb)).glass


if __name__ == "__main__":
    main(Path(os.environ["HEMALUM_DATA"]))

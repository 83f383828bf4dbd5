"""Rebuild the default targets and the `zarella` classifier: `python -m training.normalization`.

Both come from TNBC (Naylor et al. 2018, CC BY 4.0). The classifier's nuclei are the public masks;
its lumen, stroma and cytoplasm are model-labelled. Run `training.components` first.
"""

import os
from pathlib import Path

import cv2
import numpy as np

from hemalum.color.assignment import PlaneClassifier, train_classifier
from hemalum.color.quantiles import map_channels
from hemalum.color.sample import CLEAR, ColorSample
from hemalum.color.target import METHODS, standard_levels
from hemalum.core.arrays import RGB, Array, Box, Mask
from hemalum.io.models import SHIPPED, save_model
from hemalum.pipeline.color_sample import sample_colors
from hemalum.pipeline.normalizer import Normalizer
from hemalum.stains.density import WHITE, optical_density
from training.components.fields import read_field

REFERENCE = "06_2"  # glass, stroma, tumor cells and lymphocytes, all well stained
REFERENCE_STRENGTH, BRIGHT_GLASS = 1.5, 244  # TNBC is paler than most H&E
CYTOPLASM_REACH = 12  # pixels, about 3 µm from a nucleus


def model_labels(density: Array, nuclei: Mask) -> Array:
    """1 lumen, 2 nuclei, 3 stroma, 4 cytoplasm: the stained pixels that lie near a nucleus."""
    near = cv2.distanceTransform((~nuclei).view(np.uint8), cv2.DIST_L2, 3) < CYTOPLASM_REACH
    return np.select([nuclei, density.max(axis=2) < 2 * CLEAR, near], [2, 1, 4], 3)


def build_classifier(data: Path) -> PlaneClassifier:
    images: list[RGB] = []
    labels = []
    for path in sorted((data / "tnbc" / "images").iterdir()):
        rgb, nuclei = read_field(path)
        levels = standard_levels(_sample(rgb))
        standard = map_channels(rgb.reshape(-1, 3), levels).reshape(rgb.shape)
        images.append(standard[::2, ::2])
        labels.append(model_labels(optical_density(standard, WHITE), nuclei)[::2, ::2])
    return PlaneClassifier(train_classifier(np.vstack(images), np.vstack(labels), 1, 2, 3, 4))


def reference_image(data: Path) -> RGB:
    """The reference field, with the stain strength and the bright glass of most scans."""
    rgb, _ = read_field(data / "tnbc" / "images" / f"{REFERENCE}.png")
    density = -np.log10(rgb / np.array(_sample(rgb).glass))
    return (
        np.rint(BRIGHT_GLASS * 10 ** -(REFERENCE_STRENGTH * density)).clip(0, 255).astype(np.uint8)
    )


def main(data: Path) -> None:
    save_model(build_classifier(data), SHIPPED / "zarella.model")
    for method in METHODS.keys() - {"zarella"}:
        fitted = Normalizer.fit(reference_image(data), method=method)
        save_model(fitted.target, SHIPPED / f"target-{method}.model")


def _sample(rgb: RGB) -> ColorSample:
    return sample_colors(lambda box: rgb[box.slices], Box(0, 0, *rgb.shape[1::-1]))


if __name__ == "__main__":
    main(Path(os.environ["HEMALUM_DATA"]))

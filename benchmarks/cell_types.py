"""The shipped cell types: on patients that they never saw, and with the marker dealt anew.

python -m benchmarks.cell_types [MODEL]
"""

import sys
from typing import Any

import cv2
import numpy as np

import hemalum
from benchmarks.changes import DAB, HEMATOXYLIN
from benchmarks.learning import public_set
from hemalum.core.arrays import Array
from hemalum.stains.density import optical_density
from training.sets import is_held_out

DARKEST = 0.7  # the optical density at which a negative levels off
BROWN = 2.0  # times the density that a nucleus has as a negative


def tumor_accuracy(name: str, model: Any = None) -> float | None:
    """Tumor or not, balanced over the matched points of the held-out patients, if a set has any."""
    whole = public_set(name)
    held_out = [sample for sample in whole.samples if is_held_out(sample.group)]
    chosen = whole.keep(held_out or whole.samples)
    return hemalum.evaluate("cell-types", chosen, model=model, split="all").tumor_accuracy


def restained_shares(name: str, model: Any = None) -> Array:
    """For each image, the percent of cells typed tumor with all its nuclei blue, and all brown."""
    shares = []
    for sample in public_set(name).samples:
        with hemalum.open_slide(sample.image) as slide:
            rgb = slide.read(slide.bounds())
        inside = np.asarray(hemalum.find_nuclei(rgb, mpp=sample.mpp).labels) > 0
        glass = np.percentile(rgb, 99, axis=(0, 1))
        density = optical_density(rgb, tuple(glass))
        amount = DARKEST * np.tanh(np.linalg.norm(density, axis=2, keepdims=True) / DARKEST)
        near = cv2.GaussianBlur(inside.astype(np.float32), (0, 0), 0.4 / sample.mpp)[..., None]
        for stain in (HEMATOXYLIN, BROWN * DAB):
            dealt = glass * 10 ** -(density + near * (amount * stain - density))
            found = hemalum.find_nuclei(dealt.astype(np.uint8), mpp=sample.mpp, within=model)
            shares.append(100 * (found.nuclei.type.str.lower() == "tumor").mean())
    return np.reshape(shares, (-1, 2))


if __name__ == "__main__":
    given = sys.argv[1] if sys.argv[1:] else None
    for each in ("brca-m2c", "endonuke"):
        print(f"{each}: tumor or not {tumor_accuracy(each, given):.3f}")
    for each in ("bcdata", "deepliif-sample", "tmarker-prostate", "tmarker-cores"):
        blue, brown = restained_shares(each, given).mean(axis=0)
        print(f"{each}: {blue:.1f}% tumor as blue, {brown:.1f}% as brown")

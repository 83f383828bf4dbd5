"""The demo's samples: three drawn scenes with known answers, and one real image."""

import io
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image
from skimage.data import immunohistochemistry

from hemalum.core.arrays import RGB
from hemalum.io.files import write_bytes
from hemalum.scenes.cells import MembraneScene, draw_membranes
from hemalum.scenes.stained import draw_he, draw_ihc
from hemalum.scoring.her2 import COMPLETE


@dataclass(frozen=True)
class Sample:
    path: Path
    mpp: float | None
    truth: str


def write_samples(folder: Path) -> tuple[Sample, ...]:
    """Write cores of Ki-67, HER2 and H&E, and scikit-image's IHC of colon glands."""
    ihc, he = draw_ihc(size=1400, seed=3), draw_he(seed=0)
    her2 = draw_membranes(dab=1.3, share=0.6, cytoplasm=0.1, size=1024, seed=1)
    counts = np.bincount(he.components.ravel())[1:]
    return (
        Sample(
            write_png(folder / "drawn-ki67.png", ihc.rgb),
            ihc.mpp,
            f"Drawn with {ihc.percent_positive:.1f}% positive of {len(ihc.positive):,} nuclei.",
        ),
        Sample(write_png(folder / "drawn-her2.png", her2.rgb), her2.mpp, _her2_truth(her2)),
        Sample(
            write_png(folder / "drawn-he.png", he.rgb),
            he.mpp,
            "Drawn with nuclei {:.1%}, eosinophilic {:.1%}, lumen {:.1%}, blood {:.1%}.".format(
                *counts / counts.sum()
            ),
        ),
        Sample(
            write_png(folder / "real-colon-ihc.png", immunohistochemistry()),
            None,
            "A real image from scikit-image, with no pixel size. Its marker is not nuclear.",
        ),
    )


def _her2_truth(scene: MembraneScene) -> str:
    tumor = np.unique(scene.cells[scene.nuclei > 0])[1:] - 1
    complete = np.mean(scene.completeness[tumor] >= COMPLETE)
    return f"Drawn as HER2 3+: {complete:.1%} of the tumor cells have a complete, intense membrane."


def write_png(path: Path, rgb: RGB) -> Path:
    encoded = io.BytesIO()
    Image.fromarray(rgb).save(encoded, "PNG", compress_level=1)
    if not path.is_file() or path.read_bytes() != encoded.getvalue():
        write_bytes(path, encoded.getvalue())
    return path

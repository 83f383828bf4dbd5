"""The training images as densities, with their nuclei and their blood."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from hemalum.color.referee import BLOOD, EOSINOPHILIC, LUMEN, NUCLEI
from hemalum.core.arrays import RGB, Array, Color, Mask
from hemalum.io.models import load_model
from hemalum.scenes.stained import draw_he
from hemalum.stains.density import optical_density
from training.sets import read_rows

# For each set: every how-manieth image is taken, and how often the set is drawn.
SETS = {
    "brca-m2c": (1, 4.5),
    "tnbc": (1, 1.6),
    "nuinsseg": (2, 1.6),
    "bcss-sample": (1, 0.4),
    "brecahad": (3, 0.3),
    "ocdc": (1, 0.6),
    "kather2016": (1, 0.7),
    "crc-val-he": (1, 0.5),
}
OUTLINED = ("tnbc", "nuinsseg")  # the nuclei of the others are model-labelled
DRAWINGS, DRAWN_WEIGHT = 6, 0.2
NEUTRAL = 8  # levels between the channels of highlights that are bare glass
# The least that is assumed of the glass in other fields.
SCANNER_GLASS, CAMERA_GLASS = (235, 235, 236), (140, 138, 135)
# Fields whose reddest pixels are all red cells.
BLOODY = ("1009009_r31c0", "human_spleen_14", *(f"human_melanoma_{n:02}" for n in (2, 5, 7, 8, 9)))
STRAY_BLOOD = 0.3  # percent; the reddest pixels of the other fields may be red cells or not
UNKNOWN = 254
MPP, MAX_SIDE = 0.5, 1024


class Field(NamedTuple):
    density: Array  # H x W x 3
    labels: Array  # from 0, or UNKNOWN; `with_lumen` adds the lumens, once the stain is chosen
    mpp: float
    source: str
    weight: float


def read_field(path: Path) -> tuple[RGB, Mask]:
    """An image of a set with masks, and which of its pixels are nuclei."""
    mask = cv2.imread(str(path.parents[1] / "masks" / f"{path.stem}.png"), cv2.IMREAD_UNCHANGED)
    return cv2.imread(str(path), cv2.IMREAD_COLOR_RGB), mask > 0


def read_fields(data: Path) -> Iterator[Field]:
    for name, (step, weight) in SETS.items():
        files = {path.stem: path for path in (data / name / "images").iterdir()}
        rows = [
            row
            for n, row in enumerate(read_rows(data / name / "index.csv"))
            if (n % step == 0 or row["id"] in BLOODY) and _is_usable(row)
        ]
        for row in rows:
            density, labels, mpp = _labelled(files[row["id"]], name, float(row["mpp"]))
            yield Field(density, labels, mpp, name, weight / len(rows))
    for seed in range(DRAWINGS):  # the project's own drawings, which the demonstration shows
        scene = draw_he(size=512, seed=100 + seed, sheet=seed % 3 > 0)
        labels = np.array([EOSINOPHILIC, NUCLEI, EOSINOPHILIC, EOSINOPHILIC, BLOOD], np.uint8)
        density = optical_density(scene.rgb, (243, 242, 245))
        yield Field(density, labels[scene.components], scene.mpp, "drawn", DRAWN_WEIGHT / DRAWINGS)


def with_lumen(labels: Array, density: Array) -> Array:
    """What a lumen is: nearly as clear as glass. Dense tissue scatters light into its gaps."""
    darkness = np.maximum(np.maximum(density[..., 0], density[..., 1]), density[..., 2])
    stained = darkness[::4, ::4][darkness[::4, ::4] > 0.03]
    limit = min(0.024 + 0.14 * np.median(stained), 0.1) if len(stained) else 0.03
    return np.where((darkness < limit) & (labels != NUCLEI), LUMEN, labels).astype(np.uint8)


def _is_usable(row: dict[str, str]) -> bool:
    """Not of bare glass, nor of fat whose contrast was stretched until its glass turned purple."""
    kind = row.get("class")
    return kind not in ("empty", "BACK") and (kind, row.get("contrast_stretched")) != (
        "adipose",
        "1",
    )


def _labelled(path: Path, name: str, mpp: float) -> tuple[Array, Array, float]:
    if name in OUTLINED:
        rgb, nuclei = read_field(path)
        glass = _glass(rgb, CAMERA_GLASS if name == "nuinsseg" else SCANNER_GLASS)
    else:
        rgb = cv2.imread(str(path), cv2.IMREAD_COLOR_RGB)
        rgb = cv2.resize(rgb, None, fx=mpp / MPP, fy=mpp / MPP, interpolation=cv2.INTER_AREA)
        rgb, mpp = np.ascontiguousarray(rgb[:MAX_SIDE, :MAX_SIDE]), MPP
        glass = _glass(rgb, SCANNER_GLASS)
        nuclei = load_model("network", "nuclei").adapt([], glass)(rgb).probability > 0.5
    density = optical_density(rgb, glass)
    red, green, blue = cv2.split(cv2.blur(density, (3, 3)))
    labels = np.where(nuclei, NUCLEI, EOSINOPHILIC).astype(np.uint8)
    if path.stem in BLOODY:
        labels[(green - red > 0.22) & (blue - red > 0.12) & (red < 0.5 * green)] = BLOOD
    else:
        redness = green + blue - 2 * red
        labels[redness > np.percentile(redness[::3, ::3], 100 - STRAY_BLOOD)] = UNKNOWN
    return density, labels, mpp


def _glass(rgb: RGB, dimmest: tuple[int, int, int]) -> Color:
    highlights = np.percentile(cv2.blur(rgb, (5, 5))[::3, ::3], 99, (0, 1))
    is_glass = np.ptp(highlights) < NEUTRAL and highlights.min() > 0.94 * min(dimmest)
    red, green, blue = (highlights if is_glass else np.maximum(highlights, dimmest)).tolist()
    return red, green, blue

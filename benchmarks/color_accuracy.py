"""How right `segment` and `normalize` are on the public sets. The tests hold them to targets."""

import io
import itertools
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from PIL import Image
from skimage.color import deltaE_ciede2000, rgb2lab

import hemalum
from hemalum.core.arrays import RGB, Array, Mask
from hemalum.metrics.pixels import dice
from hemalum.pipeline.segment import Components

ADP_GLASS, ADP_BLOOD = 0, 13
CROP = 256


def masked_fields(folder: Path) -> Iterator[tuple[RGB, Array]]:
    for path in sorted((folder / "images").iterdir()):
        yield _read(path), np.array(Image.open(folder / "masks" / f"{path.stem}.png"))


def scanner_pairs(data: Path) -> list[tuple[RGB, RGB]]:
    """The same fields on an Aperio and on a Hamamatsu scanner."""
    paths = sorted((data / "mitos-pairs" / "a").iterdir())
    return [(_read(path), _read(path.parents[1] / "b" / path.name)) for path in paths]


def nuclei_dice(folder: Path) -> float:
    """The mean over images of the Dice of the nuclei class."""
    sizes = pd.read_csv(folder / "index.csv").sort_values("id")["mpp"]
    fields = zip(masked_fields(folder), sizes, strict=True)
    return float(np.mean([dice(mask > 0, _labels(rgb, mpp) == 1) for (rgb, mask), mpp in fields]))


def share_changes(data: Path) -> dict[str, list[float]]:
    """For each field of `tnbc`, the largest change in a class's share, in points."""
    changes: dict[str, list[float]] = {"with glass in view": [], "as a JPEG of quality 75": []}
    for rgb, _ in masked_fields(data / "tnbc"):
        glass = np.random.default_rng(0).normal(243, 1, (len(rgb), 300, 3)).round()
        file = io.BytesIO()
        Image.fromarray(rgb).save(file, "JPEG", quality=75)
        clean, *changed = (
            np.array([share or 0 for share in _segment(each).shares.values()])
            for each in (rgb, np.hstack([rgb, glass.astype(np.uint8)]), np.array(Image.open(file)))
        )
        for found, shares in zip(changes.values(), changed, strict=True):
            found.append(100 * abs(shares - clean).max())
    return changes


def blood_and_glass(data: Path) -> dict[str, float]:
    """Shares of the pixels of `adp-tissue`, all its images pooled."""
    pairs = [(_labels(rgb, 1.21), mask) for rgb, mask in masked_fields(data / "adp-tissue")]
    found, truth = np.array(pairs).swapaxes(0, 1)
    return {
        "blood called blood": np.mean(found[truth == ADP_BLOOD] == 4),
        "other pixels called blood": np.mean(found[truth != ADP_BLOOD] == 4),
        "glass called lumen or not analyzed": np.mean(np.isin(found[truth == ADP_GLASS], (0, 3))),
    }


def scanner_agreement(data: Path) -> float:
    """The share of pixels that get the same class on both scanners."""
    return float(np.mean([np.mean(_labels(a) == _labels(b)) for a, b in scanner_pairs(data)]))


def color_error(first: RGB, second: RGB) -> float:
    """Mean CIEDE2000 after a blur of σ = 2 pixels, which leaves every third pixel enough."""
    blurred = (cv2.GaussianBlur(rgb, (0, 0), 2)[::3, ::3] for rgb in (first, second))
    return float(deltaE_ciede2000(*map(rgb2lab, blurred)).mean())


def normalization_errors(data: Path, method: str) -> dict[str, float]:
    """A method's figures on `mitos-pairs`."""
    pairs = scanner_pairs(data)
    normalizers = [hemalum.Normalizer.fit(a, method=method) for a, _ in pairs]
    own = [(normalize(b), a) for normalize, (a, b) in zip(normalizers, pairs, strict=True)]
    others = itertools.permutations(range(len(pairs)), 2)
    fields = [(rgb, _labels(rgb) == 1) for pair in pairs for rgb in pair]
    return {
        "own field": float(np.mean([color_error(*pair) for pair in own])),
        "another field": float(
            np.mean([color_error(*map(normalizers[j], pairs[i])) for i, j in others])
        ),
        "contrast": max((_contrast(b) / _contrast(a) for b, a in own), key=lambda r: abs(r - 1)),
        "crop": float(np.mean([crop_error(normalizers[0], *field) for field in fields])),
    }


def crop_error(normalizer: hemalum.Normalizer, rgb: RGB, nuclei: Mask) -> float:
    """The crop with the fewest nuclei, normalized alone against with its field."""
    corners = itertools.product(*(range(0, side - CROP + 1, CROP // 4) for side in nuclei.shape))
    window = min(
        (np.s_[y : y + CROP, x : x + CROP] for y, x in corners), key=lambda w: nuclei[w].sum()
    )
    return color_error(normalizer(rgb[window]), normalizer.for_slide(rgb)(rgb[window]))


def crop_errors(data: Path, name: str, method: str) -> list[float]:
    """`crop_error` of each image of a set with nucleus masks, to the default target."""
    normalizer = hemalum.Normalizer.fit(method=method)
    return [crop_error(normalizer, rgb, mask > 0) for rgb, mask in masked_fields(data / name)]


def _read(path: Path) -> RGB:
    return np.array(Image.open(path).convert("RGB"))


def _segment(rgb: RGB, mpp: float = 0.25) -> Components:
    return hemalum.segment(rgb, mpp=mpp, workers=1)


def _labels(rgb: RGB, mpp: float = 0.25) -> Array:
    return np.asarray(_segment(rgb, mpp).labels)


def _contrast(rgb: RGB) -> float:
    return float(rgb2lab(rgb[::3, ::3])[..., 0].std())

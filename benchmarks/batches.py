"""How far percent positive moves when a Ki-67 field is stained paler or darker.

python -m benchmarks.batches
"""

import cv2
import numpy as np

import hemalum
from benchmarks.learning import public_set
from hemalum.core.arrays import RGB, Array, Color
from hemalum.pipeline.survey import find_tissue

SETS = ("bcdata", "deepliif-sample", "tmarker-prostate", "tmarker-cores")
FACTORS = (0.6, 1.5)


def restained(rgb: RGB, glass: Color, factor: float) -> RGB:
    """The image with its optical density against the glass multiplied by `factor`."""
    light = np.maximum(np.arange(256.0), 0.5)[:, None] / glass
    return cv2.LUT(rgb, (glass * light**factor).clip(0, 255).round().astype(np.uint8)[None])


def shifts(name: str) -> Array:
    """For each image of a set and each of `FACTORS`, the absolute shift in points."""
    rows = []
    for sample in public_set(name).samples:
        with hemalum.open_slide(sample.image, mpp=sample.mpp) as slide:
            rgb, glass = slide.read(slide.bounds()), find_tissue(slide).glass
        images = [rgb, *(restained(rgb, glass, factor) for factor in FACTORS)]
        rows.append([hemalum.score(each, mpp=sample.mpp).percent_positive for each in images])
    percents = np.array(rows)
    return np.abs(percents[:, 1:] - percents[:, :1])


def main() -> None:
    print("| set | x 0.6: mean (worst) | x 1.5: mean (worst) |\n| --- | --- | --- |")
    for name in SETS:
        cells = [f"{each.mean():.1f} ({each.max():.1f})" for each in shifts(name).T]
        print(f"| `{name}` | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()

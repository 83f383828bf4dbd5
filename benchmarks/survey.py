"""What the survey makes of the evaluation fields, and its cost: `python -m benchmarks.survey`."""

import os
import time
from pathlib import Path

import numpy as np

from benchmarks.artifacts import SETS, read_fields
from hemalum.core.arrays import RGB
from hemalum.pipeline.context import SlideContext
from hemalum.slides.reader import open_slide

HE_SETS = ("monuseg", "cpm15")


def surveyed(rgb: RGB, mpp: float | None) -> SlideContext:
    return SlideContext(open_slide(rgb, mpp=mpp), workers=1)


def is_doubted(rgb: RGB, mpp: float) -> bool:
    return any("contradicts" in check for check in surveyed(rgb, mpp).checks())


def outcomes(rgb: RGB, mpp: float, staining: str) -> dict[str, bool]:
    tissue, estimate = surveyed(rgb, mpp).tissue, surveyed(rgb, None).mpp or np.inf
    swapped = surveyed(rgb[..., ::-1].copy(), mpp).tissue.stain
    return {
        "the stain is named rightly": tissue.stain.staining == staining,
        "over 1% is taken for ink or overlay": (tissue.ink | tissue.overlay).mean() > 0.01,
        "red and blue swapped is flagged": bool(swapped.checks()),
        "the estimated pixel size is within a factor of 1.5": 1 / 1.5 < estimate / mpp < 1.5,
    } | {f"a size x {n} is flagged": is_doubted(rgb, mpp * n) for n in (1, 0.5, 2, 0.1, 10)}


def main() -> None:
    data, found = Path(os.environ["HEMALUM_DATA"]), []
    for name in (*HE_SETS, *SETS):
        staining = "H&E" if name in HE_SETS else "H-DAB"
        found += [outcomes(rgb, mpp, staining) for _, rgb, mpp in read_fields(data / name)]
    for outcome in found[0]:
        print(f"| {outcome} | {sum(each[outcome] for each in found)} of {len(found)} |")
    seconds = []
    for _, rgb, mpp in read_fields(data / "bcdata"):
        start = time.process_time()
        surveyed(rgb, mpp).checks()
        seconds.append(time.process_time() - start)
    print(f"tissue, stain and size check of a 640 px field: {1000 * np.median(seconds):.1f} ms")


if __name__ == "__main__":
    main()

"""How far a score moves when something else is on the glass: `python -m benchmarks.artifacts`."""

import argparse
import csv
import os
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

import hemalum
from benchmarks.changes import CHANGES
from hemalum.core.arrays import RGB, Array

SETS = ("bcdata", "deepliif-sample", "tmarker-prostate")


class Field(NamedTuple):
    name: str
    rgb: RGB
    mpp: float

    def changed(self, change: str, seed: int = 0) -> Array:
        """The same pixels whichever other fields and changes are run."""
        rng = np.random.default_rng([seed, zlib.crc32(f"{self.name} {change}".encode())])
        return CHANGES[change](self.rgb, rng)


class Shift(NamedTuple):
    """From the clean field to the changed one. Both are NaN if that one was refused."""

    points: float  # of percent positive
    nuclei: float  # in percent


def read_fields(folder: Path) -> Iterator[Field]:
    files = {path.stem: path for path in (folder / "images").iterdir()}
    for row in csv.DictReader((folder / "index.csv").read_text().splitlines()):
        rgb = np.asarray(Image.open(files[row["id"]]).convert("RGB"))
        yield Field(row["id"], rgb, float(row["mpp"]))


def shifts(field: Field, changes: Sequence[str], seed: int = 0) -> dict[str, Shift]:
    percent, count = _scored(field.rgb, field.mpp)
    after = {change: _scored(field.changed(change, seed), field.mpp) for change in changes}
    return {change: Shift(p - percent, 100 * (n / count - 1)) for change, (p, n) in after.items()}


def _scored(pixels: Array, mpp: float) -> tuple[float, float]:
    try:
        result = hemalum.score(pixels, mpp=mpp, workers=1)
    except hemalum.HemalumError:
        return np.nan, np.nan
    return result.percent_positive or 0, len(result.nuclei)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.artifacts", description=__doc__)
    parser.add_argument("--changes", nargs="+", choices=CHANGES, default=list(CHANGES))
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take every Nth field")
    parser.add_argument("--seed", type=int, default=0, help="draws the colors and sizes")
    options = parser.parse_args()
    data = Path(os.environ["HEMALUM_DATA"])
    fields = [field for name in options.sets for field in read_fields(data / name)]
    found = {f.name: shifts(f, options.changes, options.seed) for f in fields[:: options.every]}

    print("| change | mean shift, points | worst | on | mean change in nuclei | refused |")
    print("| --- " * 6 + "|")
    for change in options.changes:
        points, nuclei = np.array([each[change] for each in found.values()]).T
        worst = np.argmax(np.nan_to_num(abs(points)))
        print(
            f"| {change} | {np.nanmean(abs(points)):.1f} | {points[worst]:+.1f} "
            f"| {list(found)[worst]} | {np.nanmean(abs(nuclei)):.1f}% | {np.isnan(points).sum()} |"
        )


if __name__ == "__main__":
    main()

"""Tumor nests and stromal immune density against public masks: `python -m benchmarks.stroma`."""

import os
from pathlib import Path

import cv2
import numpy as np

import hemalum
from hemalum.io.tables import read_table
from hemalum.scoring.tumor_edge import STEP_MICRONS, find_nests, find_seeds, tumor_bed

SETS = ("bcss-sample", "ocdc")


def measure(folder: Path, name: str, mpp: float) -> list[int]:
    """Squares in our nests, the mask's, and both; then each stroma's squares and immune cells."""
    cells = hemalum.find_nuclei(next((folder / "images").glob(f"{name}.*")), mpp=mpp).nuclei
    mask = cv2.imread(str(folder / f"masks/{name}.png"), cv2.IMREAD_UNCHANGED) > 0
    scale = mpp / STEP_MICRONS
    true = cv2.resize(mask.astype(np.float32), None, None, scale, scale, cv2.INTER_AREA) > 0.5
    row, column = (
        (cells[axis].to_numpy() * scale).astype(int).clip(0, size - 1)
        for axis, size in zip("yx", true.shape, strict=True)
    )
    tissue, immune = np.ones_like(true), (cells.type == "immune").to_numpy()
    seeds = find_seeds(column, row, (cells.type == "tumor").to_numpy(), true.shape)
    bed = tumor_bed(seeds, tissue)
    nests = find_nests(seeds, bed)
    counts = [nests.sum(), true.sum(), (nests & true).sum()]
    for stroma in bed & ~np.array([nests, true]):
        counts += [stroma.sum(), (immune & stroma[row, column]).sum()]
    return counts


def main() -> None:
    print(
        "| set | images | Dice of nests | their area, over the mask's | stromal density, likewise |"
    )
    print("| --- | --- | --- | --- | --- |")
    for name in SETS:
        folder = Path(os.environ["HEMALUM_DATA"]) / name
        index = read_table(folder / "index.csv", "id", "mpp")
        images = zip(index.text("id"), index.required_numbers("mpp"), strict=True)
        ours, true, both, *stromas = np.sum([measure(folder, *image) for image in images], axis=0)
        density = stromas[1] / stromas[0] / (stromas[3] / stromas[2])
        figures = f"{2 * both / (ours + true):.2f} | {ours / true:.2f} | {density:.2f}"
        print(f"| `{name}` | {len(index)} | {figures} |")


if __name__ == "__main__":
    main()

"""Time distances and zones on 0.2 and 2 million cells: `python -m benchmarks.zones`."""

import sys
import time

import cv2
import numpy as np
import shapely

from benchmarks.timing import measure
from hemalum.scoring.tumor_edge import STEP_MICRONS
from hemalum.scoring.zones import locate_cells

CELLS_PER_MM2 = 5000
SMALL, LARGE = 200_000, 2_000_000
MARGIN, TILE = 500, 768  # µm
# The tumor is a grid of discs, one in each 10 mm², so that its edge grows with its area.
SPACING, RADIUS = 1000 * 10**0.5, 1000  # µm
DISCS = {SMALL: (2, 2), LARGE: (8, 5)}


def seconds(cells: int, edge: str) -> float:
    """The least CPU time of three runs."""
    cv2.setNumThreads(1)
    width, height = (count * SPACING for count in DISCS[cells])
    x, y = np.random.default_rng(0).uniform(0, (width, height), (cells, 2)).T
    by_tile = np.lexsort((x // TILE, y // TILE))  # the order in which a slide's cells come
    x, y = x[by_tile], y[by_tile]
    is_tumor = np.hypot(x % SPACING - SPACING / 2, y % SPACING - SPACING / 2) < RADIUS
    centers = shapely.points(*(np.indices(DISCS[cells]) + 0.5) * SPACING)
    discs = shapely.buffer(centers, RADIUS, quad_segs=64)
    drawn = shapely.union_all(discs) if edge == "drawn" else None
    pieces = np.ones((int(height / STEP_MICRONS), int(width / STEP_MICRONS)), np.int32)
    times = []
    for _ in range(3):
        start = time.process_time()
        locate_cells(pieces, x, y, np.ones(cells, np.int32), is_tumor, drawn, MARGIN)
        times.append(time.process_time() - start)
    return min(times)


def main() -> None:
    print("| edge from | CPU s, 0.2 million cells | 2 million | ratio | ms per mm² | peak GB |")
    print("| --- | --- | --- | --- | --- | --- |")
    for edge in ("types", "drawn"):
        small, large = (
            measure([sys.executable, "-m", "benchmarks.zones", str(cells), edge])
            for cells in (SMALL, LARGE)
        )
        few, many = float(small.output), float(large.output)
        rate = 1000 * many / (LARGE / CELLS_PER_MM2)
        figures = f"{few:.2f} | {many:.2f} | {many / few:.1f} | {rate:.1f} | {large.memory:.2f}"
        print(f"| {edge} | {figures} |")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        print(seconds(int(sys.argv[1]), sys.argv[2]))
    else:
        main()

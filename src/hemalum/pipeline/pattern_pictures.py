"""Pictures of typical cells in each pattern of HER2."""

import cv2
import numpy as np

from hemalum.core.arrays import RGB, Box
from hemalum.core.cells import CellTable
from hemalum.core.palette import GRADE_COLORS
from hemalum.pipeline.cells import SlideCells
from hemalum.pipeline.job import Picture
from hemalum.pipeline.pictures import draw_outlines
from hemalum.scoring.her2 import PATTERNS

ACROSS, DOWN = 4, 2
SIDE, SIDE_MICRONS, GAP = 120, 32.0, 3
CANDIDATES = 12  # of each pattern in each tile


def pattern_pictures(cells: SlideCells) -> list[Picture]:
    """For each pattern that occurs, the counted cells nearest its median stain and completeness."""
    pool = CellTable.concatenate([_candidates(batch, cells) for batch in cells.store])
    counts, shown = cells.tally.total[1].sum(axis=0), []
    downsample = SIDE_MICRONS / SIDE / cells.detector.mpp
    for grade, words in reversed(list(enumerate(PATTERNS.values()))):
        if len(typical := _typical(pool.select(pool.grade == grade), ACROSS * DOWN)):
            rows = -(-len(typical) // ACROSS)
            sheet = np.full((rows * (SIDE + GAP), ACROSS * (SIDE + GAP), 3), 255, np.uint8)
            for row in range(len(typical)):
                down, across = (n * (SIDE + GAP) for n in divmod(row, ACROSS))
                rgb = _close_up(cells, typical, row, downsample)
                sheet[Box(across, down, *rgb.shape[1::-1]).slices] = rgb
            caption = f"Typical of the {counts[grade] / counts.sum():.1%} in the pattern: {words}"
            shown.append(Picture(sheet, caption, {"its nucleus": GRADE_COLORS[grade]}, downsample))
    return shown


def _candidates(batch: CellTable, cells: SlideCells) -> CellTable:
    counted = cells.points.counted[batch.id - 1]
    rows = [np.flatnonzero(counted & (batch.grade == grade)) for grade in range(len(PATTERNS))]
    return batch.select(np.concatenate([own[:: len(own) // CANDIDATES + 1] for own in rows]))


def _typical(cells: CellTable, count: int) -> CellTable:
    measures = np.array([cells.membrane_od, cells.membrane_completeness])
    ranks = measures.argsort(axis=1, kind="stable").argsort(axis=1)
    away = np.abs(ranks - len(cells) / 2).sum(axis=0) + len(cells) * cells.at_edge
    return cells.select(away.argsort(kind="stable")[:count])


def _close_up(cells: SlideCells, chosen: CellTable, row: int, downsample: float) -> RGB:
    """Only the nucleus is outlined, since a line on the membrane would hide it."""
    slide, middle = cells.context.slide, Box(round(chosen.x[row]), round(chosen.y[row]), 0, 0)
    box = middle.grown(int(SIDE * downsample / 2)).clipped(slide.bounds())
    zoom = 1 / downsample
    rgb = cv2.resize(slide.read(box), None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC)
    outline = (chosen.outline(row) - (box.x, box.y)) * zoom
    draw_outlines(rgb, [outline], GRADE_COLORS[chosen.grade[row]])
    return rgb

"""The gather of jobs that find nuclei: numbering, writing and tallying them."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hemalum.core.arrays import Array, Box
from hemalum.io.nucleus_files import NucleusColumns, nucleus_writer
from hemalum.io.nucleus_store import NucleusStore
from hemalum.io.ome import EncodedTile, encode_tile, id_dtype, write_pyramid
from hemalum.pipeline.detection import Detector
from hemalum.pipeline.job import Outcome, Row, Run
from hemalum.pipeline.labels import TILE
from hemalum.pipeline.tiles import grid

GRADES = 4


@dataclass(frozen=True)
class Census:
    """A slide's counted nuclei. The tallies have a column for each grade; ungraded is 0."""

    detector: Detector
    columns: NucleusColumns
    store: NucleusStore
    x: Array
    y: Array
    grades: Array
    by_piece: Array
    by_part: Array

    @property
    def total(self) -> Array:
        return np.bincount(self.grades, minlength=GRADES)

    def outcome(self, figures: Callable[[Array], Row]) -> Outcome:
        """The `figures` of the slide's tally, of each piece's and of each annotation's."""
        survey = self.detector.survey
        parts = survey.selection.parts if survey.selection else ()
        return Outcome(
            figures(self.total) | {"analyzed_area_mm2": survey.area and round(survey.area, 6)},
            checks=survey.checks(),
            details=survey.details(),
            pieces=[row | figures(n) for row, n in zip(survey.pieces, self.by_piece, strict=True)],
            annotations=[
                {"kind": part.kind, "annotation": part.name, "class": part.class_name} | figures(n)
                for part, n in zip(parts, self.by_part, strict=True)
            ],
            estimated_mpp=None if survey.slide.mpp else survey.mpp,
        )

    def write_labels(self, folder: Path) -> None:
        """Write `nuclei.tif`."""
        survey, dtype = self.detector.survey, id_dtype(self.store.count)
        slide = survey.slide

        def tile(box: Box) -> tuple[Box, EncodedTile | None]:
            ids, nuclei = self.store.touching(box)
            if not len(ids):
                return box, None
            return box, encode_tile(nuclei.rasterize(box, ids).astype(dtype), kind="labels")

        write_pyramid(
            folder / "nuclei.tif",
            Run(self.detector.run.workers).map(tile, grid(slide.bounds(), TILE)),
            width=slide.width,
            height=slide.height,
            mpp=slide.mpp,
            kind="labels",
            dtype=dtype,
        )


def take_census(detector: Detector, columns: NucleusColumns, folder: Path | None = None) -> Census:
    """Run all tiles. With a `folder`, the table and the outlines are written as tiles finish."""
    survey, tissue = detector.survey, detector.survey.tissue
    store = NucleusStore(folder)
    by_piece = np.zeros((len(survey.pieces) + 1, GRADES), np.int64)
    by_part = np.zeros((len(survey.selection.parts) if survey.selection else 0, GRADES), np.int64)
    xs, ys, all_grades = [np.zeros(0, np.float32)], [np.zeros(0, np.float32)], [np.zeros(0, "u1")]
    with nucleus_writer(folder, columns) if folder else nullcontext() as write:
        for nuclei, members in detector.batches():
            ids = store.add(nuclei)
            if write:
                write(ids, nuclei)
            grades = columns.grade(nuclei) if columns.grade else np.zeros(len(nuclei), np.uint8)
            np.add.at(by_piece, (tissue.at(tissue.pieces, nuclei.x, nuclei.y), grades), 1)
            for part, rows in members.items():
                by_part[part] += np.bincount(grades[rows], minlength=GRADES)
            xs.append(nuclei.x.astype(np.float32))
            ys.append(nuclei.y.astype(np.float32))
            all_grades.append(grades)
    x, y, grades = (np.concatenate(each) for each in (xs, ys, all_grades))
    return Census(detector, columns, store, x, y, grades, by_piece[1:], by_part)

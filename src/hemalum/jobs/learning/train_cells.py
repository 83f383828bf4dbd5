"""Training cell types on the nuclei that the default model finds."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import shapely

from hemalum.arrays import Array
from hemalum.formats.annotations.read import class_key
from hemalum.formats.datasets import Dataset, Sample
from hemalum.jobs.job import Run
from hemalum.jobs.learning.cell_truth import true_types
from hemalum.jobs.learning.class_truth import OTHER
from hemalum.jobs.learning.nucleus_truth import NucleusTruth, detect_around
from hemalum.jobs.learning.samples import TooLittle, spread
from hemalum.jobs.nuclei import DEFAULT_MODEL, nucleus_model
from hemalum.jobs.region_map import View
from hemalum.nuclei.table import Nuclei
from hemalum.regions.cell_types import CellTypeModel, cell_features, cell_standard, fit_cell_types
from hemalum.regions.shapes import boxes_meeting, footprint
from hemalum.slides.tissue import NOMINAL_MPP

FIELD = 500  # µm
FIELDS = 64  # of a whole dataset, though every image gives a few


class Lesson(NamedTuple):
    features: Array
    types: Array  # empty for an unmarked nucleus


class CellTrainer:
    def __init__(self, dataset: Dataset) -> None:
        self._dataset, self._nuclei = dataset, nucleus_model(DEFAULT_MODEL)
        self.notes: list[str] = []

    def study(self, sample: Sample, view: View, run: Run) -> Lesson:
        truth = NucleusTruth(sample, view.slide)
        extent = self._share_of(truth, view.mpp or NOMINAL_MPP)
        detector, nuclei = detect_around(view.slide, self._nuclei, run, extent)
        standard = cell_standard(Nuclei.concatenate(detector.sample), detector.mpp)
        names, seen = true_types(truth, nuclei, detector.mpp)
        if extent is not None:
            seen &= shapely.intersects_xy(extent, nuclei.x, nuclei.y)
        self.notes += truth.notes
        return Lesson(cell_features(nuclei, detector.mpp, standard)[seen], names[seen])

    def fit(self, lessons: Sequence[Lesson], every: Sequence[Lesson]) -> CellTypeModel:
        found = sorted({name for lesson in every for name in lesson.types if name})
        names = {class_key(name): name for name in found}
        if not names:
            raise TooLittle(f"{self._dataset.folder}: no mark lies on a nucleus that was found")
        # With one type marked, the rest are of another. With several, the rest are unknown.
        unmarked = "" if len(names) > 1 else "Unmarked" if class_key(OTHER) in names else OTHER
        names |= {"": unmarked} if unmarked else {}
        index = {key: number for number, key in enumerate(names)}
        types = np.concatenate([lesson.types for lesson in lessons])
        labels = np.array([index.get(class_key(name), -1) for name in types], int)
        for key, name in names.items():
            if index[key] not in labels:
                raise TooLittle(f"{self._dataset.folder}: no nucleus is of the type {name!r}")
        rows = np.concatenate([lesson.features for lesson in lessons])[labels >= 0]
        return fit_cell_types(rows, labels[labels >= 0], tuple(names.values()), unmarked=unmarked)

    def _share_of(self, truth: NucleusTruth, mpp: float) -> shapely.Geometry | None:
        """The truth's extent, cut down on a large slide to some fields of each class."""
        squares = truth.tiles(round(FIELD / mpp))
        count = max(4, FIELDS // len(self._dataset.samples))
        if len(squares) <= count:
            return truth.extent
        by_class: dict[str, list[shapely.Geometry]] = {}
        for shape in truth.points + truth.outlines + truth.regions:
            by_class.setdefault(shape.class_name, []).append(shape.geometry)
        hits = [squares, *(boxes_meeting(squares, shapes) for shapes in by_class.values())]
        chosen = [box for near in hits for box in spread(near, -(-count // len(hits)))]
        fields = shapely.union_all([footprint(box) for box in chosen])
        return fields if truth.extent is None else fields & truth.extent

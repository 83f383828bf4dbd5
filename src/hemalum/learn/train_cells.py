"""Training cell types on the nuclei that the default model finds."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import shapely

from hemalum.core.arrays import Array
from hemalum.core.geometry import boxes_meeting, footprint
from hemalum.io.annotations.read import class_key
from hemalum.io.datasets import Dataset, Sample
from hemalum.io.models import load_model
from hemalum.learn.cell_truth import CellTruth
from hemalum.learn.class_truth import NUMBERING, OTHER
from hemalum.learn.finder import Finder
from hemalum.learn.samples import TooLittle, spread
from hemalum.models.cell_types.model import FEATURES, CellTypeModel
from hemalum.models.cell_types.network import TypeNetwork
from hemalum.pipeline.context import SlideContext
from hemalum.pipeline.job import Run
from hemalum.pipeline.nuclei import DEFAULT_MODEL, nucleus_model

FIELD = 500  # µm
FIELDS = 64  # of a whole dataset, though every image gives a few


class LabeledCells(NamedTuple):
    features: Array
    types: Array  # empty for an unmarked nucleus
    rest: str  # the name of a mask's class 0
    clicked: bool


class CellTrainer:
    def __init__(self, dataset: Dataset) -> None:
        self._dataset, self._nuclei = dataset, nucleus_model(DEFAULT_MODEL)
        self._shipped: TypeNetwork = load_model("cell-types", "cell-types")
        self.notes: list[str] = []

    def collect(self, sample: Sample, context: SlideContext, run: Run) -> LabeledCells:
        truth = CellTruth(sample, context.slide, self._dataset.classes)
        finder = context.cache.get(Finder) or Finder(context.slide, self._nuclei, Run(run.workers))
        context.cache[Finder] = finder
        extent = self._share_of(truth, finder)
        nuclei = finder.around(extent, run)
        names, seen = truth.types(nuclei, finder.mpp)
        if extent is not None:
            seen &= shapely.intersects_xy(extent, nuclei.x, nuclei.y)
        self.notes += truth.notes
        features = nuclei[FEATURES]
        return LabeledCells(features[seen], names[seen], truth.rest, len(truth.marks.xy) > 0)

    def fit(self, labeled: Sequence[LabeledCells], every: Sequence[LabeledCells]) -> CellTypeModel:
        found = sorted({name for each in every for name in each.types if name})
        names = {class_key(name): name for name in found}
        if not names:
            raise TooLittle(f"{self._dataset.folder}: no mark lies on a nucleus that was found")
        unmarked = next((each.rest for each in every if each.rest in found), "")
        # With one type marked, the rest are of another. With several, the rest are unknown.
        if len(names) == 1 and not unmarked:
            unmarked = names[""] = "Unmarked" if class_key(OTHER) in names else OTHER
        if len(names) == 1:
            raise TooLittle(
                f"{self._dataset.folder}: every nucleus is of the type {unmarked!r} ({NUMBERING})"
            )
        index = {key: number for number, key in enumerate(names)}
        types = np.concatenate([each.types for each in labeled])
        labels = np.array([index.get(class_key(name), -1) for name in types], int)
        for key, name in names.items():
            if index[key] not in labels:
                cause = (
                    f"no nucleus is of the type {name!r}"
                    if key
                    else f"every nucleus is marked as {found[0]}; give some another class"
                )
                raise TooLittle(f"{self._dataset.folder}: {cause}")
        rows = np.concatenate([each.features for each in labeled])
        classes, clicked = tuple(names.values()), any(each.clicked for each in labeled)
        return self._shipped.refitted(rows, labels, classes, unmarked=unmarked, clicked=clicked)

    def _share_of(self, truth: CellTruth, finder: Finder) -> shapely.Geometry | None:
        """The truth's extent, cut down on a large slide to some fields of each class."""
        squares = list(filter(finder.context.wants, truth.tiles(round(FIELD / finder.mpp))))
        count = max(4, FIELDS // len(self._dataset.samples))
        if len(squares) <= count:
            return truth.extent
        hits = [squares, *(boxes_meeting(squares, shapes) for shapes in truth.places())]
        chosen = [box for near in hits for box in spread(near, -(-count // len(hits)))]
        fields = shapely.union_all([footprint(box) for box in chosen])
        return fields if truth.extent is None else fields & truth.extent

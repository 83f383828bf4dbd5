"""Tumor or other, or any types, from a nucleus's measures and those of its neighbors."""

import math
from dataclasses import dataclass

import numpy as np

from hemalum.core.arrays import Array
from hemalum.core.cells import CellTable
from hemalum.models.perceptron import Perceptron, fit_perceptron
from hemalum.models.regions.model import require_class_names

REACH = 25.0  # µm within which nuclei are neighbors
_NEAR = 12.0  # µm
_MEASURES = 10
_AREA, _ROUNDNESS, _DARK = 0, 2, 4  # places among them
_STAIN, _CYTOPLASM = slice(4, 7), slice(7, 10)
COUNT = _MEASURES + 18
_OVERLOOKED = 0.4  # log odds: a mark is sure, but some unmarked nuclei were only missed


@dataclass(frozen=True)
class CellTypeModel:
    classes: tuple[str, ...]
    unmarked: str  # the class that stands for nuclei nobody marked; empty if there is none
    hidden: Array
    output: Array

    def __post_init__(self) -> None:
        require_class_names(self.classes)
        if self.unmarked not in ("", *self.classes):
            raise ValueError("the class of unmarked nuclei is not among the classes")
        Perceptron(self.hidden, self.output).check(features=COUNT, classes=len(self.classes))

    def classify(self, nuclei: CellTable, mpp: float, standard: Array) -> Array:
        """Each nucleus's index into `classes`. `standard` is the slide's `cell_standard`."""
        rows = cell_features(nuclei, mpp, standard)
        return Perceptron(self.hidden, self.output).probabilities(rows).argmax(axis=1)


def cell_standard(sample: CellTable, mpp: float) -> Array:
    """The measures of a slide's typical nucleus."""
    return np.median(_measures(sample, mpp), axis=0) if len(sample) else np.zeros(_MEASURES)


def cell_features(nuclei: CellTable, mpp: float, standard: Array) -> Array:
    """`COUNT` float32 features for each nucleus, which depend on nothing beyond `REACH`."""
    from scipy import sparse
    from scipy.spatial import KDTree

    own = _measures(nuclei, mpp)
    tree = KDTree(np.column_stack([nuclei.x, nuclei.y]) * mpp)
    pairs = tree.sparse_distance_matrix(tree, REACH, output_type="ndarray")
    distance, nearest = (found[:, 1] for found in tree.query(tree.data, 2))
    larger = own[:, _AREA] - standard[_AREA]
    own[:, _CYTOPLASM] -= standard[_CYTOPLASM]  # its color differs more by lab than by type
    columns = [own, larger, _contact(own, distance, nearest)]
    shared = np.hstack([own[:, [_AREA, _ROUNDNESS]], own[:, _CYTOPLASM]])
    for radius in (_NEAR, REACH):
        closeness = np.maximum(1 - (pairs["v"] / radius) ** 2, 0)
        weights = sparse.csr_array((closeness, (pairs["i"], pairs["j"])), (len(own), len(own)))
        total = weights.sum(axis=1)[:, None]
        columns += [weights @ shared / total, np.log(total)]
    return np.column_stack(columns).astype(np.float32)


def fit_cell_types(
    rows: Array, labels: Array, classes: tuple[str, ...], *, unmarked: str, clicked: bool
) -> CellTypeModel:
    """Learn from rows of `cell_features` and their indices into `classes`.

    `clicked` says that nuclei were marked one by one, and not by the area that they lie in.
    """
    # Trusted less than the rest: a model that takes brown for tumor inflates the percent positive.
    noise = np.full(COUNT, 0.8, np.float32)
    noise[_STAIN] *= 2
    # How many of each type someone clicked says nothing, unless every nucleus was looked at.
    balanced = not unmarked
    layers = fit_perceptron(rows, labels, len(classes), noise=noise, balanced=balanced, steps=400)
    if unmarked and clicked:
        layers.output[-1, classes.index(unmarked)] -= _OVERLOOKED
    return CellTypeModel(classes, unmarked, *layers)


def _contact(own: Array, distance: Array, nearest: Array) -> Array:
    """How a nucleus sits against the nearest: a small one pressed to its like is a fragment."""
    other = own[np.where(distance < REACH, nearest, np.arange(len(own)))]
    distance = np.minimum(distance, REACH)
    radii = np.sqrt(np.exp([own[:, _AREA], other[:, _AREA]]) / math.pi)
    gap = np.minimum(distance / radii.sum(axis=0), 2)
    touch = np.clip(1.5 - gap, 0, 1)
    larger, darker = (own - other)[:, [_AREA, _DARK]].T
    alike = np.exp(-3 * np.abs(darker))
    near = np.log(distance.clip(1, _NEAR))
    return np.column_stack([near, gap, touch * larger, touch * (larger < 0), touch * alike])


def _measures(nuclei: CellTable, mpp: float) -> Array:
    dark, around = nuclei.density.mean(axis=1) + 0.02, nuclei.surround.mean(axis=1) + 0.05
    return np.column_stack(
        [
            np.log(nuclei.area * mpp**2 + 1),
            np.log(nuclei.minor_axis * mpp + 0.5),
            nuclei.minor_axis / (nuclei.major_axis + 1e-6),
            4 * math.pi * nuclei.area / (nuclei.perimeter**2 + 1e-6),
            np.log(dark),
            nuclei.texture / dark,
            (nuclei.density[:, 2] - nuclei.density[:, 0]) / dark,
            np.log(around),
            (nuclei.surround[:, 1:] - nuclei.surround[:, :1]) / around[:, None],
        ]
    )

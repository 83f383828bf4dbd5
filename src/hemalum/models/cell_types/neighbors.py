"""Cell types from a nucleus's measures and its neighbors', as in model files of format 1."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from hemalum.core.arrays import Array
from hemalum.core.cells import CellTable
from hemalum.core.measure import Tile
from hemalum.models.cell_types.model import CellTypeModel

_NEAR, _REACH = 12.0, 25.0  # µm within which nuclei are neighbors
_AREA, _ROUNDNESS, _DARK, _CYTOPLASM = 0, 2, 4, slice(7, 10)  # places among the `_measures`


@dataclass(frozen=True, eq=False)
class NeighborModel(CellTypeModel):
    """It sees each nucleus's stain, so its types may follow the marker. None is trained now."""

    feature_count: ClassVar[int] = 28
    reads: ClassVar[str] = "measures of nuclei"

    def features(self, tile: Tile, staining: str) -> Array:
        from scipy import sparse
        from scipy.spatial import KDTree

        own = _measures(tile.cells, tile.mpp)
        typical = np.median(own, axis=0)
        tree = KDTree(np.column_stack([tile.cells.x, tile.cells.y]) * tile.mpp)
        pairs = tree.sparse_distance_matrix(tree, _REACH, output_type="ndarray")
        distance, nearest = (found[:, 1] for found in tree.query(tree.data, 2))
        larger = own[:, _AREA] - typical[_AREA]
        own[:, _CYTOPLASM] -= typical[_CYTOPLASM]  # its color differs more by lab than by type
        columns = [own, larger, _contact(own, distance, nearest)]
        shared = np.hstack([own[:, [_AREA, _ROUNDNESS]], own[:, _CYTOPLASM]])
        for radius in (_NEAR, _REACH):
            closeness = np.maximum(1 - (pairs["v"] / radius) ** 2, 0)
            weights = sparse.csr_array((closeness, (pairs["i"], pairs["j"])), (len(own), len(own)))
            total = weights.sum(axis=1)[:, None]
            columns += [weights @ shared / total, np.log(total)]
        return np.column_stack(columns).astype(np.float32)


def _contact(own: Array, distance: Array, nearest: Array) -> Array:
    """How a nucleus sits against the nearest: a small one pressed to its like is a fragment."""
    other = own[np.where(distance < _REACH, nearest, np.arange(len(own)))]
    distance = np.minimum(distance, _REACH)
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

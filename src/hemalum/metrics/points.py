"""Agreement with a truth of one point per nucleus. Points are `(N, 2)` arrays of x and y."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import linear_sum_assignment
from scipy.sparse import csgraph
from scipy.spatial import KDTree

from hemalum.core.arrays import Array
from hemalum.metrics.pixels import ratio

MATCH_RADIUS = 4.0  # µm
DENSE_LIMIT = 1_000_000  # entries in the cost matrix of one group of rivals


class PointScores(NamedTuple):
    """Scores from 0 to 1, NaN where they do not exist, and the counts behind them."""

    f1: float
    precision: float
    recall: float
    true: int
    found: int
    matched: int


class PointErrors(NamedTuple):
    """The three error kinds of Kårsnäs, Dahl and Larsen 2011, and the points they are out of."""

    missing_object: int  # points in no object
    missing_annotation: int  # objects with no point
    multiple_annotations: int  # objects with several points
    points: int

    @property
    def errors(self) -> int:
        return self.missing_object + self.missing_annotation + self.multiple_annotations

    @property
    def rate(self) -> float:
        """Errors as a share of the marked nuclei."""
        return ratio(self.errors, self.points)


def point_scores(truth: Array, found: Array, radius: float) -> PointScores:
    """F1 of points matched one to one within `radius`, which has the unit of the points."""
    true, count, matched = len(truth), len(found), len(match_points(truth, found, radius)[0])
    f1 = ratio(2 * matched, true + count)
    return PointScores(f1, ratio(matched, count), ratio(matched, true), true, count, matched)


def match_points(truth: Array, found: Array, radius: float) -> tuple[Array, Array]:
    """Pair as many points as possible one to one within `radius`, and of those ways the nearest.

    Returns
    -------
    The indices of the paired true points, and of their partners among the found ones.
    """
    if not len(truth) or not len(found):
        return np.zeros(0, np.intp), np.zeros(0, np.intp)
    near = KDTree(truth).sparse_distance_matrix(KDTree(found), radius, output_type="ndarray")
    nodes = len(truth) + len(found)
    links = np.ones(len(near), bool), (near["i"], near["j"] + len(truth))
    groups = csgraph.connected_components(sparse.coo_array(links, (nodes, nodes)), False)[1]
    group = groups[near["i"]]
    alone = np.bincount(group, minlength=1)[group] == 1
    rivals = near[~alone][np.argsort(group[~alone], kind="stable")]
    starts = np.flatnonzero(np.diff(groups[rivals["i"]])) + 1
    pairs = [(near["i"][alone], near["j"][alone])]
    pairs += [_assign(edges, radius) for edges in np.split(rivals, starts) if len(edges)]
    true, partner = (np.concatenate(side) for side in zip(*pairs, strict=True))
    order = np.argsort(true)
    return true[order], partner[order]


def point_errors(points: Array, labels: Array, *, skip_border: bool = True) -> PointErrors:
    """Count the three error kinds of a label image against one point per nucleus.

    As in the paper, `skip_border` leaves out objects that touch the border, with their points.
    """
    height, width = labels.shape
    column, row = np.floor(points).astype(np.intp).reshape(-1, 2).T
    inside = (column >= 0) & (column < width) & (row >= 0) & (row < height)
    hits = labels[row[inside], column[inside]]
    objects = np.unique(labels[labels != 0])
    if skip_border:
        rim = np.concatenate([labels[0], labels[-1], labels[:, 0], labels[:, -1]])
        objects = np.setdiff1d(objects, rim)
    return count_errors(hits, objects)


def count_errors(hits: Array, objects: Array) -> PointErrors:
    """The three error kinds, from the object under each point (0 for none).

    `objects` lists those that count; a point in any other object is left out.
    """
    counts = np.unique(hits[np.isin(hits, objects)], return_counts=True)[1]
    missed = int(np.count_nonzero(hits == 0))
    return PointErrors(
        missed, len(objects) - len(counts), int((counts > 1).sum()), missed + int(counts.sum())
    )


def _assign(edges: Array, radius: float) -> tuple[Array, Array]:
    true, rows = np.unique(edges["i"], return_inverse=True)
    found, columns = np.unique(edges["j"], return_inverse=True)
    if len(true) * len(found) > DENSE_LIMIT:
        # Just as many pairs in linear memory, though not always the nearest ones.
        graph = sparse.csr_array((np.ones(len(edges), bool), (rows, columns)))
        partner = csgraph.maximum_bipartite_matching(graph, perm_type="column")
        return true[partner >= 0], found[partner[partner >= 0]]
    unpaired = (radius + 1) * len(edges)  # dearer than all real pairs together
    cost = np.full((len(true), len(found)), unpaired, float)
    cost[rows, columns] = edges["v"]
    rows, columns = linear_sum_assignment(cost)
    real = cost[rows, columns] < unpaired
    return true[rows[real]], found[columns[real]]

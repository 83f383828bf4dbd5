"""Finding the nearest atom by matrix products."""

import numpy as np

from hemalum.core.arrays import Array

GUIDES, CANDIDATES = 32, 160
_BLOCK = 2048  # points scored at once, so that their scores stay in the cache


class AtomSearch:
    """A tree of two levels: a point finds the nearest of a few guides, then tries its candidates.

    The guides are the first atoms, which learning leaves in random order. A guide's candidates are
    the atoms nearest to its side of the space, so the lists of neighboring guides overlap.
    """

    def __init__(self, atoms: Array, *, exact: bool = False) -> None:
        # The nearest atom has the greatest `x . a - |a|^2 / 2`: one product, if `x` ends in a one.
        scorer = np.vstack([atoms.T, -0.5 * (atoms * atoms).sum(axis=1)])
        everything = exact or len(atoms) <= CANDIDATES
        self._guides = np.ascontiguousarray(scorer[:, : 1 if everything else GUIDES])
        scores = _with_ones(atoms) @ self._guides
        detour = scores.max(axis=1) - scores.T
        size = len(atoms) if everything else max(CANDIDATES, (detour == 0).sum(axis=1).max())
        self._candidates = np.argsort(detour, axis=1, kind="stable")[:, :size]
        self._scorers = [np.ascontiguousarray(scorer[:, row]) for row in self._candidates]

    def nearest(self, points: Array) -> Array:
        """The index of an atom for each row of `points`, float32."""
        points = _with_ones(points)
        guide = _best(points, self._guides).astype(np.uint8)
        stops = np.cumsum(np.bincount(guide, minlength=len(self._scorers)))
        groups = np.split(np.argsort(guide, kind="stable"), stops[:-1])
        nearest = np.empty(len(points), np.intp)
        for rows, candidates, scorer in zip(groups, self._candidates, self._scorers, strict=True):
            nearest[rows] = candidates[_best(points.take(rows, axis=0), scorer)]
        return nearest


def _with_ones(points: Array) -> Array:
    extended = np.ones((len(points), points.shape[1] + 1), np.float32)
    extended[:, :-1] = points
    return extended


def _best(points: Array, scorer: Array) -> Array:
    best = np.empty(len(points), np.intp)
    for n in range(0, len(points), _BLOCK):
        (points[n : n + _BLOCK] @ scorer).argmax(axis=1, out=best[n : n + _BLOCK])
    return best

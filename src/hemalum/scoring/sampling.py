"""A sample of tiles: which to take, and how much its percentage can be trusted."""

import numpy as np

from hemalum.core.arrays import Array

# Steps of the R2 sequence (Roberts, 2018), the plane's counterpart of the golden ratio.
_PLASTIC = 1.324717957244746
_STEPS = 1 / _PLASTIC, 1 / _PLASTIC**2


def even_order(columns: Array, rows: Array, seed: int) -> Array:
    """An order of a grid's squares whose every beginning is spread evenly over them.

    Over all seeds, each square is as likely as any other to be among the first so many.
    """
    start = np.random.default_rng(seed).random()
    return np.argsort((start + columns * _STEPS[0] + rows * _STEPS[1]) % 1, kind="stable")


def design_effect(positive: Array, cells: Array) -> float:
    """The variance of a share pooled over tiles, against that of as many independent cells.

    This is the ratio estimator's variance for tiles drawn at random, which an even spread only
    lowers. It is never taken as less than that of counting.
    """
    total, tiles = cells.sum(), len(cells)
    if tiles < 2 or not 0 < positive.sum() < total:
        return 1.0
    share = positive.sum() / total
    scatter = np.sum((positive - share * cells) ** 2) * tiles / (tiles - 1)
    return max(1.0, float(scatter / (total * share * (1 - share))))

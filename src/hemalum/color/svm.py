"""A linear support vector machine for many points in few dimensions."""

import sys

import numpy as np

from hemalum.core.arrays import Array, Mask

TOLERANCE = 1e-7  # on the duality gap, relative to the objective


def separating_plane(points: Array, positive: Mask, *, box: float, maxiter: float) -> Array | None:
    """The soft-margin plane `a b c d`, positive where `ax + by + cz > d`; None if not converged.

    A primal-dual interior-point method: each step solves one 4 x 4 system. Where classes overlap,
    scikit-learn's `SVC` takes over 100 times as long for the same plane: a second on 6,000 points,
    and up to minutes on the default 20,000.
    """
    rows = np.column_stack([points, -np.ones(len(points))]).T * np.where(positive, 1, -1)
    penalty = np.diag([1.0] * points.shape[1] + [0.0])
    plane = np.zeros(len(rows))
    # Each point's multiplier and its room below `box`; how far it is outside and inside the margin.
    state = np.ones((4, len(points))) * [[box / 2], [box / 2], [1], [1]]
    for _ in range(int(min(maxiter, sys.maxsize))):
        alpha, room, outside, inside = state
        gap = alpha @ outside + room @ inside
        if gap < TOLERANCE * (plane @ penalty @ plane / 2 + box * inside.sum()):
            return plane
        center = 0.5 * gap / (2 * len(points))  # aiming lower only makes the steps shorter
        weight = 1 / (inside / room + outside / alpha)
        shortfall = 1 - plane @ rows + center / alpha - center / room
        system = penalty + (rows * weight) @ rows.T
        move = np.linalg.lstsq(system, rows @ (alpha + weight * shortfall) - penalty @ plane)[0]
        d_alpha = weight * (shortfall - move @ rows)
        d_outside = (center - outside * d_alpha) / alpha - outside
        d_inside = (center + inside * d_alpha) / room - inside
        change = np.array([d_alpha, -d_alpha, d_outside, d_inside])
        step = 0.99 / max(0.99, (-change / state).max())
        if not step > 1e-12:  # stalled, or overflowed
            return None
        plane, state = plane + step * move, state + step * change
    return None

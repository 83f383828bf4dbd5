"""How well two raters agree on the same cases, each measure with its 95% interval."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from hemalum.core.arrays import Array

Z_95 = 1.96  # as Bland and Altman round it


class Estimate(NamedTuple):
    """A figure and its 95% interval. What too few or too alike cases leave undefined is None."""

    value: float | None = None
    low: float | None = None
    high: float | None = None


def bias(found: ArrayLike, reference: ArrayLike) -> Estimate:
    """The mean of found minus reference, with its t interval."""
    differences = np.subtract(*_pairs(found, reference))
    n = len(differences)
    if n < 2:
        return Estimate(*differences.tolist())
    half = special.stdtrit(n - 1, 0.975) * differences.std(ddof=1) / math.sqrt(n)
    return _around(differences.mean(), half)


def limits_of_agreement(found: ArrayLike, reference: ArrayLike) -> Estimate:
    """The bias, and 1.96 sample standard deviations to each side (Bland and Altman 1986)."""
    differences = np.subtract(*_pairs(found, reference))
    if len(differences) < 2:
        return Estimate(*differences.tolist())
    return _around(differences.mean(), Z_95 * differences.std(ddof=1))


def icc(*raters: ArrayLike) -> Estimate:
    """ICC(2,1) of Shrout and Fleiss (1979): absolute agreement of single raters."""
    table = _pairs(*raters).T
    n, k = table.shape
    if n < 2 or not np.ptp(table):
        return Estimate()
    table = table - table.mean()
    by_case, by_rater = table.mean(axis=1), table.mean(axis=0)
    cases, judges = k * by_case.var(ddof=1), n * by_rater.var(ddof=1)  # mean squares
    error = ((table - by_case[:, None] - by_rater) ** 2).sum() / ((n - 1) * (k - 1))
    with np.errstate(all="ignore"):
        value = (cases - error) / (cases + (k - 1) * error + k * (judges - error) / n)
        if value > 1 - 1e-12:
            return Estimate(1.0, 1.0, 1.0)
        # Satterthwaite's degrees of freedom for the mix of the judges' and the error's squares.
        a, b = k * value * judges, (n * (1 + (k - 1) * value) - k * value) * error
        freedom = (a + b) ** 2 / (a**2 / (k - 1) + b**2 / ((n - 1) * (k - 1)))
        upper, lower = special.fdtri(n - 1, freedom, 0.975), special.fdtri(freedom, n - 1, 0.975)
        rest = k * judges + (k * n - k - n) * error
        low = n * (cases - upper * error) / (upper * rest + n * cases)
        high = n * (lower * cases - error) / (rest + n * lower * cases)
    return _finite(value, low, high)


def concordance(found: ArrayLike, reference: ArrayLike) -> Estimate:
    """Lin's concordance correlation (1989), with the interval of its z transform (2000)."""
    x, y = _pairs(found, reference)
    if len(x) < 2 or not np.ptp([x, y]):
        return Estimate()
    covariance, shift = np.cov(x, y, ddof=0)[0, 1], (x.mean() - y.mean()) ** 2
    value = 2 * covariance / (x.var() + y.var() + shift)
    if value > 1 - 1e-12:
        return Estimate(1.0, 1.0, 1.0)
    with np.errstate(all="ignore"):
        spread, rest = x.std() * y.std(), 1 - value**2
        r, u2 = covariance / spread, shift / spread
        accuracy = 2 * spread / (x.var() + y.var() + shift)  # the value over r, even where r is 0
        variance = (
            (1 - r**2) * accuracy**2 / rest
            + 2 * accuracy * value**2 * (1 - value) * u2 / rest**2
            - accuracy**2 * value**2 * u2**2 / (2 * rest**2)
        ) / np.float64(len(x) - 2)
        half = Z_95 * np.sqrt(variance) if len(x) > 2 else np.nan
        return _finite(value, *np.tanh(np.arctanh(value) + np.array([-half, half])))


def kappa(found: ArrayLike, reference: ArrayLike) -> Estimate:
    """Cohen's kappa with quadratic weights, of categories numbered in their order.

    A category that no case has still keeps its neighbors apart. The interval is that of Fleiss,
    Cohen and Everitt (1969).
    """
    x, y = _pairs(found, reference)
    if len(x) < 2 or not np.ptp([x, y]):
        return Estimate()
    # Each case's mean squared distance to the other rater's categories, were they paired by chance.
    across, down = (x - y.mean()) ** 2 + y.var(), (y - x.mean()) ** 2 + x.var()
    observed, expected = (x - y) ** 2, across.mean()
    value = 1 - observed.mean() / expected
    if not (np.ptp(x) and np.ptp(y)):
        return Estimate(0.0)  # by definition, so the formula's interval would have no width
    influence = (observed - (1 - value) * (across + down)) / expected
    half = Z_95 * influence.std() / math.sqrt(len(x))
    return _finite(value, max(-1, value - half), min(1, value + half))


def _pairs(*raters: ArrayLike) -> Array:
    return np.array(raters, np.float64)


def _around(value: float, half: float) -> Estimate:
    return _finite(value, value - half, value + half)


def _finite(*values: float) -> Estimate:
    return Estimate(*(float(value) if math.isfinite(value) else None for value in values))

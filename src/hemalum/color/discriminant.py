"""Linear discriminant analysis (LDA) of weighted colors.

Not scikit-learn's: that takes no weights, which counting each color once depends on, and importing
it takes over a second, many times what segmenting a field does.
"""

import numpy as np

from hemalum.core.arrays import RGB, Array
from hemalum.core.compiled import kernel

RIDGE = 1.0  # squared 8-bit levels, so that flat colors still give a discriminant
ABSENT = -1e30  # the score of a class that was never seen


def class_means(values: Array, labels: Array, weights: Array, classes: int) -> tuple[Array, Array]:
    """The total weight and the mean of N x 3 values in each class from 0; absent classes get 0."""
    totals = np.bincount(labels, weights, classes)
    sums = np.stack([np.bincount(labels, weights * v, classes) for v in values.T], axis=1)
    return totals, sums / np.where(totals > 0, totals, 1)[:, None]


def fit_discriminant(colors: RGB, labels: Array, weights: Array, classes: int) -> Array:
    """Fit an LDA to N x 3 colors with labels from 0, with the classes' weights as priors.

    Row `a b c d` of the result scores a class as `a R + b G + c B + d`. A class with no weight is
    left out: it never has the best score.
    """
    values = colors.astype(np.float64)
    totals, means = class_means(values, labels, weights, classes)
    scatter = (values.T * weights) @ values - (means.T * totals) @ means
    slopes = np.linalg.solve(scatter / totals.sum() + RIDGE * np.eye(3), means.T).T
    present = totals > 0
    offsets = np.full(classes, ABSENT)
    offsets[present] = np.log(totals[present] / totals.sum()) - (slopes * means).sum(1)[present] / 2
    return np.column_stack([slopes, offsets])


@kernel
def best_class(colors: RGB, discriminant: Array) -> Array:
    """The class, from 0, with the best score for each of N x 3 colors; ties go to the first."""
    labels = np.empty(len(colors), np.uint8)
    for i in range(len(colors)):
        best, best_score = 0, -np.inf
        for k in range(len(discriminant)):
            score = discriminant[k, 3]
            for c in range(3):
                score += discriminant[k, c] * colors[i, c]
            if score > best_score:
                best, best_score = k, score
        labels[i] = best
    return labels

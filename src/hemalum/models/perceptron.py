"""A network of one hidden layer: it trains in a fraction of a second, and is two small arrays."""

from typing import NamedTuple

import numpy as np

from hemalum.core.arrays import Array

MAX_HIDDEN = 1024
_WIDTH = 48
_BATCH = 256
_RATE = 0.01
_DECAY = 1e-3
_NOISE_ROWS = 4096  # drawn once and reused, since drawing noise costs more than a step
_STIFFNESS = 0.1  # the penalty on moving an output weight, in `adjusted`
_BIAS_INPUT = 3.0  # so that a class's share moves more readily than its looks


class Perceptron(NamedTuple):
    """Two float32 layers. The last row of each is its bias."""

    hidden: Array
    output: Array

    def check(self, *, features: int, classes: int) -> None:
        """Raise `ValueError` unless the layers fit each other and these counts."""
        if not all(
            isinstance(a, np.ndarray) and a.dtype == np.float32 and a.ndim == 2 for a in self
        ):
            raise ValueError("the layers are not float32 matrices")
        width = self.hidden.shape[1]
        expected = (features + 1, width), (width + 1, classes)
        if (self.hidden.shape, self.output.shape) != expected or not 0 < width <= MAX_HIDDEN:
            raise ValueError("the layers do not fit the features and classes")

    def probabilities(self, features: Array) -> Array:
        """Rows of class probabilities for rows of features."""
        return _softmax(_activate(features, self.hidden) @ self.output[:-1] + self.output[-1])


def fit_perceptron(
    features: Array,
    labels: Array,
    classes: int,
    *,
    noise: float | Array,
    balanced: bool,
    steps: int,
) -> Perceptron:
    """Minimize cross-entropy with Adam (Kingma and Ba 2015). The same input gives the same result.

    Parameters
    ----------
    noise
        Added to every feature at every step, in units of its spread. It spreads the decision over
        many features, so that no single one that shifts between labs can overturn it.
    balanced
        Whether each class counts the same, however many rows it has.
    """
    # Not scikit-learn's MLPClassifier, since someone waits for this after each stroke. For the same
    # steps on scribbles of glas, that took 0.7 s against 0.3 s, after 1.1 s to import it.
    rng = np.random.default_rng(0)
    weights = 1 / np.bincount(labels)[labels] if balanced else np.ones(len(labels))
    batches = rng.choice(len(labels), (steps, _BATCH), p=weights / weights.sum())
    mean, spread = features.mean(axis=0), features.std(axis=0)
    spread += 0.01 * spread.mean() + 1e-4  # a feature that never varied must not explode later
    rows = ((features - mean) / spread).astype(np.float32)
    jitter = noise * rng.standard_normal((_NOISE_ROWS + _BATCH, rows.shape[1]), np.float32)
    hidden, output = (
        np.vstack([rng.normal(0, n**-0.5, (n, m)), np.zeros(m)]).astype(np.float32)
        for n, m in ((rows.shape[1], _WIDTH), (_WIDTH, classes))
    )
    moments = [(np.zeros_like(layer), np.zeros_like(layer)) for layer in (hidden, output)]
    for step, (batch, start) in enumerate(
        zip(batches, rng.integers(_NOISE_ROWS, size=steps), strict=True), 1
    ):
        inputs = rows[batch] + jitter[start : start + _BATCH]
        active = _activate(inputs, hidden)
        error = _softmax(active @ output[:-1] + output[-1])
        error[np.arange(_BATCH), labels[batch]] -= 1
        error /= _BATCH
        back = (error @ output[:-1].T) * (active > 0)
        for layer, into, out, (first, second) in zip(
            (hidden, output), (inputs, active), (back, error), moments, strict=True
        ):
            gradient = np.vstack([into.T @ out + _DECAY * layer[:-1], out.sum(axis=0)])
            first += 0.1 * (gradient - first)
            second += 0.01 * (gradient * gradient - second)
            rate = _RATE * (1 - step / steps)
            layer -= rate * first / (np.sqrt(second / (1 - 0.99**step)) + 1e-8)
    hidden[:-1] /= spread[:, None]
    hidden[-1] -= mean @ hidden[:-1]
    return Perceptron(hidden, output)


def adjusted(
    head: Perceptron, features: Array, labels: Array, weights: Array, prior: Array
) -> Perceptron:
    """`head` with its output layer moved toward some labels, as little as they call for.

    `prior` has each row's factors on the probabilities.
    """
    from scipy.optimize import minimize

    active = _activate(features, head.hidden).astype(np.float64)
    scores = active @ head.output[:-1] + head.output[-1] + np.log(prior)
    mean, spread = active.mean(axis=0), active.std(axis=0).mean() + 1e-6
    inputs = np.column_stack([(active - mean) / spread, np.full(len(active), _BIAS_INPUT)])
    truth, shares = np.eye(scores.shape[1])[labels], weights[:, None] / weights.sum()

    def loss(change: Array) -> tuple[float, Array]:
        odds = _softmax(scores + inputs @ change.reshape(head.output.shape))
        value = -(shares * truth * np.log(odds)).sum() + _STIFFNESS * change @ change / 2
        return value, (inputs.T @ (shares * (odds - truth))).ravel() + _STIFFNESS * change

    found = minimize(loss, np.zeros(head.output.size), jac=True, method="L-BFGS-B")
    *change, bias = found.x.reshape(head.output.shape)
    layer = np.array(change) / spread
    output = head.output + np.vstack([layer, _BIAS_INPUT * bias - mean @ layer])
    return Perceptron(head.hidden, output.astype(np.float32))


def _activate(features: Array, layer: Array) -> Array:
    sums = features @ layer[:-1]
    sums += layer[-1]
    return np.maximum(sums, 0, out=sums)


def _softmax(scores: Array) -> Array:
    # Classes first: NumPy is slow to reduce along a short last axis.
    scores = np.ascontiguousarray(scores.T)
    odds = np.exp(np.maximum(scores - scores.max(axis=0), -30))
    return (odds / odds.sum(axis=0)).T

"""Labels from one example color for each class (Kothari et al. 2011)."""

from collections.abc import Sequence

import numpy as np

from hemalum.color.lookup import as_pixels
from hemalum.core.arrays import RGB, Array
from hemalum.core.compiled import kernel
from hemalum.core.errors import HemalumError


def label_by_examples(
    rgb: RGB, examples: Array | Sequence[Sequence[float]], weights: Sequence[float] | None = None
) -> Array:
    """Give each pixel the class with the smallest weighted RGB distance to its example.

    Parameters
    ----------
    rgb
        8-bit colors of any shape `(..., 3)`.
    examples
        One RGB color (0 to 255) for each of K classes.
    weights
        A positive factor on each class's distance, 1 by default. A larger one shrinks the class.

    Returns
    -------
    uint8 labels from 1 to K, in the order of `examples`.
    """
    colors = np.array(examples, np.float64)
    if colors.ndim != 2 or colors.shape[1] != 3 or not 0 < len(colors) < 255:
        raise HemalumError("give one RGB example for each of 1 to 254 classes")
    factors = np.ones(len(colors)) if weights is None else np.array(weights, np.float64)
    if factors.shape != (len(colors),) or not (np.isfinite(factors) & (factors > 0)).all():
        raise HemalumError("give one positive weight for each class")
    return _nearest(as_pixels(rgb), colors, factors**2).reshape(rgb.shape[:-1])


@kernel
def _nearest(pixels: RGB, examples: Array, squared_weights: Array) -> Array:
    labels = np.ones(len(pixels), np.uint8)
    for i in range(len(pixels)):
        least = np.inf
        for k in range(len(examples)):
            distance = 0.0
            for c in range(3):
                distance += (pixels[i, c] - examples[k, c]) ** 2
            if distance * squared_weights[k] < least:
                labels[i], least = k + 1, distance * squared_weights[k]
    return labels

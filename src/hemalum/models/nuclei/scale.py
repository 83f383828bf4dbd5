"""The pixel size of an image that states none, from the size of its nuclei."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from hemalum.core.arrays import Array, Color, Patch
from hemalum.models.nuclei.model import NucleusModel
from hemalum.nuclei.separation import separate

FINEST, COARSEST = 0.08, 1.0  # µm
# The guesses go past COARSEST, so that a low-power photograph is known for what it is.
GUESSES = COARSEST * np.sqrt(2) ** np.arange(-7, 4)
TYPICAL_AREA = 38.0  # µm², of the nuclei that the network is surest of
PIXELS_PER_GUESS = 2 * 256**2
LEAST_SIDE = 16  # pixels
LEAST_CONFIDENCE = 0.02
_SHARPNESS = 6  # the power that makes clear nuclei, and the best guesses, outweigh the rest
_AGREEMENT = 0.4  # how far, as a natural logarithm, a guess may lie from the size it implies
_DOUBT = 6  # this many nuclei of no confidence are added, so that one lucky blob proves nothing


class Vote(NamedTuple):
    """How clear the nuclei are at one guess, and the log of the pixel size their areas imply."""

    confidence: float
    log_mpp: float

    def confirms(self, guess: float) -> bool:
        return bool(self.confidence > 0.1 and abs(self.log_mpp - np.log(guess)) < np.log(1.25))


def estimate_pixel_size(
    read: Callable[[float], Sequence[Patch]],
    model: NucleusModel,
    glass: Color,
    stated: float | None = None,
) -> float | None:
    """Guess pixel sizes in steps of √2, and believe those at which nuclei look right.

    Nuclei differ among tissues, so expect an error of up to a factor of 1.5: an image of only
    lymphocytes comes out too coarse, and one of only giant cells too fine.

    Parameters
    ----------
    read
        Gives a few patches of tissue from the image shrunk by a factor.
    model
        The shipped network, whose grey weight peaks near 1 only in a nucleus that it is sure of.
    stated
        A pixel size to try first. If nuclei are clear and typical at it, it is the answer.

    Returns
    -------
    µm per pixel, reliable from `FINEST` to `COARSEST`; None if there are no nuclei to judge by.
    """

    def vote(guess: float) -> Vote:
        return _vote(read(model.mpp / guess), guess, model, glass)

    if stated and vote(stated).confirms(stated):
        return stated
    confidence, implied = np.transpose([vote(guess) for guess in GUESSES])
    support = confidence * np.exp(-0.5 * ((implied - np.log(GUESSES)) / _AGREEMENT) ** 2)
    if support.max() < LEAST_CONFIDENCE:
        return None
    estimate = np.exp(np.average(implied, weights=support**_SHARPNESS))
    return max(float(estimate), FINEST)


def _vote(patches: Sequence[Patch], guess: float, model: NucleusModel, glass: Color) -> Vote:
    area, peak = _nuclei(patches, model, glass)
    if len(area) == 0:
        return Vote(0.0, np.log(guess))
    sureness = peak**_SHARPNESS + 1e-9
    typical = TYPICAL_AREA / model.mpp**2
    found = np.average(np.log(area), weights=sureness)
    confidence = (sureness * area).sum() / (area.sum() + _DOUBT * typical)
    return Vote(confidence, np.log(guess) + (np.log(typical) - found) / 2)


def _nuclei(patches: Sequence[Patch], model: NucleusModel, glass: Color) -> Array:
    """2 x N: each nucleus's area in pixels and greatest grey weight."""
    mapper = model.adapt([], glass)  # the same stain at every guess
    found, pixels = [np.zeros((2, 0))], 0
    for rgb, tissue in sorted(patches, key=lambda patch: -np.count_nonzero(patch.tissue)):
        if pixels >= PIXELS_PER_GUESS:
            break
        if min(tissue.shape) < LEAST_SIDE:
            continue
        pixels += tissue.size
        probability, weight, *_ = mapper(rgb)
        labels = separate(
            probability * tissue, weight, standard_area=model.standard_area / model.mpp**2
        )
        inside = labels > 0
        numbers = labels[inside] - 1
        peak = np.zeros(labels.max(), np.float32)
        np.maximum.at(peak, numbers, weight[inside])
        found.append(np.array([np.bincount(numbers), peak]))
    return np.hstack(found)

"""Which nuclei are positive, and how strongly."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from hemalum.core.arrays import Array, Mask
from hemalum.core.cells import CellTable
from hemalum.stains.vectors import DAB, HEMATOXYLIN, separate_stains, unit

GRADE_CUTS = (0.4, 0.6)
MIN_DAB = 0.04  # about what the eye can see, and above the error in the glass color
RATIOS = (0.15, 0.35)  # the bounds of `SlideCall.min_ratio`
ABOVE_HAZE = 1.3
FAINT = 0.16  # of the strong positives' DAB
MAX_CUT = 0.4  # a 2+ nucleus is never faint
MIN_BLUE = 5
MIN_PIECE_NUCLEI = 50


@dataclass(frozen=True)
class FixedCall:
    """Positive from a mean nuclear DAB that the user chose."""

    cut: float
    method: str = "fixed"

    def __call__(self, nuclei: CellTable) -> Mask:
        return nuclear_dab(nuclei) >= self.cut


@dataclass(frozen=True)
class ModelCall:
    """Positive where a trained model says so."""

    class_index: int
    method: str = "model"

    def __call__(self, nuclei: CellTable) -> Mask:
        return nuclei.class_index == self.class_index


@dataclass(frozen=True)
class SlideCall:
    """Positive by the slide's own stains; see `fit_call`. Amounts are optical densities."""

    hematoxylin: tuple[float, ...]  # this slide's stain vector
    counterstain: float  # its amount in a typical blue nucleus
    min_ratio: float  # of DAB to hematoxylin
    cut: float  # on DAB, less the haze around the nucleus
    gray: float  # around a well-lit nucleus; any more is shade
    method: str = "slide"

    def __call__(self, nuclei: CellTable) -> Mask:
        return self.own_dab(nuclei) > self.cut

    def own_dab(self, nuclei: CellTable) -> Array:
        """The DAB that is each nucleus's own: 0 where it is leak, or no more than the haze."""
        vector, (inside, around) = np.array(self.hematoxylin), _without_shade(nuclei, self.gray)
        blue, dab = separate_stains(inside, vector, DAB).T
        haze = separate_stains(around, vector, DAB)[:, 1].clip(0)
        # Toward black a camera loses the hue, so very dark hematoxylin leaks more. But only DAB
        # takes out nearly all blue light.
        dark = (blue - 0.8).clip(0) * (inside[:, 2] < 1.3)
        ratio = np.minimum(self.min_ratio + 0.4 * dark, 0.6)
        # DAB adds to the counterstain. What is gray and paler than a blue nucleus holds none.
        ratio = np.where(blue + dab < 0.8 * self.counterstain, 1.5, ratio)
        # Half the ring's DAB is taken off, as a nucleus displaces most of the cytoplasm over it.
        own = dab - haze / 2
        own *= (own > ratio * blue) & (dab > ABOVE_HAZE * haze)
        # DAB so dense that it looks blue-black has no hue to go by. It is far darker than the
        # counterstain ever gets, and its rim still fades out brown.
        palest, rim = inside.min(axis=1), around[:, 2] - around[:, 0]
        black = (palest > max(0.6, 3 * self.counterstain)) & (rim > 0.02) & (palest > 4 * haze)
        # Gray dust over a nucleus unmixes as DAB, and so does hematoxylin so dark that it has lost
        # its hue. Both are darker than the counterstain, nowhere brown, and fade out blue.
        red, _, blue_light = inside.T
        too_dark = red > np.clip(2 * self.counterstain or np.inf, 0.35, 1.7)
        own *= ~(too_dark & (blue_light <= red) & (rim < 0))
        return np.where(black, np.maximum(own, palest), own)


@dataclass(frozen=True)
class PieceCalls:
    """A call for the slide, and one of its own for each piece that is large enough to have one.

    A strong control must not raise the cut for the weak tumor beside it, nor one patient's core
    move another's score.
    """

    slide: SlideCall
    pieces: dict[int, SlideCall]
    piece_of: Callable[[CellTable], Array]

    def __call__(self, nuclei: CellTable) -> Mask:
        positive, numbers = self.slide(nuclei), self.piece_of(nuclei)
        for number in self.pieces.keys() & np.unique(numbers).tolist():
            positive = np.where(numbers == number, self.pieces[number](nuclei), positive)
        return positive


Call: TypeAlias = FixedCall | ModelCall | SlideCall | PieceCalls


def nuclear_dab(nuclei: CellTable) -> Array:
    """Each nucleus's mean DAB optical density, by QuPath's default stain vectors."""
    return separate_stains(nuclei.density, HEMATOXYLIN, DAB)[:, 1]


def grades(nuclei: CellTable, call: Call, cuts: tuple[float, float] = GRADE_CUTS) -> Array:
    """0 for a negative nucleus, else 1 to 3. The cuts never adapt, so a weak tumor stays weak."""
    strength = 1 + np.searchsorted(np.array(cuts, np.float32), nuclear_dab(nuclei), side="right")
    return (call(nuclei) * strength).astype(np.uint8)


def fit_call(sample: CellTable) -> SlideCall:
    """Take the positive call from a sample of a slide's nuclei.

    A positive nucleus is browner than the slide's blue nuclei ever are, browner than what lies
    around it, and more than a faint share of the slide's strong positives. All three are ratios, so
    a darker or paler batch gives the same call, and none of them needs both classes to be there.
    """
    gray = round(float(np.percentile(sample.surround.min(axis=1), 5)), 4) if len(sample) else 0.0
    inside, _ = _without_shade(sample, gray)
    vector = counterstain(inside)
    blue, dab = separate_stains(inside, vector, DAB).T
    negative = (blue > MIN_DAB) & (dab < RATIOS[1] * blue)
    ratio, amount = RATIOS[0], 0.0
    if negative.sum() >= MIN_BLUE:
        leak, amount = dab[negative] / blue[negative], float(np.median(blue[negative]))
        middle = np.median(leak)
        ratio = float(np.clip(middle + 4 * np.median(np.abs(leak - middle)), *RATIOS))
    hue_only = SlideCall(
        tuple(vector.round(4).tolist()), round(amount, 4), round(ratio, 4), MIN_DAB, gray
    )
    own = hue_only.own_dab(sample)
    brown = own > MIN_DAB
    if not brown.any():
        return hue_only
    # Faint brown is background only beside true negatives; without them it is one population.
    trust = min(1.0, (1 - brown.mean()) / 0.1)
    cut = trust * min(FAINT * np.percentile(own[brown], 85), MAX_CUT)
    return replace(hue_only, cut=round(max(MIN_DAB, float(cut)), 4))


def fit_piece_calls(sample: CellTable, piece_of: Callable[[CellTable], Array]) -> PieceCalls:
    """`fit_call` for the whole sample, and for each piece that has 50 nuclei in it."""
    numbers = piece_of(sample)
    counts = np.bincount(numbers)
    large = np.flatnonzero((counts >= MIN_PIECE_NUCLEI) & (counts < len(sample))).tolist()
    pieces = {number: fit_call(sample.select(numbers == number)) for number in large if number}
    return PieceCalls(fit_call(sample), pieces, piece_of)


def counterstain(density: Array) -> Array:
    """The hematoxylin vector of the bluer half of the blue nuclei, or the usual one."""
    direction = unit(density)
    blueness = direction[:, 0] - direction[:, 2]
    blue = (blueness > 0.2) & (density[:, 0] > MIN_DAB)
    if blue.sum() < MIN_BLUE:
        return HEMATOXYLIN
    vector = unit(density[blue & (blueness >= np.median(blueness[blue]))].sum(axis=0, dtype=float))
    amounts = separate_stains(vector, HEMATOXYLIN, DAB)
    # If even the bluest nuclei hold DAB, taking their color for the counterstain would hide it.
    return vector if amounts[1] < 0.12 * amounts[0] else HEMATOXYLIN


def _without_shade(nuclei: CellTable, gray: float) -> tuple[Array, Array]:
    """The density in and around nuclei, as if no corner of the field were dim."""
    shade = (nuclei.surround.min(axis=1, keepdims=True) - gray).clip(0)
    return (nuclei.density - shade).clip(0), nuclei.surround - shade

"""Which nuclei are positive, and how strongly.

Amounts are optical densities. The thresholds were chosen among a few settings on BCData, DeepLIIF
and HER2 cores with no nuclear stain; `docs/score.md` states the call in words.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from hemalum.core.arrays import Array, Mask
from hemalum.core.cells import CellTable
from hemalum.core.marker import GRADE_CUTS
from hemalum.stains.immunostain import Stains

# What is a cell's own chromogen.
VISIBLE = 0.04  # the least that the eye sees, and above the error in the color of the glass
GRAY = 0.11  # red cells and dense chromatin are gray, and unmix as up to this much
LEAK = 0.18  # of the counterstain, whose hue varies by so much in one slide
# What is not pigment: evenness plus half the purity. Pigment has about 0.65, and nuclei 0.85 to 1.
MIN_SPREAD = 0.7
# What is black: this much in every channel, and this many times the paler nuclei's counterstain.
BLACK, BLACK_OVER_COUNTERSTAIN = 0.6, 3
PALER_NUCLEI = 25  # a percentile
BROWN_RIM = 0.6  # chromogen for each unit of counterstain, around it
# The slide's cut.
STRONG_POSITIVES = 85  # a percentile
FAINT = 0.13  # of the strong positives; pathologists pass over anything fainter
ENOUGH_UNSTAINED = 0.1  # the share of cells that shows a faint tint to be background
MIN_PIECE_NUCLEI = 50  # with fewer, a piece's strong positives are a matter of chance


# Which of some cells are positive. Each is a dataclass, whose fields `result.json` records.
Call: TypeAlias = Callable[[CellTable], Mask]


@dataclass(frozen=True)
class FixedCall:
    """Positive from a mean nuclear chromogen that the user chose."""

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
    """Positive by the slide's own stains; see `fit_call`."""

    stains: Stains
    black: float  # the density from which a nucleus has no hue to go by
    cut: float = VISIBLE
    method: str = "slide"

    def __call__(self, nuclei: CellTable) -> Mask:
        return self.amounts(nuclei) > self.cut

    def amounts(self, nuclei: CellTable) -> Array:
        """The chromogen that is each nucleus's own; 0 where it is leak, haze or pigment."""
        own = own_chromogen(self.stains, nuclei.density, nuclei.surround)
        ring_blue, ring_brown = self.stains.separate(nuclei.surround).clip(0).T
        pale_blue, pale_brown = self.stains.separate(nuclei["_pale"]).T
        # Pigment unmixes as both stains, but it is grains on a clear ground. A stained nucleus has
        # chromogen in its paler pixels too: nearly as much as elsewhere, or little else.
        evenness = pale_brown / self.stains.separate(nuclei.density)[:, 1].clip(VISIBLE)
        purity = pale_brown / (pale_brown + pale_blue).clip(VISIBLE)
        own *= evenness + purity / 2 > MIN_SPREAD
        # Dense DAB looks black or blue-black, but unlike dust on blue cells it fades out brown.
        darkness = nuclei.density.min(axis=1) - nuclei.surround.min(axis=1)
        is_black = (darkness > self.black) & (ring_brown > BROWN_RIM * ring_blue)
        return np.where(is_black, np.maximum(own, darkness), own)


@dataclass(frozen=True)
class PieceCalls:
    """A call for the slide, and one of its own for each piece that is large enough to have one.

    A strong control must not raise the cut for the weak tumor beside it, nor one patient's core
    move another's score.
    """

    slide: Call
    pieces: dict[int, Call]
    piece_of: Callable[[CellTable], Array]

    def __call__(self, nuclei: CellTable) -> Mask:
        positive, numbers = self.slide(nuclei), self.piece_of(nuclei)
        for number in self.pieces.keys() & np.unique(numbers).tolist():
            positive = np.where(numbers == number, self.pieces[number](nuclei), positive)
        return positive


def nuclear_dab(nuclei: CellTable) -> Array:
    """Each nucleus's mean DAB by QuPath's default stain vectors, as `nuclei.csv` gives it."""
    return Stains().separate(nuclei.density)[:, 1]


def grades(nuclei: CellTable, call: Call, cuts: tuple[float, float] = GRADE_CUTS) -> Array:
    """0 for a negative nucleus, else 1 to 3. The cuts never adapt, so a weak tumor stays weak."""
    strength = 1 + np.searchsorted(np.array(cuts, np.float32), nuclear_dab(nuclei), side="right")
    return (call(nuclei) * strength).astype(np.uint8)


def own_chromogen(stains: Stains, inside: Array, background: Array) -> Array:
    """The chromogen in N x 3 mean densities above their background's; 0 if it may be none.

    Taking off the background removes haze, shade and any error in the color of the glass.
    """
    blue, brown = stains.separate(inside).T
    own = brown - stains.separate(background)[:, 1].clip(0)
    return own * (own > np.maximum(blue.clip(VISIBLE, GRAY), LEAK * blue))


def fit_cut(amounts: Array) -> float:
    """The least `own_chromogen` that is positive, from that of a sample of a slide's cells.

    It is a share of the strong positives', so a darker or paler batch gives the same call. Where
    nearly all cells are stained it falls away, so that one population is never split.
    """
    stained = amounts > VISIBLE
    if not stained.any():
        return VISIBLE
    faint = min(FAINT * np.percentile(amounts[stained], STRONG_POSITIVES), GRADE_CUTS[0])
    trust = min(1.0, (1 - stained.mean()) / ENOUGH_UNSTAINED)
    return round(max(VISIBLE, float(trust * faint)), 4)


def fit_call(sample: CellTable, stains: Stains) -> SlideCall:
    """Take the positive call from a sample of a slide's nuclei, which may be all of one class."""
    blue = stains.separate(sample.density)[:, 0]
    paler = float(np.percentile(blue, PALER_NUCLEI)) if len(sample) else 0.0
    call = SlideCall(stains, round(max(BLACK, BLACK_OVER_COUNTERSTAIN * paler), 4))
    return replace(call, cut=fit_cut(call.amounts(sample)))


def fit_piece_calls(
    sample: CellTable, fit: Callable[[CellTable], Call], piece_of: Callable[[CellTable], Array]
) -> PieceCalls:
    """`fit` a call for the whole sample, and for each piece that has enough nuclei in it."""
    numbers = piece_of(sample)
    counts = np.bincount(numbers)
    large = np.flatnonzero((counts >= MIN_PIECE_NUCLEI) & (counts < len(sample))).tolist()
    pieces = {n: fit(sample.select(numbers == n)) for n in large if n}
    return PieceCalls(fit(sample), pieces, piece_of)

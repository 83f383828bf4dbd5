"""The kinds of stain, so that each job can refuse or flag one that it would get wrong."""

from typing import Literal, NamedTuple

import numpy as np

from hemalum.core.arrays import RGB, Array, Color
from hemalum.stains.density import optical_density

#: `H-DAB` stands for all IHC: any chromogen on any counterstain, or the counterstain alone.
Staining = Literal["H&E", "H-DAB", "other", "unclear"]

#: What the survey's model tells apart, in the order of its outputs.
KINDS: dict[str, Staining] = {
    "H&E": "H&E",
    "DAB": "H-DAB",
    "red chromogen": "H-DAB",
    "hematoxylin": "H-DAB",
    "trichrome": "other",
    "PAS": "other",
    "swapped H&E": "other",
    "swapped IHC": "other",
}
# Training shows the rare kinds more often than a bench does, so their odds are lowered.
RARITY = np.array([1, 1, 0.25, 1, 0.4, 0.4, 0.4, 0.4])
SURE = 0.75  # the least probability at which a staining is named, and so may be refused
MIN_PIXELS = 20  # fewer show no stain's hue
# Densities between which a pixel shows its hue: paler ones are noise, and darker ones clipped.
CLEAR_HUE = 0.08, 1.2


class Stain(NamedTuple):
    """A section's staining, and the likeliest of `KINDS` (None with no tissue to judge by)."""

    staining: Staining = "unclear"
    kind: str | None = None

    @property
    def likeliest(self) -> Staining:
        """The staining of `kind`, however unsure."""
        return KINDS[self.kind] if self.kind else "unclear"

    def checks(self) -> list[str]:
        """A reason for doubt, if the stain is none that the shipped models know."""
        if self.kind is None or self.likeliest != "other":
            return []
        if self.kind.startswith("swapped"):
            return [
                f"The colors look like {self.kind.split()[1]} with red and blue swapped (BGR "
                "order), so the result is probably wrong. Check how the image was read or saved."
            ]
        return [
            f"The stain looks like {self.kind} or another special stain, not H&E or IHC, "
            "so the result is probably wrong."
        ]


def likeliest_stain(odds: Array) -> Stain:
    """From the odds of each of `KINDS`."""
    probabilities = odds * RARITY / (odds @ RARITY)
    totals: dict[Staining, float] = {}
    for staining, probability in zip(KINDS.values(), probabilities.tolist(), strict=True):
        totals[staining] = totals.get(staining, 0) + probability
    best = max(totals, key=totals.__getitem__)
    kind = list(KINDS)[np.argmax(probabilities * [each == best for each in KINDS.values()])]
    return Stain(best if totals[best] >= SURE else "unclear", kind)


def stained_density(colors: RGB, glass: Color) -> Array:
    """The optical density of those of N x 3 colors that are stained enough to show a hue."""
    density = optical_density(colors, glass)
    darkest = np.maximum(np.maximum(density[:, 0], density[:, 1]), density[:, 2])
    return density[(darkest > CLEAR_HUE[0]) & (darkest < CLEAR_HUE[1])]


def stain_colors(stained: Array) -> list[list[int]]:
    """The bluest and the reddest tenth of `stained_density`, as they would look on white glass."""
    if len(stained) < MIN_PIXELS:
        return []
    blueness = stained[:, 0] / stained.sum(axis=1)
    low, high = np.percentile(blueness, (10, 90))
    ends = stained[blueness >= high], stained[blueness <= low]
    return [np.round(255 * 10 ** -end.mean(axis=0)).astype(int).tolist() for end in ends]

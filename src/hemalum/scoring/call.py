"""Which nuclei are positive, and how strongly."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from hemalum.arrays import Array, Mask
from hemalum.color.stains import DAB, HEMATOXYLIN, separate_stains
from hemalum.nuclei.table import Nuclei

GRADE_CUTS = (0.4, 0.6)


@dataclass(frozen=True)
class FixedCall:
    """Positive from a mean nuclear DAB that the user chose."""

    cut: float
    method: str = "fixed"

    def __call__(self, nuclei: Nuclei) -> Mask:
        return nuclear_dab(nuclei) >= self.cut


@dataclass(frozen=True)
class ModelCall:
    """Positive where a trained model says so."""

    class_index: int
    method: str = "model"

    def __call__(self, nuclei: Nuclei) -> Mask:
        return nuclei.class_index == self.class_index


@dataclass(frozen=True)
class SlideCall:
    cut: float
    method: str = "slide"

    def __call__(self, nuclei: Nuclei) -> Mask:
        h, dab = separate_stains(nuclei.density, HEMATOXYLIN, DAB).T
        return (dab > self.cut) & (dab > 0.6 * h)


Call: TypeAlias = FixedCall | ModelCall | SlideCall


def nuclear_dab(nuclei: Nuclei) -> Array:
    """Each nucleus's mean DAB optical density, by QuPath's default stain vectors."""
    return separate_stains(nuclei.density, HEMATOXYLIN, DAB)[:, 1]


def grades(nuclei: Nuclei, call: Call, cuts: tuple[float, float] = GRADE_CUTS) -> Array:
    """0 for a negative nucleus, else 1 to 3. The cuts never adapt, so a weak tumor stays weak."""
    strength = 1 + np.searchsorted(np.float32(cuts), nuclear_dab(nuclei), side="right")
    return (call(nuclei) * strength).astype(np.uint8)


def fit_call(sample: Nuclei) -> SlideCall:
    brown = nuclear_dab(sample)[SlideCall(0.1)(sample)]
    return SlideCall(max(0.1, 0.2 * float(np.percentile(brown, 75))) if len(brown) else 0.1)

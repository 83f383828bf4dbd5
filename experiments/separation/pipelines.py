"""The published pipelines 1 to 5, the product's default as 6, and three that test its defaults."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from experiments.separation.rivals import jung_kim, seeded_watershed
from hemalum.core.arrays import Array
from hemalum.models.nuclei.model import NucleusMap
from hemalum.nuclei.separation import DEFAULT, PUBLISHED, THRESHOLD, separate

_WATERSHED = PUBLISHED._replace(deep=0.0, small=0.0, speck=0.0)


class Pipeline(NamedTuple):
    name: str
    source: str  # of the map
    separation: str
    labels: Callable[[NucleusMap, float], Array]  # from a map and the standard area in pixels


def _without_specks(probability: Array, area: float) -> Array:
    """The product drops specks, so its rivals may too."""
    objects = ndimage.label(probability > THRESHOLD)[0]
    return probability * (np.bincount(objects.ravel()) >= DEFAULT.speck * area)[objects]


def _watershed(found: NucleusMap, area: float) -> Array:
    probability = _without_specks(found.probability, area)
    return separate(probability, np.ones_like(probability), standard_area=area, rules=_WATERSHED)


def _jung_kim(found: NucleusMap, area: float) -> Array:
    return jung_kim(_without_specks(found.probability, area))


def _plain(found: NucleusMap, area: float) -> Array:
    ones = np.ones_like(found.probability)
    return separate(found.probability, ones, standard_area=area, rules=PUBLISHED)


def _published(found: NucleusMap, area: float) -> Array:
    return separate(found.probability, found.probability, standard_area=area, rules=PUBLISHED)


def _default(found: NucleusMap, area: float) -> Array:
    return separate(found.probability, found.weight, standard_area=area, rules=found.rules)


def _seeded(found: NucleusMap, area: float) -> Array:
    labels = seeded_watershed(found.probability, found.weight)
    return labels * (np.bincount(labels.ravel()) >= DEFAULT.speck * area)[labels]


PIPELINES = (
    Pipeline("1", "Bayes", "watershed", _watershed),
    Pipeline("2", "dictionary", "watershed", _watershed),
    Pipeline("3", "dictionary", "Jung-Kim", _jung_kim),
    Pipeline("4", "dictionary", "published on plain distance", _plain),
    Pipeline("5", "dictionary", "published", _published),
    Pipeline("5d", "dictionary", "default", _default),
    Pipeline("6w", "network", "seeded watershed", _seeded),
    Pipeline("6p", "network", "published", _published),
    Pipeline("6", "network", "default", _default),
)

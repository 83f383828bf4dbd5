"""Separating touching nuclei in a probability map.

Kårsnäs, Dahl and Larsen, "Learning histopathological patterns", J Pathol Inform 2011.
"""

import math
from typing import NamedTuple

import numpy as np

from hemalum.core.arrays import Array
from hemalum.nuclei.distance import grey_weighted_distance
from hemalum.nuclei.flood import flood
from hemalum.nuclei.merging import absorb_small, join_narrow, merge_tree, search

THRESHOLD = 0.5
WIDEST_CLUMP = 36  # pixels; a wider clump is cut at its deepest saddles before the search
WIDEST_NUCLEUS = 88  # pixels; a wider region is no nucleus


class Rules(NamedTuple):
    """Which partitions the search may choose from. Areas are in standard areas.

    Attributes
    ----------
    reach
        Pixels; see `grey_weighted_distance`.
    relative
        Measure a saddle's depth `h` as a share of the lower peak, so that it means the same for
        small and large, or faint and clear, nuclei.
    shallow, deep
        A saddle is never cut if it is no deeper than `shallow`, and always if deeper than `deep`.
    small
        A smaller region is merged into a neighbor.
    speck
        A smaller region with no neighbor is dropped.
    """

    reach: float = 6.0
    relative: bool = True
    shallow: float = 0.3
    deep: float = 0.5
    small: float = 0.3
    speck: float = 0.2


DEFAULT = Rules()
PUBLISHED = Rules(reach=math.inf, relative=False, shallow=0.0, deep=math.inf)


def separate(
    probability: Array, weight: Array, *, standard_area: float, rules: Rules = DEFAULT
) -> Array:
    """Label each nucleus in a probability map.

    Each object of the thresholded map gets the watershed of its grey-weighted distance, at the
    depth `h` whose regions are most like ellipses of a usual area.

    Parameters
    ----------
    probability
        Height x width, 0 to 1.
    weight
        The grey weight, 0 to 1. All ones give the plain distance.
    standard_area
        The area of a typical nucleus, in pixels.
    rules
        `PUBLISHED` searches over every `h`, as the authors do.

    Returns
    -------
    int32 labels: 0 is background, and nuclei count from 1.
    """
    basins = flood(grey_weighted_distance(probability > THRESHOLD, weight, reach=rules.reach))
    tree = merge_tree(basins, relative=rules.relative)
    sure, open_ = np.searchsorted(tree.depth, [rules.shallow, rules.deep], side="right")
    regions, bounds = np.arange(len(basins.area)), basins.bounds.copy()
    join_narrow(regions, bounds, tree.pairs[:sure], WIDEST_NUCLEUS)
    too_wide = (bounds[:, 2:] - bounds[:, :2]).max(axis=1) >= WIDEST_NUCLEUS

    clumps, pairs, depth = regions.copy(), tree.pairs[sure:open_], tree.depth[sure:open_]
    join_narrow(clumps, bounds, pairs, WIDEST_CLUMP)
    clump, other = clumps[pairs].T
    within = np.flatnonzero(clump == other)
    within = within[np.argsort(clump[within], kind="stable")]
    choices = np.column_stack([regions[pairs[within]], clump[within]])
    least = float(rules.small * standard_area)
    search(basins.labels, regions, bounds, choices, depth[within], float(standard_area), least)

    # Cutting a clump may have left a sliver on its own.
    area = absorb_small(regions, basins.area, basins.borders, least)
    kept = (regions == np.arange(len(regions))) & (area >= rules.speck * standard_area) & ~too_wide
    kept[0] = False
    numbers = (np.cumsum(kept) * kept).astype(np.int32)
    return basins.renumber(numbers[regions])

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from scipy import ndimage

from hemalum.nuclei.distance import grey_weighted_distance
from hemalum.nuclei.flood import flood
from hemalum.nuclei.merging import merge_tree
from hemalum.nuclei.separation import DEFAULT, PUBLISHED, WIDEST_CLUMP, separate
from tests.maps import clouds, disks, same_partition, seeds, sheet

both_rules = pytest.mark.parametrize("rules", [DEFAULT, PUBLISHED], ids=["default", "published"])


def count(probability, weight=None, *, area=150, rules=DEFAULT):
    weight = probability if weight is None else weight
    return separate(probability, weight, standard_area=area, rules=rules).max()


def plain_score(labels, standard_area):
    terms = []
    for number in np.unique(labels)[1:]:
        mask = labels == number
        pixels = np.argwhere(mask)
        rim = np.vstack(
            [np.argwhere(np.diff(mask, axis=axis)) + np.eye(2)[axis] / 2 for axis in (0, 1)]
        )
        spread, axes = np.linalg.eigh(np.cov(pixels.T, bias=True) + np.eye(2) / 12)
        on_circle = (rim - pixels.mean(axis=0)) @ axes / (2 * np.sqrt(spread))
        size = len(pixels) / standard_area
        penalty = max(0, size / 2.5 - 1) + max(0, 1 - size / 0.6)
        terms.append(np.abs(np.linalg.norm(on_circle, axis=1) - 1).mean() + penalty)
    return np.mean(terms)


def plain_search(probability, standard_area):
    """The published search for a map of one object, with a label image for every h."""
    basins = flood(grey_weighted_distance(probability > 0.5, probability))
    tree = merge_tree(basins, relative=False)
    labels, partitions = basins.labels, [basins.labels]
    for a, b in tree.pairs:
        keep, drop = (labels[basins.labels == basin][0] for basin in (a, b))
        labels = np.where(labels == drop, keep, labels)
        partitions.append(labels)
    first = np.searchsorted(tree.depth, 0, "right")
    return min(partitions[first:], key=lambda p: plain_score(p, standard_area))[1:-1, 1:-1]


@given(seeds)
def test_the_search_matches_the_plain_one(seed):
    probability = clouds(seed, WIDEST_CLUMP - 4, cover=0.5)
    objects = ndimage.label(probability > 0.5)[0]
    largest = Counter(objects[objects > 0]).most_common(1)[0][0]
    probability *= objects == largest
    rules = PUBLISHED._replace(small=0, speck=0)
    found = separate(probability, probability, standard_area=60, rules=rules)
    assert same_partition(found, plain_search(probability, 60))


@both_rules
def test_each_object_gets_its_own_h(rules):
    # The saddle that must be cut between two small nuclei is shallower than the one that must not
    # be cut in a large nucleus with a dent in its weight.
    probability = disks((30, 80), (10, 15, 6), (20, 15, 6), (55, 15, 10))
    weight = probability.copy()
    weight[:, 54:56] *= 0.75
    labels = separate(probability, weight, standard_area=150, rules=rules)
    assert labels.max() == 3
    assert labels[15, 10] != labels[15, 20]
    assert labels[15, 50] == labels[15, 60]


@both_rules
def test_a_faint_line_splits_what_the_outline_does_not(rules):
    probability = disks((30, 44), *[(x, 15, 7) for x in range(14, 31)])
    weight = probability.copy()
    weight[:, 21:23] = 0.3
    assert count(probability, weight, area=110, rules=rules) == 2
    assert count(probability, np.ones_like(weight), area=110, rules=rules) == 1


def test_the_standard_area_decides_a_doubtful_saddle():
    pair = disks((30, 40), (14, 15, 7), (25, 15, 7))
    assert [count(pair, area=area, rules=PUBLISHED._replace(small=0)) for area in (150, 450)] == [
        2,
        1,
    ]


@both_rules
def test_a_bud_is_merged_and_a_speck_is_dropped(rules):
    probability = disks((30, 50), (15, 15, 8), (25, 15, 2.6), (42, 15, 2))
    labels = separate(probability, probability, standard_area=150, rules=rules)
    assert labels[15, 25] == labels[15, 15] == labels.max() == 1
    assert labels[15, 42] == 0


def test_a_long_nucleus_stays_whole():
    y, x = np.indices((40, 100))
    spindle = (np.hypot((x - 50) / 35, (y - 20) / 5) < 1).astype(np.float32)
    assert count(spindle) == 1


def test_a_confluent_sheet_falls_into_its_nuclei():
    found, truth = sheet(240)
    assert ndimage.label(found.probability > 0.5)[1] == 1
    assert count(found.probability, found.weight, area=120) == pytest.approx(truth, rel=0.03)


@pytest.mark.parametrize("shape", [(1, 1), (1, 50), (150, 150)])
@pytest.mark.parametrize("level", [0.0, 0.5, 1.0])
def test_a_flat_map_has_no_nuclei(shape, level):
    assert count(np.full(shape, level, np.float32), area=400) == 0


@both_rules
@given(seeds)
def test_nuclei_are_connected_and_numbered_from_one(rules, seed):
    probability = clouds(seed, 64, cover=1)
    labels = separate(probability, clouds(seed + 1, 64, 1), standard_area=50, rules=rules)
    assert (probability[labels > 0] > 0.5).all()
    assert all(ndimage.label(labels == n)[1] == 1 for n in range(1, labels.max() + 1))

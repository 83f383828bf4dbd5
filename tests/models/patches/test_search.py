import numpy as np
from scipy.spatial.distance import cdist

from hemalum.models.patches.search import AtomSearch

# Like patches on their principal axes, each axis varies less than the one before.
CLOUD = np.float32(np.random.default_rng(0).standard_normal((4000, 16)) / np.arange(1, 17))
ATOMS, POINTS = CLOUD[:1000], CLOUD[1000:]


def test_the_exact_search_finds_the_nearest_atom():
    found = AtomSearch(ATOMS, exact=True).nearest(POINTS)
    assert np.array_equal(found, cdist(POINTS, ATOMS).argmin(axis=1))


def test_the_tree_reaches_every_atom_and_nearly_always_the_nearest():
    search = AtomSearch(ATOMS)
    assert np.array_equal(search.nearest(ATOMS), np.arange(1000))
    assert (search.nearest(POINTS) == cdist(POINTS, ATOMS).argmin(axis=1)).mean() > 0.95

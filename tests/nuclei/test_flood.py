from collections import Counter

import numpy as np
from hypothesis import given
from scipy import ndimage
from skimage.segmentation import watershed

from hemalum.nuclei.flood import flood
from tests.maps import clouds, same_partition, seeds


def landscape(seed):
    return np.pad(clouds(seed, grain=1.5) * (clouds(seed + 1, cover=1) > 0.5), 1)


@given(seeds)
def test_basins_are_the_watershed(seed):
    height = landscape(seed)
    assert same_partition(flood(height).labels, watershed(-height, mask=height > 0))


@given(seeds)
def test_tables_describe_the_basins(seed):
    height = landscape(seed)
    basins = flood(height)
    labels = basins.labels
    for number, (rows, columns) in enumerate(ndimage.find_objects(labels), 1):
        corners = columns.start, rows.start, columns.stop - 1, rows.stop - 1
        assert tuple(basins.bounds[number]) == corners
        assert basins.area[number] == (labels == number).sum()
        assert basins.peak[number] == height[labels == number].max()
    sides = Counter(
        (min(a, b), max(a, b))
        for image in (labels, labels.T)
        for a, b in zip(image[1:].flat, image[:-1].flat, strict=True)
        if a and b and a != b
    )
    assert {(a, b): length for a, b, length in basins.borders} == sides


def test_a_flat_is_one_basin():
    assert flood(np.pad(np.ones((9, 14), np.float32), 1)).area.tolist() == [0, 9 * 14]

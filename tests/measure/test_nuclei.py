import numpy as np
import pytest
from hypothesis import given
from scipy import ndimage

from hemalum.measure.nuclei import measure
from hemalum.models.nuclei.model import NucleusMap
from hemalum.stains.density import optical_density
from tests.maps import GLASS, clouds, disks, seeds


def measured(probability, rgb, classes=None):
    labels = ndimage.label(probability > 0.5)[0]
    return measure(labels, rgb, NucleusMap(probability, probability, classes), GLASS, mpp=0.5).cells


@given(seeds)
def test_stain_measures_match_plain_means(seed):
    probability = clouds(seed, cover=-1)
    rgb = np.random.default_rng(seed).integers(0, 256, (*probability.shape, 3), np.uint8)
    nuclei, density = measured(probability, rgb), optical_density(rgb, GLASS)
    labels = ndimage.label(probability > 0.5)[0]
    for row in range(len(nuclei)):
        inside = ndimage.binary_fill_holes(labels == row + 1, np.ones((3, 3)))
        assert nuclei.density[row] == pytest.approx(density[inside].mean(axis=0), abs=1e-4)
        gray = density[inside].sum(axis=1)
        pale = density[inside][gray <= gray.mean()].mean(axis=0)
        assert nuclei["_pale"][row] == pytest.approx(pale, abs=1e-3)
        assert nuclei.texture[row] == pytest.approx(density[inside].mean(axis=1).std(), abs=2e-3)
        assert nuclei.probability[row] == pytest.approx(probability[inside].mean(), abs=1e-4)


def test_the_surround_reaches_two_microns_and_leaves_out_nuclei():
    probability = disks((40, 50), (20, 20, 6), (33, 20, 5))
    rgb = np.zeros((40, 50, 3), np.uint8)
    rgb[disks((40, 50), (20, 20, 10.5)) > 0.5] = 180, 150, 120
    rgb[probability >= 0.25] = 20
    expected = optical_density(np.uint8([180, 150, 120]), GLASS)
    assert measured(probability, rgb).surround[0] == pytest.approx(expected, abs=1e-4)


def test_a_nucleus_that_fills_the_image_has_no_surround():
    nuclei = measured(np.ones((9, 9), np.float32), np.full((9, 9, 3), 90, np.uint8))
    assert nuclei.surround.tolist() == [[0, 0, 0]]
    assert (nuclei.x[0], nuclei.y[0]) == pytest.approx((4.5, 4.5), abs=0.2)


def test_the_class_is_the_most_probable_over_the_nucleus():
    probability = disks((20, 40), (10, 10, 6), (30, 10, 6))
    second = np.broadcast_to(np.arange(40) < 13, (20, 40))
    classes = np.dstack([~second, second]).astype(np.float32)
    nuclei = measured(probability, np.zeros((20, 40, 3), np.uint8), classes)
    assert nuclei.class_index.tolist() == [1, 0]

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from hemalum.measure.outlines import shapes, trace
from tests.maps import clouds, disks, seeds


def polygons(outlines):
    rings = np.split(outlines.vertices, outlines.offsets[1:])[:-1]
    return np.array([shapely.Polygon(ring) for ring in rings])


def held(outlines, shape):
    image = np.zeros(shape, int)
    for number, spans in enumerate(np.split(outlines.spans, outlines.span_offsets[1:]), 1):
        for row, start, stop in spans:
            image[row, start:stop] += number
    return image


@given(seeds, st.sampled_from([0.3, 0.8, 2.0]))
def test_outlines_are_simple_apart_and_hold_their_own_pixels(seed, grain):
    probability = clouds(seed, 32, grain, cover=1)
    labels = (probability > 0.5) * (1 + (clouds(seed + 1, 32, grain) * 3).astype(int))
    outlines = trace(labels, probability, 0.5)
    drawn = polygons(outlines)
    assert shapely.is_valid(drawn).all()
    assert shapely.STRtree(drawn).query(drawn, "intersects").shape[1] == len(drawn)
    assert (held(outlines, labels.shape)[labels > 0] > 0).all()
    y, x = np.indices(labels.shape) + 0.5
    for number, polygon in enumerate(drawn, 1):
        assert np.array_equal(
            shapely.contains_xy(polygon, x, y), held(outlines, labels.shape) == number
        )


@pytest.mark.parametrize("radius", [4.3, 6.5, 10.2])
def test_a_disk_is_outlined_to_a_fraction_of_a_pixel_with_few_corners(radius):
    probability = disks((32, 32), (15.3, 16.8, radius))
    outlines = trace(probability > 0.5, probability, 0.5)
    circle = shapely.Point(15.3, 16.8).buffer(radius)
    assert polygons(outlines)[0].hausdorff_distance(circle) < 0.35
    assert 8 <= len(outlines.vertices) <= 32
    x, y, area, *_ = shapes(outlines.vertices, outlines.offsets)[:, 0]
    assert (x, y) == pytest.approx((15.3, 16.8), abs=0.1)
    assert area == pytest.approx(np.pi * radius**2, rel=0.02)


def test_a_ring_takes_in_what_it_encloses():
    labels = np.zeros((12, 12), int)
    labels[1:11, 1:11], labels[3:9, 3:9], labels[5:7, 5:7] = 1, 0, 2
    outlines = trace(labels, labels > 0, 0.5)
    assert np.array_equal(held(outlines, labels.shape), ndimage.binary_fill_holes(labels))


def test_shapes_of_a_tilted_ellipse():
    angle = np.linspace(0, 2 * np.pi, 200, endpoint=False)
    points = np.column_stack([9 * np.cos(angle), 4 * np.sin(angle)]) @ [[0.6, 0.8], [-0.8, 0.6]]
    ring = np.float32(points + np.array([50, 70]))
    expected = 50, 70, np.pi * 36, shapely.Polygon(ring).length, 18, 8
    assert shapes(ring, np.array([0, 200]))[:, 0] == pytest.approx(expected, rel=1e-3)

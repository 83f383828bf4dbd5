import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from hemalum.core.arrays import Box
from hemalum.core.cells import CellTable
from hemalum.models.nuclei.model import NucleusMap
from hemalum.pipeline.detect import detect
from tests.maps import GLASS, MODEL, clouds, disks, seeds


def found_in(probability):
    rgb = np.dstack([255 - 200 * probability] * 3).astype(np.uint8)
    return detect(rgb, NucleusMap(probability, probability), MODEL, GLASS).cells


def test_selected_parts_concatenate_to_the_whole():
    nuclei = found_in(clouds(0, 80))
    first = np.arange(len(nuclei)) < 3
    parts = [nuclei.select(first), nuclei.select(slice(0)), nuclei.select(np.flatnonzero(~first))]
    whole = CellTable.concatenate(parts)
    for name, column in nuclei.columns.items():
        np.testing.assert_array_equal(whole[name], column, strict=True)
    assert np.array_equal(whole.outlines.values, nuclei.outlines.values)
    assert np.array_equal(nuclei.select(np.array([5, 2])).outline(1), nuclei.outline(2))


def test_no_nuclei_draw_nothing():
    nuclei = found_in(np.zeros((9, 9), np.float32)).moved(3, 4, 2).select(np.zeros(0, bool))
    assert len(nuclei) == 0
    assert not nuclei.rasterize(Box(0, 0, 5, 4)).any()


def test_measures_follow_a_move_and_outlines_stay_valid_far_from_the_origin():
    nuclei = found_in(clouds(1, 80)).moved(90_000, 40_000, 2.02)
    polygons = [shapely.Polygon(nuclei.outline(row)) for row in range(len(nuclei))]
    assert shapely.is_valid(polygons).all()
    assert shapely.area(polygons) == pytest.approx(nuclei.area, rel=0.01)
    assert shapely.length(polygons) == pytest.approx(nuclei.perimeter, rel=0.01)
    assert shapely.get_x(shapely.centroid(polygons)) == pytest.approx(nuclei.x, abs=0.05)


@given(seeds, st.sampled_from([0.77, 2.013]))
def test_a_pixel_belongs_to_the_outline_around_its_center(seed, scale):
    nuclei = found_in(clouds(seed)).moved(0, 0, scale)
    box = Box(7, 3, 50, 45)
    y, x = np.mgrid[box.slices] + 0.5
    expected = np.zeros(x.shape, int)
    for row in range(len(nuclei)):
        expected[shapely.contains_xy(shapely.Polygon(nuclei.outline(row)), x, y)] = 100 + row
    assert np.array_equal(nuclei.rasterize(box, 100 + np.arange(len(nuclei))), expected)


@pytest.mark.parametrize("scale", [0.1, 1.9])
def test_tiles_agree_with_the_whole_and_every_nucleus_has_a_pixel(scale):
    circles = [(x, y, 4) for x in range(10, 100, 20) for y in range(10, 100, 20)]
    nuclei = found_in(disks((100, 100), *circles)).moved(0, 0, scale)
    side = int(25 * scale) + 1
    steps = range(0, 4 * side, side)
    tiles = [[nuclei.rasterize(Box(x, y, side, side)) for x in steps] for y in steps]
    whole = nuclei.rasterize(Box(0, 0, 4 * side, 4 * side))
    assert np.array_equal(np.block(tiles), whole)
    assert np.unique(whole).tolist() == list(range(26))

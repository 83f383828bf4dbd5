import cv2
import numpy as np
import shapely
from hypothesis import given
from hypothesis import strategies as st

from hemalum.core import geometry as shapes
from hemalum.core.arrays import Box
from hemalum.core.geometry import rasterize, trace
from hemalum.core.planes import LabelPlane
from hemalum.io.annotations.shapes import area

seeds = st.integers(0, 10_000)


@given(seeds, st.sampled_from([1, 0.7, 2.5]))
def test_a_pixel_is_inside_if_its_center_is(seed, downsample):
    rng = np.random.default_rng(seed)
    shape = area(rng.uniform(-20, 90, (9, 2)), [rng.uniform(10, 50, (4, 2))])
    box = Box(*rng.integers(-5, 10, 2).tolist(), 37, 29)
    y, x = (np.mgrid[box.y : box.bottom, box.x : box.right] + 0.5) * downsample
    assert (rasterize(shape, box, downsample) == shapely.contains_xy(shape, x, y)).all()


@given(seeds)
def test_traced_regions_are_valid_and_cover_their_mask(seed):
    mask = cv2.GaussianBlur(np.random.default_rng(seed).normal(size=(90, 120)), (0, 0), 6) > 0
    areas = trace(mask, 3)
    assert shapely.is_valid(areas).all()
    again = rasterize(shapely.union_all(areas), Box(0, 0, 120, 90), 3)
    assert (again != mask).mean() < 0.025
    assert abs(shapely.area(areas).sum() / 9 - mask.sum()) < 0.01 * mask.size


def test_a_sprawling_region_is_cut_into_parts_that_do_not_overlap(monkeypatch):
    mask = cv2.GaussianBlur(np.random.default_rng(0).normal(size=(200, 300)), (0, 0), 5) > -0.03
    whole = trace(mask)
    monkeypatch.setattr(shapes, "MAX_OUTLINE", 300)
    parts = trace(mask)
    assert len(parts) > len(whole) + 5
    assert abs(shapely.area(parts).sum() / mask.sum() - 1) < 0.01
    assert (rasterize(shapely.union_all(parts), Box(0, 0, 300, 200)) != mask).mean() < 0.025


def test_a_traced_frame_is_exact():
    mask = np.zeros((20, 20), bool)
    mask[0:12, 3:20] = True
    mask[4:8, 8:14] = False
    (frame,) = trace(mask)
    assert frame.equals(shapely.box(3, 0, 20, 12) - shapely.box(8, 4, 14, 8))


@given(seeds)
def test_a_chunked_plane_reads_like_its_array(seed):
    rng = np.random.default_rng(seed)
    labels = rng.integers(5, size=(23, 31))
    plane = LabelPlane(31, 23, 8, 5, lambda c, r: labels[Box(8 * c, 5 * r, 8, 5).slices], 2)
    assert (plane.read(Box(3, 2, 50, 40)) == labels.repeat(2, 0).repeat(2, 1)[2:42, 3:53]).all()
    x, y = rng.uniform(0, 62, 40), rng.uniform(0, 46, 40)
    assert (plane.at(x, y) == labels[(y // 2).astype(int), (x // 2).astype(int)]).all()
    assert list(plane.census()) == np.unique(labels).tolist()

import numpy as np
import pytest
import shapely

from hemalum.scoring.tumor_edge import STEP_MICRONS
from hemalum.scoring.zones import BEYOND, CORE, INNER, OUTER, locate_cells

SIDE, RADIUS = 3200, 1000
TISSUE = np.ones((400, 400), np.int32)
DISC = shapely.Point(SIDE / 2, SIDE / 2).buffer(RADIUS, quad_segs=256)


def cells(per_mm2=4000, seed=0):
    x, y = np.random.default_rng(seed).uniform(0, SIDE, (2, round(per_mm2 * SIDE**2 / 1e6)))
    return x, y, np.hypot(x - SIDE / 2, y - SIDE / 2) - RADIUS


def locate(x, y, is_tumor, pieces=TISSUE, **options):
    piece = pieces[(y / STEP_MICRONS).astype(int), (x / STEP_MICRONS).astype(int)]
    return locate_cells(pieces, x, y, piece, is_tumor, **options)


def rings(margin):
    radii = np.array([0, RADIUS - margin, RADIUS, RADIUS + margin])
    return np.pi * np.diff(radii**2) / STEP_MICRONS**2


@pytest.mark.parametrize("margin", [50, 500])
def test_a_drawn_disc_gives_exact_counts_and_its_areas(margin):
    x, y, radial = cells(1500)
    places = locate(x, y, np.zeros(len(x), bool), drawn=DISC, margin=margin)
    true = np.copysign(shapely.distance(DISC.exterior, shapely.points(x, y)), radial)
    expected = np.select([true < -margin, true <= 0, true <= margin], [CORE, INNER, OUTER], BEYOND)
    assert np.array_equal(places.zone, expected)
    assert np.abs(places.distance - true).max() < STEP_MICRONS
    assert places.zone_areas[1, 1:] == pytest.approx(rings(margin), rel=0.005)


@pytest.mark.parametrize("mistaken", [0, 0.05])
def test_a_disc_of_tumor_cells_gives_its_areas_despite_mistaken_types(mistaken):
    x, y, radial = cells()
    wrong = np.random.default_rng(1).random(len(x)) < mistaken
    places = locate(x, y, (radial < 0) ^ wrong, margin=500)
    assert places.zone_areas[1, 1:] == pytest.approx(rings(500), rel=0.02)
    assert np.abs(places.distance - radial).mean() < 8


def test_stroma_between_nests_is_inside_the_tumor_but_in_no_nest():
    x, y, radial = cells(8000)
    band = np.abs(x - SIDE / 2)
    places = locate(x, y, (radial < 0) & (band > 80))
    assert places.stroma_area[1] * STEP_MICRONS**2 == pytest.approx(160 * 2 * RADIUS, rel=0.15)
    assert places.in_stroma[(band < 55) & (radial < -100)].all()
    assert places.in_stroma[(band > 100) & (radial < -30)].mean() < 0.001


@pytest.mark.parametrize("drawn", [None, shapely.box(-50, 790, 1600, 2410)])
def test_glass_and_the_images_border_are_no_edge_and_another_piece_has_no_margin(drawn):
    pieces = np.zeros_like(TISSUE)
    pieces[100:300], pieces[310:] = 1, 2
    x, y, _ = cells()
    x, y = (each[((y > 820) & (y < 2380)) | (y > 2480)] for each in (x, y))
    places = locate(x, y, (x < 1600) & (y < 2400), pieces, drawn=drawn, margin=300)
    first = y < 2400
    assert np.abs(places.distance - (x - 1600))[first].max() < 25
    assert np.isinf(places.distance[~first]).all()
    assert not places.zone[~first].any() and not places.zone_areas[2].any()


def test_a_hole_in_a_drawn_tumor_is_in_no_zone_and_has_no_margin():
    x, y, radial = cells(500)
    hole = shapely.Point(SIDE / 2, SIDE / 2).buffer(300)
    places = locate(x, y, radial < 0, drawn=DISC.difference(hole), margin=200)
    assert not places.zone[radial < -702].any()
    assert (places.zone[(radial > -698) & (radial < -202)] == CORE).all()
    core = rings(200)[0] - hole.area / STEP_MICRONS**2
    assert places.zone_areas[1, CORE] == pytest.approx(core, rel=0.005)


def test_all_tumor_is_all_core_and_no_tumor_or_no_cell_has_no_zone():
    x, y, _ = cells()
    assert (locate(x, y, x >= 0, margin=100).zone == CORE).all()
    for count in (len(x), 0):
        places = locate(x[:count], y[:count], x[:count] < 0, margin=100)
        assert not places.zone_areas.any() and np.isinf(places.distance).all()

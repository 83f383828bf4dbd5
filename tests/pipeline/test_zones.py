import json

import cv2
import numpy as np
import pytest
import shapely

import hemalum
from hemalum.scenes.stained import BLUE, GLASS
from hemalum.stains.vectors import DAB
from tests import commands
from tests.commands import glass, rows, save, summary

MPP, SIDE, RADIUS, MARGIN = 0.5, 600, 170, 80  # µm
DISC = shapely.Point(SIDE, SIDE).buffer(RADIUS / MPP, quad_segs=128)
RINGS = {
    "core": (0, RADIUS - MARGIN),
    "margin": (RADIUS - MARGIN, RADIUS + MARGIN),
    "inner margin": (RADIUS - MARGIN, RADIUS),
    "outer margin": (RADIUS, RADIUS + MARGIN),
}


@pytest.fixture(scope="module")
def planted():
    """A square of tissue on glass, each cell's distance from its middle, and which are brown."""
    rng, size = np.random.default_rng(0), round(SIDE / MPP)
    steps = np.arange(35, SIDE - 30, 18)
    xy = np.stack(np.meshgrid(steps, steps), -1).reshape(-1, 2) + rng.uniform(-3, 3, (900, 2))
    radial = np.hypot(*(xy - SIDE / 2).T)
    clear = np.abs(radial[:, None] - RADIUS - [-MARGIN, 0, MARGIN]).min(axis=1) > 1
    xy, radial, brown = xy[clear], radial[clear], rng.random(clear.sum()) < 0.3
    amounts = np.zeros((size, size, 2), np.float32)
    amounts[40:-40, 40:-40, 0] = 0.12
    for center, positive in zip(np.round(xy / MPP).astype(int).tolist(), brown, strict=True):
        cv2.circle(amounts, center, 8, (0.3, 0.8) if positive else (0.6, 0), -1)
    amounts *= np.exp(0.15 * rng.standard_normal((size, size, 1), np.float32))
    light = cv2.GaussianBlur(GLASS * 10 ** -(amounts @ np.array([BLUE, DAB])), (0, 0), 0.7)
    return light.round().astype(np.uint8), radial, brown


def write_outlines(path, **areas):
    features = [
        {"type": "Feature", "geometry": area.__geo_interface__}
        | {"properties": {"classification": {"name": name}}}
        for name, area in areas.items()
    ]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path


def test_a_drawn_disc_with_planted_cells(planted, tmp_path):
    rgb, radial, brown = planted
    save(tmp_path / "a.png", rgb)
    (tmp_path / "list.csv").write_text("path,patient,copy\na.png,7,1\na.png,7,2\n")
    outline, out = write_outlines(tmp_path / "t.geojson", Tumor=DISC), tmp_path / "out"
    options = "--within", outline, "--margin", MARGIN, "--cells", "all", "--group", "patient"
    commands.hemalum("score", tmp_path / "list.csv", "--mpp", MPP, *options, "-o", out)
    zones = {row["zone"]: row for row in rows(out / "zones.csv") if row["name"] == "a"}
    pooled = {row["zone"]: row for row in rows(out / "group_zones.csv")}
    assert list(zones) == list(pooled) == list(RINGS)
    for name, (near, far) in RINGS.items():
        own, area = (radial >= near) & (radial < far), np.pi * (far**2 - near**2) / 1e6
        for row, times in ((zones[name], 1), (pooled[name], 2)):
            assert int(row["nuclei"]) == times * own.sum()
            assert int(row["positive"]) == times * brown[own].sum()
            assert float(row["analyzed_area_mm2"]) == pytest.approx(times * area, rel=0.02)
            assert float(row["positive_per_mm2"]) == pytest.approx(brown[own].sum() / area, 0.02)

    # The cells around the tumor are in no figure but the margin's.
    alone = hemalum.score(rgb, mpp=MPP, within=outline, cells="all")
    assert alone.count == (radial < RADIUS).sum() == len(alone.nuclei)
    whole = summary(out)["a"]
    assert {k: str(v) for k, v in alone.figures.items() if v is not None}.items() <= whole.items()
    cells = hemalum.load_results(out).nuclei
    true = np.hypot(cells.x - SIDE, cells.y - SIDE) * MPP - RADIUS
    assert np.abs(cells.tumor_distance_um - true).max() < 8
    assert (cells.counted == (true < 0)).all()
    assert (cells.zone == "outer margin").equals((true > 0) & (true < MARGIN))
    drawn = {a.class_name: a.geometry for a in hemalum.read_annotations(out / "a/zones.geojson")}
    assert drawn["Core"].hausdorff_distance(DISC.buffer(-MARGIN / MPP)) < 12 / MPP


def test_a_mask_is_an_outline_and_what_is_left_out_is_no_margin(planted, tmp_path):
    rgb, radial, _ = planted
    mask = np.hypot(*np.indices(rgb.shape[:2]) + 0.5 - SIDE) < RADIUS / MPP
    outer = ((radial > RADIUS) & (radial < RADIUS + MARGIN)).sum()
    area = np.pi * ((RADIUS + MARGIN) ** 2 - RADIUS**2) / 1e6
    ignored = {"Tumor": DISC, "Ignore*": shapely.box(0, 0, SIDE, 2 * SIDE)}
    halved = write_outlines(tmp_path / "t.geojson", **ignored)
    whole = write_outlines(tmp_path / "whole.geojson", Tumor=DISC)
    field = shapely.box(0, 0, SIDE, 2 * SIDE)  # where it cuts the tumor there is no edge
    with hemalum.open_slide(rgb, mpp=MPP) as slide:
        for within, share in ((mask, 1), (halved, 0.5), ((whole, field), 0.5)):
            zone = hemalum.find_nuclei(slide, within=within, margin=MARGIN).zones[-1]
            assert zone["nuclei"] == pytest.approx(share * outer, rel=0.05)
            assert zone["analyzed_area_mm2"] == pytest.approx(share * area, rel=0.03)


def test_glass_has_no_zones_and_a_wrong_margin_is_refused():
    result = hemalum.find_nuclei(glass(), mpp=MPP, margin=100)
    assert [row["nuclei"] for row in result.zones] == [0] * 4
    assert result.figures["stroma_immune_per_mm2"] is None
    for options in ({"margin": 0.5}, {"margin": float("nan")}, {"margin": 500, "sample": 100}):
        with pytest.raises(hemalum.UsageError, match="margin"):
            hemalum.score(glass(), mpp=MPP, **options)

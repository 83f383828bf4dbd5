import json

import cv2
import numpy as np
import pytest
import shapely
from skimage.data import immunohistochemistry

import hemalum
from hemalum.pipeline import detection
from tests.commands import glass, he, ihc


def score(scene, **options):
    return hemalum.score(scene.rgb, mpp=scene.mpp, cells="all", **options)


def says(result, words):
    return any(words in check for check in result.checks)


@pytest.mark.parametrize(
    "stains",
    [{}, {"counterstain": 0.12}, {"counterstain": 1.1}, {"dab": 0.35}, {"dab": 2.2}, {"haze": 0.2}],
)
def test_the_drawn_percentage_comes_out_of_any_batch(stains):
    scene = ihc(size=512, **stains)
    result = score(scene)
    assert result.percent_positive == pytest.approx(scene.percent_positive, abs=2)
    assert result.count == pytest.approx(len(scene.positive), rel=0.05)
    assert result.checks == []


@pytest.mark.parametrize(
    "stains", [{}, {"counterstain": 1.2}, {"counterstain": 2.5}, {"haze": 0.3}]
)
def test_no_brown_nuclei_score_nothing(stains):
    result = score(ihc(size=512, share=0, **stains))
    assert result.count > 100 and result.percent_positive < 1


@pytest.mark.parametrize("dab", [0.3, 0.9, 2.2])
def test_all_brown_nuclei_score_everything(dab):
    assert score(ihc(size=512, share=1, dab=dab)).percent_positive > 97


def test_a_weak_tumor_has_a_lower_h_score_and_a_fixed_cut_is_obeyed():
    weak, strong = (score(ihc(size=512, dab=dab)) for dab in (0.35, 2.2))
    assert weak.h_score < 1.3 * weak.percent_positive
    assert strong.h_score > 2.9 * strong.percent_positive
    table = score(ihc(size=512), positive_cut=0.7).nuclei
    assert ((table["class"] == "positive") == (table["dab_od"] >= 0.7)).all()


def test_the_er_category_of_all_nuclei_needs_a_chosen_area():
    scene = ihc(size=512)
    assert score(scene, marker="er").category is None
    assert score(scene, marker="er", within=shapely.box(0, 0, 400, 400)).category == "positive"


def test_refusals():
    with pytest.raises(hemalum.HemalumError, match="eosin is present"):
        score(he(size=256))
    for options in ({"marker": "p53"}, {"positive_cut": -1}, {"grade_cuts": (0.6, 0.4)}):
        with pytest.raises(hemalum.UsageError):
            score(ihc(size=256), **options)


def test_blank_glass_has_no_percentage():
    result = hemalum.score(glass(), mpp=0.25)
    assert (result.count, result.percent_positive, result.hotspot_percent) == (0, None, None)


def test_a_planted_hot_spot_across_tiles(monkeypatch, tmp_path):
    monkeypatch.setattr(detection, "TILE", 512)
    cold, hot = (ihc(size=1024, sheet=True, share=share) for share in (0.05, 0.7))
    y, x = np.indices((1024, 1024))
    planted = np.hypot(x - 500, y - 530) < 290
    result = hemalum.score(np.where(planted[..., None], hot.rgb, cold.rgb), mpp=0.5, cells="all")
    spot = result.hotspot
    assert np.hypot(spot.x - 500, spot.y - 530) + spot.radius < 310
    assert spot.percent_positive == pytest.approx(70, abs=5)
    result.save(tmp_path)
    exported = json.loads((tmp_path / "hotspot.geojson").read_text())["features"][0]
    inside = shapely.contains_xy(
        shapely.geometry.shape(exported["geometry"]), result.nuclei.x, result.nuclei.y
    )
    assert inside.sum() == pytest.approx(500, abs=2)
    positive = (result.nuclei["class"][inside] == "positive").mean()
    assert 100 * positive == pytest.approx(spot.percent_positive, abs=0.4)


def test_each_doubt_is_raised():
    blurred = cv2.GaussianBlur(ihc(size=512).rgb, (0, 0), 4)
    assert says(hemalum.score(blurred, mpp=0.5), "Out of focus")
    assert says(score(ihc(size=512, counterstain=0.04)), "too pale")
    assert says(score(ihc(size=512, counterstain=0)), "too pale")
    assert says(score(ihc(size=256)), "Too few nuclei")
    real = hemalum.score(immunohistochemistry(), mpp=0.5)
    assert says(real, "does not look nuclear") and real.percent_positive < 10
    assert says(real, "--compartment") and (real.h_score, real.category) == (None, None)


@pytest.mark.parametrize("stated", [0.17, 1.4])
def test_nuclei_that_contradict_the_pixel_size(stated):
    assert says(hemalum.score(ihc(size=512).rgb, mpp=stated), "pixel size")


def test_a_true_coarse_pixel_size_is_not_doubted(data):
    for path in sorted((data / "adp-tissue/images").iterdir()):
        assert not says(hemalum.find_nuclei(path, mpp=1.21), "pixel size"), path.name


def test_a_control_beside_the_patient_gets_its_own_figures_and_a_flag():
    patient, control = ihc(size=512, share=0.05), ihc(size=512, share=0.8)
    result = hemalum.score(np.hstack([patient.rgb, glass(), control.rgb]), mpp=0.5)
    found = [piece["percent_positive"] for piece in result.pieces]
    assert found == pytest.approx([patient.percent_positive, control.percent_positive], abs=2)
    assert sum(piece["nuclei"] for piece in result.pieces) == result.count
    assert says(result, "pieces differ sharply")


def test_an_estimated_pixel_size_leaves_physical_measures_empty():
    scene = ihc(size=700, mpp=0.3)
    result = hemalum.score(scene.rgb)
    assert result.mpp_source == "estimated" and 0.2 < result.mpp < 0.45
    assert result.nuclei["area_um2"].isna().all() and result.figures["analyzed_area_mm2"] is None
    assert result.percent_positive == pytest.approx(scene.percent_positive, abs=3)


def with_border(rgb):
    return np.pad(rgb, ((40, 40), (40, 40), (0, 0)), constant_values=10)


def with_field_stop(rgb):
    y, x = np.indices(rgb.shape[:2]) / len(rgb) - 0.5
    return np.where((np.hypot(x, y) > 0.58)[..., None], np.uint8([14, 11, 9]), rgb)


def with_dust_and_a_scale_bar(rgb):
    rgb = cv2.putText(rgb.copy(), "100 um", (30, 480), cv2.FONT_HERSHEY_SIMPLEX, 1.5, (0, 0, 0), 5)
    for spot in np.random.default_rng(0).integers(20, 490, (20, 2)).tolist():
        cv2.circle(rgb, spot, 7, (30, 30, 30), -1)
    return rgb


def dim_with_a_white_label(rgb):
    return cv2.rectangle((rgb * 0.55).astype(np.uint8), (20, 20), (125, 55), (255, 255, 255), -1)


def under_a_warm_lamp(rgb):
    return (rgb * [1, 0.92, 0.75]).astype(np.uint8)


@pytest.mark.parametrize(
    "change",
    [
        with_border,
        with_field_stop,
        with_dust_and_a_scale_bar,
        dim_with_a_white_label,
        under_a_warm_lamp,
    ],
)
def test_what_a_camera_adds_does_not_move_the_score(change):
    scene = ihc(size=512, sheet=True, share=0.05)
    found = hemalum.score(change(scene.rgb), mpp=0.5).percent_positive
    assert found == pytest.approx(scene.percent_positive, abs=1.5)

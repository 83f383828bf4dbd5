import cv2
import numpy as np
import pytest

import hemalum
from benchmarks.survey import is_doubted
from hemalum.io.datasets import read_dataset
from hemalum.pipeline.context import SlideContext
from hemalum.scenes.stained import draw_he, draw_ihc
from hemalum.slides.reader import open_slide


def estimate(rgb):
    return SlideContext(open_slide(rgb), workers=1).mpp


@pytest.fixture(scope="module")
def fields(data):
    return [
        (cv2.imread(str(sample.image), cv2.IMREAD_COLOR_RGB), sample.mpp)
        for name in ("monuseg", "cpm15", "bcdata", "deepliif-sample", "tmarker-prostate")
        for sample in read_dataset(data / name).samples
    ]


def resized(rgb, factor):
    method = cv2.INTER_AREA if factor < 1 else cv2.INTER_CUBIC
    return cv2.resize(rgb, None, fx=factor, fy=factor, interpolation=method)


@pytest.mark.parametrize("draw", [draw_he, draw_ihc])
@pytest.mark.parametrize("mpp", [0.08, 0.2, 0.5, 1.0])
def test_a_drawn_field_is_sized(draw, mpp):
    rgb = resized(draw(size=256, sheet=True).rgb, 0.5 / mpp)
    assert 1 / 1.5 < estimate(rgb) / mpp < 1.5


def test_a_low_power_photograph_is_not_taken_for_a_finer_one():
    assert estimate(resized(draw_he(size=768, sheet=True).rgb, 0.25)) > 1.5


@pytest.mark.parametrize("color", [(240, 240, 240), (230, 150, 190), (170, 190, 220)])
@pytest.mark.parametrize("side", [8, 500])
def test_no_nuclei_give_no_size(color, side):
    grain = np.random.default_rng(0).normal(0, 2, (side, side, 3))
    assert estimate((grain + color).astype(np.uint8)) is None


@pytest.mark.parametrize("seen_at", [None, 0.9], ids=["as scanned", "coarse"])
def test_nine_in_ten_real_images_are_within_a_factor_of_1_5(fields, seen_at):
    ratios = []
    for rgb, scanned in fields:
        mpp = seen_at or scanned
        ratios.append((estimate(resized(rgb, scanned / mpp)) or np.inf) / mpp)
    assert np.mean(np.abs(np.log(ratios)) < np.log(1.5)) >= 0.9


@pytest.mark.parametrize(
    ("factor", "least", "most"), [(1, 0, 0.08), (0.5, 0.75, 1), (2, 0.75, 1), (10, 0.9, 1)]
)
def test_a_stated_size_is_doubted_when_it_is_wrong(fields, factor, least, most):
    assert least <= np.mean([is_doubted(rgb, mpp * factor) for rgb, mpp in fields[::2]]) <= most


def test_commands_share_one_area_and_one_doubt():
    rgb = draw_he(size=512).rgb
    area = SlideContext(open_slide(rgb, mpp=0.5)).area
    components = hemalum.segment(rgb, mpp=0.5)
    assert components.figures["analyzed_area_mm2"] == pytest.approx(area, rel=0.01)
    for command in (hemalum.find_nuclei, hemalum.segment):
        assert any("contradicts" in check for check in command(rgb, mpp=0.15).checks)

import cv2
import numpy as np
import pytest

from hemalum.io.datasets import read_dataset
from hemalum.io.models import load_model
from hemalum.models.nuclei.scale import estimate_pixel_size
from hemalum.pipeline.survey import find_tissue
from hemalum.pipeline.tiles import sample_patches
from hemalum.scenes.stained import draw_he, draw_ihc
from hemalum.slides.reader import open_slide


def estimate(source):
    with open_slide(source) as slide:
        tissue = find_tissue(slide)
        return estimate_pixel_size(
            lambda downsample: sample_patches(slide, tissue, downsample=downsample, count=4),
            load_model("network"),
            tissue.glass,
        )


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
def test_nine_in_ten_real_images_are_within_a_factor_of_1_5(data, seen_at):
    ratios = []
    for name in ("monuseg", "cpm15", "bcdata", "deepliif-sample", "tmarker-prostate"):
        for sample in read_dataset(data / name).samples:
            mpp = seen_at or sample.mpp
            rgb = resized(cv2.imread(str(sample.image), cv2.IMREAD_COLOR_RGB), sample.mpp / mpp)
            ratios.append((estimate(rgb) or np.inf) / mpp)
    assert np.mean(np.abs(np.log(ratios)) < np.log(1.5)) >= 0.9

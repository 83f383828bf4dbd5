import numpy as np
import pytest
import shapely

import hemalum
from hemalum.pipeline.job import Picture
from hemalum.pipeline.scale_bar import with_scale_bar
from tests.commands import ihc


def test_what_lies_outside_the_selection_is_faded_beside_the_outlines():
    rgb = ihc(size=256).rgb
    *_, crop = hemalum.score(rgb, mpp=0.5, within=shapely.box(0, 0, 128, 256))._pictures()
    assert "not counted" in crop.caption
    assert crop.rgb[:, 160:].min() >= 128 > rgb[:, 160:].min()
    assert np.median(crop.rgb[:, :128] == rgb[:, :128]) == 1


@pytest.mark.parametrize(
    ("mpp", "downsample", "pixels"), [(0.5, 1, 100), (0.25, 32, 125), (0.3, 2, 83), (None, 4, 125)]
)
def test_a_scale_bar_is_a_round_length_of_the_slide(mpp, downsample, pixels):
    gray = np.full((300, 640, 3), 128, np.uint8)
    drawn = with_scale_bar(Picture(gray, "", {}, downsample), mpp).rgb
    assert (drawn[-5] == 0).all(axis=1).sum() == pixels  # 50 µm, 1 mm, 50 µm and 500 pixels
    assert (gray == 128).all() and (drawn[:260] == 128).all()

import numpy as np
import shapely

import hemalum
from tests.commands import ihc


def test_what_lies_outside_the_selection_is_faded_beside_the_outlines():
    rgb = ihc(size=256).rgb
    *_, crop = hemalum.score(rgb, mpp=0.5, within=shapely.box(0, 0, 128, 256))._pictures()
    assert "not counted" in crop.caption
    assert crop.rgb[:, 160:].min() >= 128 > rgb[:, 160:].min()
    assert np.median(crop.rgb[:, :128] == rgb[:, :128]) == 1

import numpy as np
import pytest

from hemalum.core.arrays import Patch
from hemalum.models.nuclei.contrast import fit_contrast, standardize
from tests.commands import he, ihc
from tests.maps import GLASS


def contrast_of(rgb):
    return fit_contrast([Patch(rgb, np.ones(rgb.shape[:2], bool))], GLASS)


@pytest.mark.parametrize("strength", [0.6, 1.5])
def test_a_stronger_or_weaker_stain_standardizes_alike(strength):
    rgb = he(size=256, sheet=True).rgb
    other = np.uint8(245 * np.minimum(rgb / 245, 1) ** strength + 0.5)
    first, second = (standardize(image, contrast_of(image)) for image in (rgb, other))
    assert np.abs(first - second).mean() < 0.05 * first.std()


def test_dark_positives_do_not_set_the_scale():
    scenes = [ihc(size=256, sheet=True, counterstain=0.2, dab=2, share=s) for s in (0, 0.4)]
    none, many = (contrast_of(scene.rgb).span for scene in scenes)
    assert many == pytest.approx(none, rel=0.25)


@pytest.mark.parametrize("level", [0, 255])
def test_no_sample_and_a_flat_tile_give_finite_values(level):
    flat = np.full((3, 5, 3), level, np.uint8)
    for contrast in (fit_contrast([], GLASS), contrast_of(flat)):
        assert np.isfinite(standardize(flat, contrast)).all()

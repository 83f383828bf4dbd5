import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hemalum.color.referee import BLOOD, HIDDEN, NUCLEI, Ruling, color_terms
from hemalum.color.segmentation import evidence, tissue_colors
from hemalum.core.arrays import Patch
from hemalum.io.models import load_model
from tests.commands import he

SHIPPED = load_model("components")


def random_ruling(rng):
    hidden, output = rng.normal(size=(7, HIDDEN)), rng.normal(size=(HIDDEN + 1, 5))
    return Ruling(np.float32(hidden), np.float32(output))


def summary(*patches):
    return evidence(SHIPPED, patches, tissue_colors(patches)).summary


@given(st.integers(0, 999), st.integers(0, 700))
def test_the_kernel_is_a_network_of_one_hidden_layer(seed, size):
    rng = np.random.default_rng(seed)
    ruling, colors = random_ruling(rng), rng.integers(0, 256, (size, 3), np.uint8)
    active = np.maximum(color_terms(colors) @ ruling.hidden, 0)
    scores = active @ ruling.output[:-1] + ruling.output[-1]
    assert (scores[np.arange(size), ruling.classify(colors)] > scores.max(axis=1) - 1e-3).all()


@pytest.mark.parametrize("darker_than", [0, 40, 128])
def test_the_refit_gives_the_nuclei_their_colors_and_their_area(darker_than):
    rng = np.random.default_rng(0)
    colors = rng.integers(0, 256, (4000, 3), np.uint8)
    nuclei, ruling = colors[:, 0] < darker_than, random_ruling(rng)
    ruling.output[-1, BLOOD] = -100
    found = ruling.refitted(colors, nuclei * 1.0).classify(colors) == NUCLEI
    assert found.mean() == pytest.approx(nuclei.mean(), abs=0.001)
    assert (found == nuclei).mean() > 0.93


def test_what_lies_outside_the_tissue_is_not_in_the_summary():
    rgb = he(size=256, sheet=True).rgb
    tissue = np.broadcast_to(np.arange(256) < 150, (256, 256)).copy()
    blackened = rgb * tissue[..., None]
    assert np.array_equal(summary(Patch(rgb, tissue)), summary(Patch(blackened, tissue)))

import numpy as np
import pytest

import hemalum
from benchmarks.artifacts import Field
from hemalum.stains.density import optical_density
from hemalum.stains.immunostain import FAST_RED, TYPICAL, Stains, fit_stains
from hemalum.stains.vectors import DAB, HEMATOXYLIN, unit
from tests.commands import ihc

VIOLET, CYAN, AEC = unit((0.55, 0.79, 0.27)), unit((0.9, 0.42, 0.1)), unit((0.27, 0.68, 0.68))


def mixtures(counterstain, chromogen, share):
    """Densities in which `share` of the colors hold chromogen, and the amount of it in each."""
    rng = np.random.default_rng(0)
    amounts = rng.uniform((0.1, 0.2), (0.5, 1.0), (2000, 2))
    amounts[:, 1] *= rng.random(2000) < share
    return amounts @ [counterstain, chromogen] + rng.normal(0, 0.005, (2000, 3)), amounts[:, 1]


@pytest.mark.parametrize("counterstain", [VIOLET, HEMATOXYLIN, CYAN])
@pytest.mark.parametrize("chromogen", [DAB, AEC, FAST_RED])
@pytest.mark.parametrize("share", [0, 0.02, 0.9])
def test_the_amount_of_any_chromogen_is_found_on_any_counterstain(counterstain, chromogen, share):
    density, amount = mixtures(counterstain, chromogen, share)
    found = fit_stains(density).separate(density)[:, 1]
    assert found == pytest.approx(amount, abs=0.12, rel=0.25)


@pytest.mark.parametrize("chromogen", [DAB, FAST_RED])
def test_a_chromogen_that_is_everywhere_is_not_taken_for_the_counterstain(chromogen):
    density, amount = mixtures(HEMATOXYLIN, chromogen, 1)
    assert (fit_stains(density).separate(density)[:, 1] > 0.5 * amount).mean() > 0.9


def test_with_no_stain_the_colors_are_those_of_h_dab():
    assert fit_stains(np.zeros((0, 3))) == fit_stains(np.full((50, 3), 0.01)) == Stains()


@pytest.mark.parametrize("stains", [Stains(tuple(CYAN)), Stains(chromogen=tuple(FAST_RED))])
def test_restaining_keeps_the_amounts_and_the_glass(stains):
    glass, amounts = (230, 220, 200), np.random.default_rng(0).uniform(0, 0.5, (20, 20, 2))
    amounts[0] = 0
    rgb = (glass * 10 ** -(amounts @ [stains.counterstain, stains.chromogen])).round()
    restained = stains.restain(rgb.astype(np.uint8), glass)
    assert TYPICAL.is_ordinary and not stains.is_ordinary
    assert (restained[0] == glass).all()
    assert TYPICAL.separate(optical_density(restained, glass)) == pytest.approx(amounts, abs=0.03)


@pytest.mark.parametrize("change", ["counterstain", "chromogen", "lamp", "frame", "scale-bar"])
def test_a_drawn_field_scores_alike_after_a_change(change):
    field = Field("drawn", ihc(size=512, sheet=True).rgb, 0.5)
    clean, changed = (
        hemalum.score(rgb, mpp=0.5, cells="all") for rgb in (field.rgb, field.changed(change))
    )
    assert changed.percent_positive == pytest.approx(clean.percent_positive, abs=1.5)
    assert changed.h_score == pytest.approx(clean.h_score, rel=0.1)
    assert changed.count == pytest.approx(clean.count, rel=0.05)

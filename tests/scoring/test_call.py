import numpy as np
import pytest

from hemalum.core.cells import CellTable
from hemalum.scoring.call import FixedCall, fit_call, fit_piece_calls, grades
from hemalum.stains.vectors import DAB, HEMATOXYLIN, unit

COUNTERSTAINS = [HEMATOXYLIN, unit((0.82, 0.5, 0.28)), unit((0.6, 0.72, 0.35))]


def cells(dab, *, blue=0.4, vector=HEMATOXYLIN, haze=0.0, noise=0.005):
    """Nuclei with the given amounts of stain and no shape."""
    rng, count = np.random.default_rng(0), len(dab)
    amount = blue * rng.lognormal(0, 0.25, count)
    density = np.outer(amount, vector) + np.outer(np.add(dab, haze), DAB)
    surround = np.outer(amount / 5, vector) + haze * DAB
    return CellTable.of(density=density + rng.normal(0, noise, (count, 3)), surround=surround)


@pytest.mark.parametrize("vector", COUNTERSTAINS)
@pytest.mark.parametrize("blue", [0.08, 0.4, 1.6])
@pytest.mark.parametrize("haze", [0, 0.3])
def test_no_brown_in_the_nuclei_is_no_positives(vector, blue, haze):
    sample = cells(np.zeros(500), blue=blue, vector=vector, haze=haze)
    assert fit_call(sample)(sample).mean() < 0.01


def test_one_brown_population_is_not_split_however_wide():
    sample = cells(np.linspace(0.2, 3, 500), blue=0.3)
    assert fit_call(sample)(sample).all()


@pytest.mark.parametrize("vector", COUNTERSTAINS)
@pytest.mark.parametrize(("blue", "dab"), [(0.1, 0.15), (0.4, 0.25), (0.4, 1.5), (0.9, 0.8)])
def test_weak_and_strong_batches_give_the_same_call(vector, blue, dab):
    truth = np.arange(600) % 3 == 0
    sample = cells(truth * dab, blue=blue, vector=vector)
    assert (fit_call(sample)(sample) == truth).mean() > 0.99


def test_a_weak_tumor_is_positive_but_stays_weak():
    sample = cells(np.repeat([0, 0.25], 200), blue=0.3)
    assert np.bincount(grades(sample, fit_call(sample))).tolist() == [200, 200]


def test_grades_at_their_cuts():
    sample = cells([0.199, 0.201, 0.399, 0.401, 0.599, 0.601], noise=0)
    assert grades(sample, FixedCall(0.2)).tolist() == [0, 1, 1, 2, 2, 3]
    assert grades(sample, FixedCall(0.3), (0.5, 0.9)).tolist() == [0, 0, 1, 1, 2, 2]


def test_a_strong_control_does_not_hide_the_weak_tumor_beside_it():
    dab = np.repeat([0, 2.0, 0, 0.25], 300)
    sample = cells(dab, blue=0.3).with_columns(x=np.repeat([1, 2], 600))
    assert (fit_piece_calls(sample, lambda nuclei: nuclei.x)(sample) == (dab > 0)).all()


def test_hematoxylin_that_clips_to_black_is_not_dab():
    sample = cells(np.zeros(200), blue=5)
    sample.density[:] = sample.density.clip(max=2.3)
    assert not fit_call(sample)(sample).any()


def test_blue_black_is_dab_only_with_a_brown_rim():
    sample = cells(np.repeat([0, 1.2], 100), blue=0.12)
    sample.density[:2] = 1.3, 1.5, 0.95
    sample.surround[:2] = (0.03, 0.04, 0.08), (0.08, 0.07, 0.04)
    assert fit_call(sample)(sample)[:2].tolist() == [True, False]


def test_shade_does_not_move_the_call():
    truth = np.arange(600) % 3 == 0
    lit = cells(0.15 * truth, blue=0.2, vector=COUNTERSTAINS[1])
    shade = np.linspace(0, 0.35, 600)[:, None]
    sample = lit.with_columns(density=lit.density + shade, surround=lit.surround + shade)
    assert np.array_equal(fit_call(sample)(sample), truth)


def test_gray_dust_over_blue_nuclei_is_not_brown():
    clean = cells(np.zeros(500), blue=0.3, vector=COUNTERSTAINS[1])
    dust = (np.arange(500) % 10 == 0)[:, None] * np.linspace(0.4, 1.2, 500)[:, None]
    sample = clean.with_columns(density=clean.density + dust)
    assert not fit_call(sample)(sample).any()


def test_a_strong_control_does_not_erase_a_small_weak_biopsy():
    strong, weak = np.arange(900) % 2 * 2.0, (np.arange(80) % 4 == 0) * 0.15
    sample = cells(np.append(strong, weak), blue=0.3)
    calls = fit_piece_calls(sample, lambda _: np.repeat([1, 2], [900, 80]))
    assert np.array_equal(calls(sample)[900:], weak > 0)

import numpy as np
import pytest

from hemalum.core.cells import CellTable
from hemalum.scoring.call import FixedCall, fit_call, fit_piece_calls, grades
from hemalum.scoring.quality import brown_is_outside
from hemalum.stains.immunostain import FAST_RED, Stains, fit_stains
from hemalum.stains.vectors import DAB, HEMATOXYLIN, unit

BLUE, CYAN, VIOLET = unit((0.82, 0.5, 0.28)), unit((0.9, 0.42, 0.1)), unit((0.55, 0.79, 0.27))
COUNTERSTAINS = [HEMATOXYLIN, BLUE, CYAN, VIOLET]


def cells(amounts, *, blue=0.4, vector=HEMATOXYLIN, chromogen=DAB, haze=0.0, noise=0.005):
    """Nuclei with the given amounts of chromogen and no shape."""
    rng, count = np.random.default_rng(0), len(amounts)
    counterstain = np.outer(blue * rng.lognormal(0, 0.25, count), vector)
    own = counterstain + np.outer(amounts, chromogen) + rng.normal(0, noise, (count, 3))
    around = np.outer(haze * np.ones(count), chromogen)
    return CellTable.of(
        density=own + around, _pale=0.75 * own + around, surround=counterstain / 5 + around
    )


def darkened(sample, inside, pale, around):
    """The same nuclei with densities added."""
    added = {"density": inside, "_pale": pale, "surround": around}
    return sample.with_columns(**{name: sample[name] + more for name, more in added.items()})


def called(sample):
    return fit_call(sample, fit_stains(sample.density))(sample)


@pytest.mark.parametrize("vector", COUNTERSTAINS)
@pytest.mark.parametrize("blue", [0.08, 0.4, 1.6])
@pytest.mark.parametrize("haze", [0, 0.3])
def test_no_brown_in_the_nuclei_is_no_positives(vector, blue, haze):
    assert not called(cells(np.zeros(500), blue=blue, vector=vector, haze=haze)).any()


@pytest.mark.parametrize("chromogen", [DAB, FAST_RED])
def test_one_stained_population_is_not_split_however_wide(chromogen):
    assert called(cells(np.linspace(0.2, 3, 500), blue=0.2, chromogen=chromogen)).mean() > 0.99


@pytest.mark.parametrize("vector", COUNTERSTAINS)
@pytest.mark.parametrize("chromogen", [DAB, FAST_RED])
@pytest.mark.parametrize(("blue", "dab"), [(0.05, 0.1), (0.4, 0.25), (0.4, 1.5), (0.9, 0.8)])
def test_weak_and_strong_batches_give_the_same_call(vector, chromogen, blue, dab):
    truth = np.arange(600) % 3 == 0
    sample = cells(truth * dab, blue=blue, vector=vector, chromogen=chromogen)
    assert (called(sample) == truth).mean() > 0.98


def test_grades_at_their_cuts():
    sample = cells([0.199, 0.201, 0.399, 0.401, 0.599, 0.601], noise=0)
    assert grades(sample, FixedCall(0.2)).tolist() == [0, 1, 1, 2, 2, 3]
    assert grades(sample, FixedCall(0.3), (0.5, 0.9)).tolist() == [0, 0, 1, 1, 2, 2]


@pytest.mark.parametrize("biopsy", [80, 600])
def test_a_strong_control_does_not_hide_the_weak_tumor_beside_it(biopsy):
    amounts = np.append(np.arange(900) % 2 * 2.0, (np.arange(biopsy) % 4 == 0) * 0.18)
    sample = cells(amounts, blue=0.3)
    calls = fit_piece_calls(
        sample, lambda cells: fit_call(cells, Stains()), lambda _: np.repeat([1, 2], [900, biopsy])
    )
    assert np.array_equal(calls(sample), amounts > 0)


def test_hematoxylin_that_clips_to_black_is_not_dab():
    sample = cells(np.zeros(200), blue=3.5)
    clipped = {name: sample[name].clip(max=2.3) for name in ("density", "_pale")}
    assert not called(sample.with_columns(**clipped)).any()


def test_blue_black_is_dab_only_with_a_brown_rim():
    sample = cells(np.repeat([0, 1.2], 100), blue=0.12)
    sample.density[:2], sample["_pale"][:2] = (1.5, 1.5, 0.85), (1.1, 1.1, 0.55)
    sample.surround[:2] = (0.03, 0.04, 0.08), (0.08, 0.07, 0.04)
    assert called(sample)[:2].tolist() == [True, False]


def test_shade_does_not_move_the_call():
    truth = np.arange(600) % 3 == 0
    shade = np.linspace(0, 0.35, 600)[:, None]
    lit = cells(0.15 * truth, blue=0.2, vector=BLUE)
    shaded = darkened(lit, shade, shade, shade)
    assert np.array_equal(fit_call(shaded, Stains(tuple(BLUE)))(shaded), truth)


@pytest.mark.parametrize("color", [(1, 1, 1), (0.8, 1, 1.2)], ids=["black", "dark brown"])
def test_grains_of_pigment_over_blue_nuclei_are_not_stain(color):
    grains = np.outer((np.arange(500) % 10 == 0) * np.linspace(0.1, 0.45, 500), color)
    clean = cells(np.zeros(500), blue=0.3, vector=BLUE)
    assert not called(darkened(clean, grains, 0.35 * grains, 0.1 * grains)).any()


def test_pale_gray_cells_on_a_negative_slide_are_not_stain():
    gray = (np.arange(500) % 5 == 0)[:, None] * 0.09
    assert not called(darkened(cells(np.zeros(500), blue=0.12), gray, 0.8 * gray, 0)).any()


@pytest.mark.parametrize("chromogen", [DAB, FAST_RED])
@pytest.mark.parametrize(
    ("positive", "ringed", "haze", "outside"),
    [
        (0, 0, 0, False),
        (0, 5, 0.4, False),
        (0, 50, 0.3, True),
        (10, 500, 0.4, True),
        (40, 500, 0.2, False),
        (500, 500, 0.5, False),
    ],
)
def test_a_marker_is_nuclear_unless_the_rings_outweigh_the_nuclei(
    chromogen, positive, ringed, haze, outside
):
    rows = np.arange(500)
    sample = cells(1.0 * (rows < positive), chromogen=chromogen, haze=haze * (rows < ringed))
    assert brown_is_outside(sample, Stains(chromogen=tuple(chromogen))) == outside

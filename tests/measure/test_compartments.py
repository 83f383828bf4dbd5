import numpy as np
import pytest
import shapely

from hemalum.io.models import load_model
from hemalum.measure.chromogen import holds_chromogen, stain_table
from hemalum.measure.compartments import Compartments
from hemalum.measure.nuclei import measure
from hemalum.measure.rays import BLUR, DIRECTIONS, GROUND, RIM, cast_rays, read_levels, read_ridges
from hemalum.models.membrane import LENGTH, PLACES, RAYS, START, STEP
from hemalum.models.nuclei.model import NucleusMap
from hemalum.scenes.stained import BLUE, GLASS
from hemalum.stains.density import optical_density
from hemalum.stains.immunostain import Stains
from hemalum.stains.vectors import DAB

STAINS, WHITE = Stains(tuple(BLUE), tuple(DAB)), tuple(GLASS)


def lit(density):
    return (GLASS * 10**-density).round().astype(np.uint8)


def one_cell(*, arc=1.0, radius=16, cytoplasm=0.0, color=DAB, left=40):
    """A nucleus of 4 µm radius in a ring of `radius` pixels, whose middle is 2 µm to its right."""
    y, x = np.indices((80, 80)) + 0.5
    nucleus, away = np.hypot(x - left, y - 40) < 8, np.hypot(x - left - 4, y - 40)
    turn = np.arctan2(y - 40, x - left) / (2 * np.pi) + 0.5
    brown = 0.6 * np.exp(-(((away - radius) / 1.3) ** 2)) * (turn <= arc)
    brown += cytoplasm * (away < radius) * ~nucleus
    rgb = lit(0.4 * nucleus[..., None] * BLUE + brown[..., None] * color)
    found = NucleusMap(*[nucleus.astype(np.float32)] * 2)
    tile = measure(nucleus.astype(np.int32), rgb, found, WHITE, mpp=0.5)
    return tile.measured([Compartments(load_model("membrane"), STAINS)]).cells


@pytest.mark.parametrize("radius", [14, 18, 22])
def test_the_outline_follows_the_ridge_and_not_a_fixed_ring(radius):
    cell = one_cell(radius=radius)
    assert np.hypot(*(cell.cell_outlines.row(0) - (44, 40)).T) == pytest.approx(radius, abs=1.3)
    assert cell.membrane_completeness > 0.9 and cell.cytoplasm_od < 0.03
    assert cell.membrane_od == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize("cytoplasm", [0, 0.25])
@pytest.mark.parametrize("arc", [0, 0.3, 0.6, 1])
def test_completeness_is_the_stained_share_whatever_the_cytoplasm(arc, cytoplasm):
    cell = one_cell(arc=arc, cytoplasm=cytoplasm)
    assert cell.membrane_completeness == pytest.approx(arc, abs=0.12)
    assert cell.cytoplasm_od == pytest.approx(cytoplasm, abs=0.04)


def test_gray_is_no_stain():
    cell = one_cell(color=np.full(3, 0.15), cytoplasm=0.6)
    assert cell.membrane_completeness < 0.2 and cell.cytoplasm_od < 0.04
    colors = lit(np.array([[0.3 * DAB, 0.1 * DAB, 0.9 * BLUE, [0.32, 0.3, 0.3]]]))
    assert holds_chromogen(colors, WHITE, STAINS).tolist() == [[True, False, False, False]]


def test_a_cell_at_the_border_stays_in_the_image_and_is_judged_by_what_is_seen():
    cell = one_cell(left=5)
    outline = shapely.Polygon(cell.cell_outlines.row(0))
    assert outline.is_valid and outline.bounds[0] > -0.01
    assert cell.membrane_completeness > 0.85


@pytest.mark.parametrize("seed", range(3))
def test_the_kernels_match_the_plain_version(seed):
    rng = np.random.default_rng(seed)
    rgb, labels = rng.integers(20, 250, (40, 50, 3), np.uint8), np.zeros((40, 50), np.int32)
    labels[10:22, 4:15], labels[14:30, 24:33] = 1, 2
    center, mpp = rng.uniform((7, 13), (12, 19)), rng.uniform(0.4, 0.6)
    rays = cast_rays(rgb, labels, center[None], stain_table(WHITE, STAINS), mpp)
    border = rng.choice(PLACES, (1, RAYS))
    levels = read_levels(rays, border, np.ones(border.shape, bool))
    ridges = np.stack(read_ridges(rays, border)[:3])[:, 0]
    amounts = np.pad(STAINS.separate(optical_density(rgb, WHITE))[..., 1], 90)
    for ray, at in enumerate(border[0]):
        path = center + np.arange(-START, 60)[:, None] * DIRECTIONS[ray] * STEP / mpp
        x, y = np.floor(path).astype(int).T + 90
        met = np.pad(labels, 90, constant_values=9)[y, x][START:]
        edge = np.argmax(met != 1)
        amount = amounts[y, x][edge : edge + LENGTH]
        assert rays.edge[0, ray] == edge - 0.5
        assert rays.gap[0, ray] == min(np.argmax(met[edge:] > 1), LENGTH - START)
        assert rays.amount[0, ray] == pytest.approx(amount, abs=1e-5)
        top = at - 1 + amount[at - 1 : at + 2].argmax()
        flanks = amount[max(top - 3, 0) : top + 1].min(), amount[top : top + 4].min()
        if amount[top] > max(amount[at], *np.sort(amount[at - 1 : at + 2])[:2]):  # no tie
            assert ridges[:, ray] == pytest.approx(
                [top, amount[top], amount[top] - max(flanks)], abs=1e-5
            )
        inside = amount[START + 1 : at - BLUR] if at - BLUR > START + 1 else amount[max(at - 3, 1)]
        plain = {
            "border": (amount[at] + amount[[at - 1, at + 1]].max()) / 2,
            "cytoplasm": inside.mean(),
            "outline": amount[START - 1 : START + 2].mean(),
            "rim": amount[START - RIM : START + RIM].max(),
            "ground": amount[GROUND : GROUND + 4].mean(),
        }
        assert {k: getattr(levels, k)[0, ray] for k in plain} == pytest.approx(plain, abs=1e-5)

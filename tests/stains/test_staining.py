import numpy as np
import pytest

import hemalum
from benchmarks.artifacts import SETS, read_fields
from hemalum.pipeline.survey import find_tissue
from hemalum.slides.reader import open_slide
from hemalum.stains.vectors import DAB, HEMATOXYLIN, separate_stains
from tests.commands import glass, he, ihc

HE_SETS = ("monuseg", "cpm15", "glas", "adp-tissue")


def stain(rgb, mpp=0.5):
    return find_tissue(open_slide(rgb, mpp=mpp)).stain


def painted(scene, nuclei, rest):
    """A scene's nuclei and the rest of its tissue in other densities."""
    gray = -np.log10(scene.rgb.mean(axis=2, keepdims=True) / 244).clip(max=0)
    hue = np.where(scene.nuclei[..., None] > 0, nuclei, rest)
    return (244 * 10 ** -(gray * hue)).astype(np.uint8)


def test_mixes_separate_into_their_amounts():
    amounts = np.random.default_rng(0).uniform(0, 2, (500, 2))
    density = amounts @ np.stack([HEMATOXYLIN, DAB])
    assert separate_stains(density, HEMATOXYLIN, DAB) == pytest.approx(amounts, abs=1e-5)


def test_drawn_scenes():
    assert stain(he(size=256).rgb) == ("H&E", "H&E")
    assert stain(ihc(size=256).rgb) == ("H-DAB", "DAB")
    assert stain(ihc(size=256, share=0).rgb).staining == "H-DAB"
    assert stain(glass()) == ("unclear", None)


@pytest.mark.parametrize(
    ("names", "changes", "expected"),
    [
        (HE_SETS, ["lamp"], "H&E"),
        (SETS, ["lamp", "counterstain", "chromogen"], "H-DAB"),
    ],
)
def test_real_sets_under_any_lamp_and_in_any_hue(data, names, changes, expected):
    for field in (field for name in names for field in read_fields(data / name)):
        assert stain(field.rgb, field.mpp).staining == expected, field.name
        small = field._replace(rgb=field.rgb[::2, ::2], mpp=2 * field.mpp)
        for change in changes:
            assert stain(small.changed(change), small.mpp).likeliest == expected, field.name


@pytest.mark.parametrize("lamp", [(1, 0.9, 0.97), (1, 0.85, 1), (1, 0.95, 0.75)])
def test_a_pink_or_yellow_lamp_is_not_eosin(lamp):
    def photograph(scene):
        noise = np.random.default_rng(0).normal(0, 6, scene.rgb.shape)
        return (scene.rgb * np.array(lamp) + noise).clip(0, 255).astype(np.uint8)

    assert stain(photograph(ihc(size=256, sheet=True))).staining == "H-DAB"
    assert stain(photograph(he(size=256, sheet=True))).staining == "H&E"


@pytest.mark.parametrize("command", [hemalum.find_nuclei, hemalum.segment])
def test_red_and_blue_swapped_is_flagged(command):
    result = command(he(size=256).rgb[..., ::-1], mpp=0.5)
    assert any("red and blue swapped" in check for check in result.checks)


def test_a_trichrome_is_flagged():
    scene = he(size=512, sheet=True)
    rgb = painted(scene, (0.9, 1.2, 0.9), (0.35, 1.5, 1.1))
    rgb[:, 256:] = painted(scene, (0.9, 1.2, 0.9), (1.7, 1.0, 0.35))[:, 256:]
    assert "trichrome" in stain(rgb).checks()[0]

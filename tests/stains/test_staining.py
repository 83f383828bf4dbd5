import numpy as np
import pytest

from hemalum.pipeline.survey import find_tissue
from hemalum.pipeline.tiles import sample_patches
from hemalum.slides.reader import open_slide
from hemalum.stains.staining import recognize_staining, stained_density
from hemalum.stains.vectors import DAB, HEMATOXYLIN, is_green_ink, separate_stains
from tests.commands import glass, he, ihc, rows


def staining(source, mpp):
    slide = open_slide(source, mpp=mpp)
    tissue = find_tissue(slide)
    return recognize_staining(stained_density(sample_patches(slide, tissue), tissue.glass, mpp))


def test_mixes_separate_into_their_amounts_and_are_never_ink():
    amounts = np.random.default_rng(0).uniform(0, 2, (500, 2))
    density = amounts @ np.stack([HEMATOXYLIN, DAB])
    assert separate_stains(density, HEMATOXYLIN, DAB) == pytest.approx(amounts, abs=1e-5)
    assert not is_green_ink(*density.T).any()
    assert is_green_ink(*-np.log10(np.array([[30], [150], [140]]) / 245)).all()


def test_drawn_scenes():
    assert staining(he(size=256).rgb, 0.5) == "H&E"
    assert staining(ihc(size=256).rgb, 0.5) == "H-DAB"
    assert staining(ihc(size=256, share=0).rgb, 0.5) == "H-DAB"
    assert staining(glass(), 0.5) == "unclear"


@pytest.mark.parametrize(
    ("name", "expected"),
    [(name, "H&E") for name in ("monuseg", "cpm15", "glas", "adp-tissue")]
    + [(name, "H-DAB") for name in ("bcdata", "deepliif-sample", "tmarker-prostate")],
)
def test_real_sets(data, name, expected):
    for row in rows(data / name / "index.csv"):
        path = next((data / name / "images").glob(row["id"] + ".*"))
        assert staining(path, float(row["mpp"])) == expected, row["id"]


@pytest.mark.parametrize("lamp", [(1, 0.9, 0.97), (1, 0.85, 1)])
def test_a_pink_lamp_is_not_eosin(lamp):
    def photograph(scene):
        noise = np.random.default_rng(0).normal(0, 6, scene.rgb.shape)
        return (scene.rgb * np.array(lamp) + noise).clip(0, 255).astype(np.uint8)

    assert staining(photograph(ihc(size=256, sheet=True)), 0.5) == "H-DAB"
    assert staining(photograph(he(size=256, sheet=True)), 0.5) == "H&E"

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image

import hemalum
from hemalum.pipeline import areas
from hemalum.pipeline.labels import LazyLabels
from tests.commands import glass, he, ihc


def test_a_drawn_core_gets_its_known_classes():
    scene = he()
    result = hemalum.segment(scene.rgb, mpp=scene.mpp)
    assert result.classes == ("nuclei", "eosinophilic", "lumen", "blood")
    for value, share in ((0, 0.98), (1, 0.95), (2, 0.95), (3, 0.8), (4, 0.7)):
        assert (result.labels[scene.components == value] == value).mean() > share
    assert sum(result.shares.values()) == pytest.approx(1, abs=1e-5)
    pixels = (result.labels == 1).sum()
    assert result.figures["nuclei_area_px"] == pixels
    assert result.figures["nuclei_area_mm2"] == pytest.approx(pixels * 0.25e-6)
    assert result._repr_png_().startswith(b"\x89PNG")


def test_without_a_pixel_size_areas_are_only_in_pixels():
    figures = hemalum.segment(he(size=256).rgb).figures
    assert figures["nuclei_area_mm2"] is None and figures["nuclei_area_px"] > 0


def test_blank_glass_is_not_analyzed():
    result = hemalum.segment(glass((236, 226, 238)))
    assert not result.labels.any()
    assert set(result.shares.values()) == {None}


def test_ihc_is_refused():
    with pytest.raises(hemalum.HemalumError, match="looks like IHC"):
        hemalum.segment(ihc(size=256).rgb)


def test_ink_is_not_analyzed_and_leaves_the_rest_alone():
    clean = he().rgb
    inked = cv2.line(clean.copy(), (0, 300), (1024, 500), (30, 140, 110), 90)
    under = (inked != clean).any(axis=2)
    before, after = hemalum.segment(clean).labels, hemalum.segment(inked).labels
    assert not after[under].any()
    away = cv2.dilate(under.view("u1"), np.ones((61, 61))) == 0
    assert (after > 0)[away & (before > 0) & (before != 3)].mean() > 0.99
    assert (before == after)[away & (after > 0)].mean() > 0.995


def test_a_slide_is_lazy_and_equals_its_file_on_any_cores(tmp_path, monkeypatch):
    monkeypatch.setattr(areas, "TILE", 512)
    rgb = he().rgb[:1000, :900]
    tifffile.imwrite(tmp_path / "slide.tif", rgb, tile=(256, 256))
    whole = hemalum.segment(rgb).labels
    for workers in (1, 3):
        result = hemalum.segment(tmp_path / "slide.tif", workers=workers)
        result.save(tmp_path)
        assert np.array_equal(tifffile.imread(tmp_path / "components.ome.tif"), whole)
    assert isinstance(result.labels, LazyLabels)
    for key in (np.s_[100:700:3, ::-2], np.s_[5], np.s_[-1, 7], np.s_[9:9], np.s_[..., 3]):
        assert np.array_equal(result.labels[key], whole[key])
    assert np.array_equal(result.labels == 1, whole == 1)


def test_nuclei_in_purple_cytoplasm_are_found(data):
    (path,) = (data / "adp-tissue/images").glob("*P2_crop_129*")
    found = hemalum.find_nuclei(path, mpp=1.21).labels > 0
    labels = hemalum.segment(path).labels
    assert (labels[found] == 1).mean() > 0.25 and found[labels == 1].mean() > 0.8


def read(data, name):
    (path,) = data.glob(name)
    return np.array(Image.open(path).convert("RGB"))


def shares(rgb, mpp=0.25):
    return hemalum.segment(rgb, mpp=mpp).shares


@pytest.mark.parametrize("name", ["01_1", "03_3"])
def test_pale_collagen_is_eosinophilic_with_or_without_glass_and_as_a_jpeg(data, name):
    rgb = read(data, f"tnbc/images/{name}.png")
    clean = shares(rgb)
    assert clean["eosinophilic"] > 0.8
    jpeg = cv2.imdecode(cv2.imencode(".jpg", rgb, (cv2.IMWRITE_JPEG_QUALITY, 75))[1], -1)
    for changed in (np.hstack([rgb, glass(243, 512, 1)]), jpeg):
        assert shares(changed) == pytest.approx(clean, abs=0.05)


def test_dense_eosin_is_not_blood_and_pale_stroma_is_not_lumen(data):
    assert shares(read(data, "adp-tissue/images/PP2_crop_2663.*"), 1.21)["blood"] < 0.13
    assert shares(read(data, "adp-tissue/images/P2_crop_129.*"), 1.21)["lumen"] < 0.2


def test_keratin_does_not_swell_the_share_of_nuclei(data):
    found = hemalum.segment(data / "formats/slides/CMU-1-Small-Region.svs")
    assert 0.06 < found.shares["nuclei"] < 0.12 and not found.checks


def test_doubtful_images_are_flagged_and_a_wrong_pixel_size_loses_no_nuclei(data):
    rgb = read(data, "monuseg/images/TCGA-18-*")[:600, :600]
    clean = hemalum.segment(rgb, mpp=0.25)
    assert not clean.checks
    for changed, cause in ((rgb[..., ::-1], "swapped"), (cv2.blur(rgb, (17, 17)), "focus")):
        assert cause in " ".join(hemalum.segment(changed, mpp=0.25).checks)
    for mpp in (0.025, 2.5):
        wrong = hemalum.segment(rgb, mpp=mpp)
        assert "pixel size" in " ".join(wrong.checks)
        assert wrong.shares == pytest.approx(clean.shares, abs=0.1)

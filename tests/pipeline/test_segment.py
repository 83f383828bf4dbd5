import cv2
import numpy as np
import pytest
import tifffile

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

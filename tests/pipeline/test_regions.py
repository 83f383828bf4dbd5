import numpy as np
import pytest
import shapely
import tifffile

import hemalum
from hemalum.core.arrays import Box
from hemalum.core.geometry import rasterize
from hemalum.core.palette import class_colors
from hemalum.metrics.pixels import dice
from hemalum.pipeline import region_map
from tests.commands import ihc
from tests.datasets import nest_dataset, nests, write_image


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = nest_dataset(tmp_path_factory.mktemp("nests"), truth="annotations")
    return hemalum.train("regions", folder, hold_out=False).model


def test_another_stain_and_pixel_size(model):
    rgb, mask, _ = nests(7)
    pale = (255 * (rgb / 255) ** (0.5, 0.7, 0.6)).astype(np.uint8).repeat(3, 0).repeat(3, 1)
    regions = hemalum.find_regions(pale, model, mpp=1 / 3)
    assert regions.classes == {0: "Other", 1: "Tumor"}
    assert dice(regions.labels[1::3, 1::3] == 1, mask) > 0.93
    assert regions.shares["Tumor"] == pytest.approx(mask.mean(), abs=0.03)


def test_a_field_of_stroma_has_no_tumor_and_glass_has_nothing(model):
    stroma = nests(1, size=640)[0][:90]
    assert hemalum.find_regions(stroma, model, mpp=1).shares["Tumor"] < 0.05
    glass = hemalum.find_regions(np.full((99, 70, 3), 240, np.uint8), model, mpp=1)
    assert (glass.labels == 255).all()
    assert glass.shares["Tumor"] is None


def test_tiles_leave_no_seams(model, monkeypatch):
    rgb = nests(3, size=450)[0]
    whole = hemalum.find_regions(rgb, model, mpp=0.9).labels
    monkeypatch.setattr(region_map, "TILE", 128)
    assert (hemalum.find_regions(rgb, model, mpp=0.9, workers=2).labels == whole).all()


def test_an_unknown_pixel_size_is_estimated_or_else_assumed_and_said(model):
    rgb, truth, _ = nests(7)
    result = hemalum.find_regions(rgb, model)
    assert ((result.labels == 1) == truth).mean() > 0.9
    assert result.figures["analyzed_area_mm2"] is None
    assert "took it for the 1 µm" in hemalum.find_regions(np.full_like(rgb, 240), model).checks[-1]


def test_the_files_agree_with_each_other_and_serve_as_within(model, tmp_path):
    rgb = nests(7)[0]
    rgb[:, :70] = 245
    image = write_image(tmp_path / "a.png", rgb)
    hemalum.find_regions(image, model, mpp=1).save(tmp_path / "out")
    labels = tifffile.imread(tmp_path / "out" / "regions.ome.tif")
    assert np.unique(labels).tolist() == [0, 1, 255]
    drawn = hemalum.read_annotations(tmp_path / "out" / "regions.geojson")
    tumor = shapely.union_all([a.geometry for a in drawn if a.class_name == "Tumor"])
    assert dice(rasterize(tumor, Box(0, 0, 256, 256)), labels == 1) > 0.985
    counts = [
        hemalum.find_nuclei(image, mpp=1, within=within).count
        for within in (model, tmp_path / "out" / "regions.ome.tif", labels == 1)
    ]
    assert counts[0] == counts[1] == counts[2] > 30


def test_a_model_of_another_stain_is_flagged(model):
    assert model.staining == "H&E"
    result = hemalum.score(ihc(size=256).rgb, mpp=0.5, within=model)
    assert any("trained on H&E, but this looks like H-DAB" in check for check in result.checks)


def test_tumor_and_stroma_keep_their_colors_whatever_their_numbers():
    colors = class_colors(["Other", "Fat", "Stroma", "tumour"], background=0)
    assert (colors[3], colors[2]) == ((230, 159, 0), (0, 158, 115))
    assert len(set(colors)) == 4

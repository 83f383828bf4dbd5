import json

import numpy as np
import pytest
import shapely
import tifffile
from scipy.spatial import KDTree

import hemalum
from hemalum.io import nucleus_store
from hemalum.metrics.objects import object_scores
from hemalum.pipeline import detection
from tests.commands import glass, he, ihc, rows

MODELS = ["network", "dictionary"]


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("scene", [he(size=512), ihc(size=512), ihc(size=700, mpp=0.3)])
def test_drawn_nuclei_are_found(scene, model):
    result = hemalum.find_nuclei(scene.rgb, mpp=scene.mpp, model=model)
    assert result.labels.shape == scene.nuclei.shape
    assert object_scores(scene.nuclei, result.labels).f1 > (0.9 if model == "network" else 0.7)
    assert np.array_equal(np.unique(result.labels)[1:], result.nuclei["id"])


@pytest.mark.parametrize("model", MODELS)
def test_a_sheet_across_four_tiles_counts_as_in_one(monkeypatch, model):
    rgb = ihc(size=768, sheet=True).rgb
    whole = hemalum.find_nuclei(rgb, mpp=0.5, model=model)
    monkeypatch.setattr(detection, "TILE", 384)
    monkeypatch.setattr(nucleus_store, "IN_MEMORY_BYTES", 1000)
    one, three = (hemalum.find_nuclei(rgb, mpp=0.5, model=model, workers=n) for n in (1, 3))
    assert one.count == pytest.approx(whole.count, rel=0.01)
    assert not KDTree(one.nuclei[["x", "y"]]).query_pairs(2)
    assert object_scores(whole.labels, one.labels).pq > 0.98
    assert one.nuclei.equals(three.nuclei) and np.array_equal(one.labels, three.labels)


@pytest.mark.parametrize("level", [0, 255])
def test_padding_adds_no_nuclei(level):
    rgb = ihc(size=384, sheet=True).rgb
    padded = np.pad(rgb, ((0, 203), (0, 101), (0, 0)), constant_values=level)
    alone, found = (hemalum.score(each, mpp=0.5, cells="all") for each in (rgb, padded))
    assert found.count == pytest.approx(alone.count, rel=0.02)
    assert found.percent_positive == pytest.approx(alone.percent_positive, abs=1)


def test_blank_glass_has_no_nuclei_with_or_without_a_pixel_size():
    for mpp in (0.5, None):
        result = hemalum.find_nuclei(glass((225, 230, 215)), mpp=mpp)
        assert result.count == 0 and not result.labels.any()
        assert {"id", "x", "y"} <= set(result.nuclei.columns)
        assert result.checks == ["No tissue was found."]


@pytest.mark.parametrize(("mpp", "cause"), [(4, "4 µm are too coarse"), (0.00025, "finer than")])
def test_impossible_pixel_sizes_are_refused(mpp, cause):
    with pytest.raises(hemalum.HemalumError, match=cause):
        hemalum.find_nuclei(he(size=256).rgb, mpp=mpp)


@pytest.mark.parametrize("shape", [(1, 1), (3, 200), (33, 17)])
def test_tiny_images(shape):
    result = hemalum.score(ihc(size=256, sheet=True).rgb[: shape[0], : shape[1]], mpp=0.25)
    assert result.labels.shape == shape
    assert result._repr_png_().startswith(b"\x89PNG")


def test_the_three_files_tell_of_the_same_nuclei(tmp_path):
    scene = ihc(size=700, mpp=0.3)
    result = hemalum.score(scene.rgb, mpp=0.3)
    result.save(tmp_path, labels=True)
    table = rows(tmp_path / "nuclei.csv")
    features = json.loads((tmp_path / "nuclei.geojson").read_text())["features"]
    assert list(table[0]) == list(result.nuclei.columns)
    assert np.array_equal(tifffile.imread(tmp_path / "nuclei.tif"), result.labels)
    for row, feature in zip(table, features, strict=True):
        outline = shapely.geometry.shape(feature["geometry"])
        assert outline.is_valid
        assert outline.centroid.coords[0] == pytest.approx(
            (float(row["x"]), float(row["y"])), abs=0.1
        )
        assert outline.area * 0.09 == pytest.approx(float(row["area_um2"]), rel=0.01)
        assert (
            feature["properties"]["classification"]["name"]
            == f"{row['type']}: {row['class']}".title()
        )


def test_within_a_polygon_with_a_hole_counts_exactly_the_centroids_inside(monkeypatch):
    monkeypatch.setattr(detection, "TILE", 256)
    rgb = ihc(size=768, sheet=True).rgb
    ring = shapely.Point(300, 330).buffer(270).difference(shapely.box(200, 200, 380, 400))
    everything, result = (hemalum.score(rgb, mpp=0.5, within=each) for each in (None, ring))
    inside = everything.nuclei[shapely.contains_xy(ring, everything.nuclei.x, everything.nuclei.y)]
    columns = ["x", "y", "class"]
    assert result.nuclei[columns].equals(inside[columns].reset_index(drop=True))
    assert result.annotations[0]["nuclei"] == result.count
    assert everything.counted == "tumor cells" != result.counted


def test_green_ink_on_a_real_slide_is_not_counted(data):
    path = data / "formats/slides/CMU-1-Small-Region.svs"
    result = hemalum.find_nuclei(path)
    with hemalum.open_slide(path) as slide:
        rgb = slide.read(slide.bounds()).astype(int)
    # Green, and not the blue fringes that the scanner leaves along dark edges.
    ink = (rgb[..., 1] > rgb[..., 0] + 25) & (rgb[..., 1] > rgb[..., 2] - 10)
    assert ink.sum() > 3000 and result.count > 1500
    labels = np.asarray(result.labels)
    inked = np.bincount(labels[ink], minlength=result.count + 1) / np.bincount(labels.ravel())
    assert inked[1:].max() < 0.5 and (labels[ink] > 0).mean() < 0.02
    assert np.isin(np.asarray(hemalum.segment(path).labels)[ink], (1, 4)).mean() < 0.02

import io
import json
import shutil

import numpy as np
import pandas as pd
import pytest
import tifffile
from PIL import Image

from hemalum.core.arrays import Box
from hemalum.core.errors import UsageError
from hemalum.io.label_pyramid import LabelPyramid
from hemalum.io.nucleus_index import NucleusIndex
from hemalum.io.ome import write_pyramid
from hemalum.pipeline.cell_pictures import heat_colors
from tests.annotator.serving import api_of, he, ihc, run
from tests.commands import save


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("results")
    run(
        "score",
        save(folder / "ihc.png", ihc().rgb),
        "--mpp",
        0.5,
        "--cells",
        "all",
        "-o",
        folder / "scored",
    )
    run("segment", save(folder / "he.png", he().rgb), "--mpp", 0.5, "-o", folder / "segmented")
    return folder


def pixels(response):
    return np.asarray(Image.open(io.BytesIO(response.raise_for_status().content))).astype(int)


def test_tiles_are_the_image_and_end_where_it_does(folder, tmp_path):
    with api_of([folder / "ihc.png"], tmp_path) as api:
        assert np.abs(pixels(api.get("tiles/0/1/0")) - ihc().rgb[:512, 512:]).mean() < 3
        assert pixels(api.get("tiles/1/0/0")).shape == (384, 384, 3)
        assert api.get("tiles/0/2/0").status_code == 400


def test_every_nucleus_is_served_once_with_its_class_and_measures(folder, tmp_path):
    table = pd.read_csv(folder / "scored/ihc/nuclei.csv")
    with api_of([folder / "ihc.png"], tmp_path, results=[folder / "scored"]) as api:
        nuclei, heat = api.get("results").json()[0]["layers"]
        squares = [api.get(f"results/0/outlines/{x}/{y}").json() for x in (0, 1) for y in (0, 1)]
        facts = dict(api.get("results/0/nuclei/7").json()["facts"])
        shades = pixels(api.get("results/0/tiles/heat/1/0/0"))
        dots = pixels(api.get("results/0/tiles/nuclei/1/0/0"))
    rows, classes, outlines = ([v for s in squares for v in s[key]] for key in squares[0])
    assert sorted(rows) == list(range(len(table)))
    assert [nuclei["legend"][c][0].lower() for c in classes] == list(
        (table.type + ": " + table["class"])[rows]
    )
    centers = np.array([np.mean(outline, axis=0) for outline in outlines])
    assert np.abs(centers - table[["x", "y"]].to_numpy()[rows]).max() < 4
    assert facts["id"] == "8"
    assert float(facts["area, µm²"]) == pytest.approx(table.area_um2[7], abs=0.1)
    red, _, blue, opacity = dots[(table.y // 2).astype(int), (table.x // 2).astype(int)].T
    colors = np.array([color for _, color in nuclei["legend"]])[classes][np.argsort(rows)]
    assert ((red == colors[:, 0]) & (blue == colors[:, 2])).mean() > 0.9
    assert (opacity == 255).all() and dots[0, 0, 3] == 0
    record = json.loads((folder / "scored/ihc/result.json").read_text())
    assert dict(heat["legend"]) == record["pictures"][1]["legend"]
    usual = heat_colors(np.array(record["figures"]["percent_positive"]))
    assert np.median(shades[shades[..., 3] > 0, :3], axis=0) == pytest.approx(usual, abs=12)


def test_components_have_the_colors_of_their_legend(folder, tmp_path):
    with api_of([folder / "he.png"], tmp_path, results=[folder / "segmented"]) as api:
        legend = api.get("results").json()[0]["layers"][0]["legend"]
        tile = pixels(api.get("results/0/tiles/components/0/0/0"))
    palette = np.array([(0, 0, 0, 0), *((*color, 255) for _, color in legend)])
    assert (tile == palette[tifffile.imread(folder / "segmented/he/components.ome.tif")]).all()


def test_results_follow_a_moved_file_but_not_its_namesake(folder, tmp_path):
    moved = shutil.copy2(folder / "ihc.png", tmp_path)
    with api_of([moved], tmp_path / "dataset", results=[folder / "scored"]) as api:
        assert len(api.get("results").json()) == 1
    save(tmp_path / "ihc.png", ihc().rgb[::-1])
    with pytest.raises(UsageError, match="no results for these inputs"):
        api_of([moved], tmp_path / "dataset", results=[folder / "scored"]).__enter__()


def test_results_of_a_file_that_was_replaced_are_not_shown(tmp_path):
    image = save(tmp_path / "he.png", he().rgb)
    run("segment", image, "-o", tmp_path / "segmented")
    save(image, he().rgb[::-1])
    with api_of([image], tmp_path / "dataset", results=[tmp_path / "segmented"]) as api:
        (result,) = api.get("results").json()
    assert not result["layers"] and "has changed" in result["headline"]


@pytest.mark.parametrize("change", [lambda t: t[1:], lambda t: t.sort_values("area_px")])
def test_a_table_that_was_edited_is_not_matched_to_the_wrong_outlines(folder, tmp_path, change):
    edited = shutil.copytree(folder / "scored", tmp_path / "scored")
    change(pd.read_csv(edited / "ihc/nuclei.csv")).to_csv(edited / "ihc/nuclei.csv", index=False)
    with api_of([folder / "ihc.png"], tmp_path / "dataset", results=[edited]) as api:
        (result,) = api.get("results").json()
    assert not result["layers"] and "not as the run wrote them" in result["headline"]


def test_the_index_finds_what_a_plain_search_does(folder):
    index, rng = NucleusIndex(folder / "scored/ihc"), np.random.default_rng(0)
    for x, y, width, height in rng.integers([-600, -600, 1, 1], 1200, (100, 4)).tolist():
        inside = (index.x >= x) & (index.x < x + width) & (index.y >= y) & (index.y < y + height)
        assert sorted(index.rows_in(Box(x, y, width, height))) == list(np.flatnonzero(inside))


@pytest.mark.parametrize("downsample", [1, 2, 4, 16])
def test_a_pyramid_of_labels_is_read_without_drift(tmp_path, downsample):
    y, x = np.ogrid[:1500, :4501]
    labels, path = ((x // 64 + y // 64) % 5).astype(np.uint8), tmp_path / "labels.ome.tif"
    tiles = [(Box(0, 0, 4501, 1500), labels)]
    write_pyramid(path, tiles, width=4501, height=1500, mpp=None, kind="labels")
    expected = labels[::downsample, ::downsample]
    assert (LabelPyramid(path).read(Box(0, 0, *expected.shape[::-1]), downsample) == expected).all()

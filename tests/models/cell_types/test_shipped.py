"""The shipped cell types and tumor regions."""

import numpy as np
import pytest

import hemalum
from benchmarks import cell_types
from benchmarks.artifacts import read_fields, shifts
from hemalum.io.models import load_model
from hemalum.metrics.pixels import dice
from hemalum.models.cell_types.planes import of_tile
from hemalum.pipeline import region_map
from hemalum.pipeline.detect import detect
from hemalum.scenes.layout import lay_out
from hemalum.scenes.stained import GLASS
from tests.commands import he, ihc, save, summary
from tests.commands import hemalum as command


def test_what_the_network_sees_of_ihc_does_not_change_with_the_inside_of_a_nucleus():
    finder, rgb, glass = load_model("network"), ihc(size=256).rgb, tuple(GLASS)
    tile = detect(rgb, finder.adapt([], glass)(rgb), finder, glass)
    before = {as_he: of_tile(tile, as_he=as_he) for as_he in (False, True)}
    tile.__dict__["rgb"] = np.where(tile.labels[..., None] > 0, np.uint8([60, 30, 10]), rgb)
    moved = {he: (of_tile(tile, as_he=he) != seen).any(axis=2) for he, seen in before.items()}
    assert moved[False].mean() < 0.02 < 0.1 < moved[True].mean()


@pytest.mark.parametrize("draw", [he, ihc])
def test_cells_in_nests_are_tumor_and_so_are_the_nests(draw):
    scene, layout = draw(size=640), lay_out(np.random.default_rng(0), 640, 0.5, sheet=False)
    cells = hemalum.find_nuclei(scene.rgb, mpp=0.5).nuclei
    nested = layout.nests[cells.y.astype(int), cells.x.astype(int)]
    inside, outside = (cells.tumor_probability[rows].median() for rows in (nested, ~nested))
    assert (cells.type[nested] == "tumor").mean() > 0.9 and inside > outside + 0.1
    assert (cells.tumor_probability[cells.type == "tumor"] > 1 / 3).all()
    regions = hemalum.find_regions(scene.rgb, mpp=0.5)
    assert regions.classes == {0: "Other", 1: "Tumor"} and regions.labels[0, 0] == 255
    assert dice(layout.nests, regions.labels == 1) > 0.85


def test_regions_need_no_model_and_show_no_seams(tmp_path, monkeypatch):
    rgb = he(size=640).rgb
    whole = hemalum.find_regions(rgb, mpp=0.5)
    command("regions", save(tmp_path / "a.png", rgb), "--mpp", 0.5, "-o", tmp_path / "out")
    assert float(summary(tmp_path / "out")["a"]["Tumor_share"]) == whole.shares["Tumor"]
    monkeypatch.setattr(region_map, "TILE", 320)
    assert (hemalum.find_regions(rgb, mpp=0.5).labels == whole.labels).mean() > 0.99


def test_patients_that_it_never_saw(data):
    assert cell_types.tumor_accuracy("brca-m2c") >= 0.85


def test_glands_with_no_training(data):
    assert hemalum.evaluate("regions", data / "glas").means["dice"] >= 0.78


def test_the_marker_does_not_move_the_type(data):
    blue, brown = cell_types.restained_shares("bcdata").mean(axis=0)
    assert abs(brown - blue) <= 3


def test_pen_at_a_fields_edge_does_not_sway_the_types(data):
    fields = list(read_fields(data / "bcdata"))[::2]
    assert np.mean([abs(shifts(field, ["pen"])["pen"].points) for field in fields]) < 2.5

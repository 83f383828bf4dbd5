import json
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
import shapely

import hemalum
from hemalum.core.spec import ModelSpec
from hemalum.pipeline import detection
from tests.commands import ihc

SCENE = ihc(size=512, sheet=True)


@dataclass
class TumorAtTheLeft:
    """Types that a test can know. The shipped model's own are tested with it."""

    edge: float
    classes = ("tumor", "immune", "stromal")
    spec = ModelSpec(1, "", ())

    def adapt(self, staining):
        def types(tile):
            tumor = tile.cells.x < self.edge
            return {"type_index": np.uint8(~tumor), "tumor_probability": np.float32(tumor)}

        return types


@pytest.fixture
def tumor_up_to(monkeypatch):
    return lambda x: monkeypatch.setattr(detection, "shipped_types", lambda: TumorAtTheLeft(x))


def test_tumor_cells_count_by_default_and_every_nucleus_has_a_row(tumor_up_to, tmp_path):
    tumor_up_to(200)
    result, everything = (hemalum.score(SCENE.rgb, mpp=0.5, cells=c) for c in (None, "all"))
    table = result.nuclei
    assert (table.counted == (table.x < 200)).all() and len(table) == everything.count
    assert (result.counted, everything.counted) == ("tumor cells", "all nuclei")
    assert result.percent_positive == pytest.approx(100 * (table.grade[table.counted] > 0).mean())
    assert result.percent_positive_all == everything.percent_positive
    assert result.category is not None and everything.category is None
    assert hemalum.score(SCENE.rgb, mpp=0.5, cells="immune").count == len(table) - result.count

    result.save(tmp_path)
    saved = pd.read_csv(tmp_path / "nuclei.csv")
    for column in ("type", "counted", "at_edge", "piece", "class"):
        assert saved[column].tolist() == table[column].tolist()
    features = json.loads((tmp_path / "nuclei.geojson").read_text())["features"]
    names = [feature["properties"]["classification"]["name"] for feature in features]
    assert names == (table.type.str.title() + ": " + table["class"].str.title()).tolist()


def test_with_too_little_tumor_all_cells_count_unless_tumor_was_asked_for(tumor_up_to):
    tumor_up_to(15)
    result = hemalum.score(SCENE.rgb, mpp=0.5, marker="er")
    assert result.nuclei.counted.all() and result.category is None
    assert "too little tumor" in result.counted and "too little tumor" in " ".join(result.checks)
    asked = hemalum.score(SCENE.rgb, mpp=0.5, cells="tumor")
    assert asked.count == asked.figures["tumor_cells"] < 30
    with pytest.raises(hemalum.UsageError, match="tumor, immune, stromal or all"):
        hemalum.score(SCENE.rgb, mpp=0.5, cells="tumour cells")


def test_an_area_has_its_own_rows_densities_and_edge():
    result = hemalum.find_nuclei(SCENE.rgb, mpp=0.5, within=shapely.box(0, 0, 256, 512))
    table, (_, drawn) = result.nuclei, result.annotations
    assert table.x.max() < 256 and set(table.region) == {drawn["annotation"]}
    assert drawn["analyzed_area_mm2"] == pytest.approx(0.128 * 0.256, rel=0.02)
    density = sum(drawn[f"{name}_per_mm2"] for name in ("tumor", "immune", "stromal"))
    assert density == pytest.approx(len(table) / drawn["analyzed_area_mm2"], rel=1e-3)
    on_border = np.concatenate([result.labels[[0, -1]].ravel(), result.labels[:, 0]])
    assert set(table.id[table.at_edge]) >= set(on_border) - {0}
    assert (np.minimum(table.x, np.minimum(table.y, 512 - table.y))[table.at_edge] < 25).all()


def test_a_function_becomes_a_column(tmp_path):
    def pixels(mask, rgb):
        return mask.sum()

    def red(mask, rgb):
        return rgb[mask, 0].mean()

    scene = ihc(size=400, mpp=0.3)
    result = hemalum.score(scene.rgb, mpp=0.3, measures=[pixels, red])
    for row in result.nuclei.head(20).itertuples():
        own = result.labels == row.id
        assert (row.pixels, row.red) == pytest.approx((own.sum(), scene.rgb[own, 0].mean()))
    result.save(tmp_path)
    assert pd.read_csv(tmp_path / "nuclei.csv").pixels.tolist() == result.nuclei.pixels.tolist()


@pytest.mark.parametrize("name", ["x", "type", "dab_od", "counted"])
def test_a_function_cannot_take_the_name_of_a_column(name):
    def measure(mask, rgb):
        return 1

    measure.__name__ = name
    with pytest.raises(hemalum.UsageError, match="already a column"):
        hemalum.score(ihc(size=256).rgb, mpp=0.5, measures=[measure]).nuclei  # noqa: B018

import sys
import tracemalloc

import geopandas
import numpy as np
import pandas as pd
import pytest

import hemalum
from hemalum.io.exports import read_nuclei, refresh_parquet
from tests import commands
from tests.commands import glass, he, ihc, save


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    """H&E at two pixel sizes, IHC, blank glass, and a file that is gone."""
    folder = tmp_path_factory.mktemp("cohort")
    images = {"007": he(size=256), "fine": he(size=512, mpp=0.25), "brown": ihc(size=256)}
    for name, scene in images.items():
        save(folder / f"{name}.png", scene.rgb)
    save(folder / "blank.png", glass(size=128))
    listed = "007.png,0.5,01\nfine.png,0.25,02\nbrown.png,0.5,02\nblank.png,0.5,03\nx.png,0.5,04"
    (folder / "list.csv").write_text("path,mpp,patient\n" + listed)
    commands.hemalum("nuclei", folder / "list.csv", "--parquet", "-o", folder / "out", status=1)
    return folder / "out"


def test_one_table_for_the_cohort(out):
    results = hemalum.load_results(out)
    assert results.summary.name[0] == "007" and results.summary.patient[0] == "01"
    assert results.nuclei.name.value_counts().to_dict() == dict(
        zip(results.summary.name[:3], results.summary.nuclei[:3], strict=True)
    )
    assert results.nuclei.dab_od.notna().equals(results.nuclei.name == "brown")
    assert list(hemalum.load_results(out, columns=["type"]).nuclei) == ["name", "id", "type"]
    with pytest.raises(hemalum.UsageError, match="no column 'size'; choose from id, x"):
        hemalum.load_results(out, columns=["size"]).iter_nuclei().__next__()
    with pytest.raises(hemalum.HemalumError, match="not a results folder"):
        hemalum.load_results(out / "007")


def test_scanpy_reads_the_cells_back_in_microns(out, tmp_path):
    import scanpy

    results = hemalum.load_results(out)
    results.to_anndata().write_h5ad(tmp_path / "cells.h5ad")
    cells, table = scanpy.read_h5ad(tmp_path / "cells.h5ad"), results.nuclei
    mpp = np.where(table.name == "fine", 0.25, 0.5)[:, None]
    assert np.allclose(cells.obsm["spatial"], table[["x", "y"]] * mpp)
    assert np.allclose(cells[:, "area_um2"].X[:, 0], table.area_um2)
    assert set(cells.obs.patient) == {"01", "02"} and cells.obs_names.is_unique
    assert np.isfinite(cells.X).all() and list(cells.obs.type) == list(table.type)


def test_geopandas_reads_the_outlines_back(out, tmp_path):
    hemalum.load_results(out).to_geopandas().to_parquet(tmp_path / "cells.parquet")
    cells = geopandas.read_parquet(tmp_path / "cells.parquet")
    assert np.allclose(cells.area, cells.area_px, rtol=0.02)
    assert np.allclose(cells.centroid.x, cells.x, atol=0.5)
    own = geopandas.read_file(out / "fine/nuclei.geojson").geometry
    assert list(cells.geometry[cells.name == "fine"]) == list(own)


def test_a_single_result_exports_too(monkeypatch):
    result = hemalum.find_nuclei(he(size=256).rgb, mpp=0.5)
    assert np.allclose(result.to_anndata().obsm["spatial"][:, 1], result.nuclei.y / 2)
    assert np.allclose(result.to_geopandas().area, result.nuclei.area_px, rtol=0.02)
    none = hemalum.find_nuclei(glass(size=128), mpp=0.5)
    assert len(none.to_anndata()) == len(none.to_geopandas()) == 0
    monkeypatch.setitem(sys.modules, "anndata", None)
    with pytest.raises(hemalum.UsageError, match=r'pip install "hemalum\[anndata\]"'):
        result.to_anndata()


def test_parquet_is_the_table_and_follows_it(out, tmp_path):
    table, saved = pd.read_csv(out / "007/nuclei.csv"), pd.read_parquet(out / "007/nuclei.parquet")
    pd.testing.assert_frame_equal(saved.drop(columns="region"), table.drop(columns="region"))
    empty = pd.read_parquet(out / "blank/nuclei.parquet")
    assert not len(empty) and empty.dtypes.equals(saved.dtypes)
    for rows in (5, 3):
        table[:rows].to_csv(tmp_path / "nuclei.csv", index=False)
        refresh_parquet(tmp_path)
        assert len(pd.read_parquet(tmp_path / "nuclei.parquet")) == rows


def test_columns_that_are_not_chosen_are_never_held(out, tmp_path):
    header, row = (out / "007/nuclei.csv").read_text().splitlines(keepends=True)[:2]
    (tmp_path / "nuclei.csv").write_text(header + row * 100_000)
    peaks = []
    for columns in (None, ["type"]):
        tracemalloc.start()
        read_nuclei(tmp_path / "nuclei.csv", columns)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] / 5

import statistics

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import hemalum
from hemalum.core.marker import MARKERS
from hemalum.pipeline.score_checks import count_checks
from hemalum.scoring.counting import Counting
from hemalum.study.groups import pool_groups
from hemalum.study.pooling import Part, pooled_cells
from tests import commands
from tests.cli.test_tma import build_array
from tests.commands import he, ihc, rows, save

TYPES = ("tumor", "immune", "stromal")
ER = Counting(TYPES, ("tumor",), "tumor cells", marker=MARKERS["er"], of_tumor=True)


def assert_pooled(group, cells):
    """A group's row against the figures of its cells, worked out anew."""
    grades = cells.grade[cells.counted]
    interval = stats.binomtest((grades > 0).sum(), len(grades)).proportion_ci(method="wilson")
    expected = {
        "nuclei": len(grades),
        "percent_positive": 100 * (grades > 0).mean(),
        "percent_low": 100 * interval.low,
        "percent_high": 100 * interval.high,
        "percent_positive_all": 100 * (cells.grade > 0).mean(),
        "h_score": 100 * grades.mean(),
        "tumor_cells": (cells.type == "tumor").sum(),
    }
    assert {key: float(group[key]) for key in expected} == pytest.approx(expected, abs=1e-5)


def test_fields_and_cores_pool_as_their_cells_do(tmp_path):
    shares = {"a": (512, 0.1), "b": (256, 0.7), "c": (256, 0.3), "d": (256, 0.3)}
    for name, (size, share) in shares.items():
        save(tmp_path / f"{name}.png", ihc(size=size, share=share).rgb)
    listed = "a.png,007,x,1\nb.png,007,x,2\nc.png,=1+1,y,3\ngone.png,=1+1,y,4\nd.png,,y,5\n"
    (tmp_path / "list.csv").write_text("path,Patient,arm,block\n" + listed)
    out = tmp_path / "out"
    command = "score", tmp_path / "list.csv", "--mpp", 0.5, "-o", out
    said = commands.hemalum(*command, "--group", "patient", status=1).stdout
    assert "check: With no patient, these are in no group: d." in said
    results = hemalum.load_results(out)
    first, second = results.groups.to_dict("records")
    assert (first["group"], first["members"], first["arm"]) == ("007", 2, "x")
    assert "block" not in first and "Too few" not in str(first["message"])
    assert_pooled(first, results.nuclei[results.nuclei.name.isin(["a", "b"])])
    members = results.summary[:2]
    assert first["percent_positive_sd"] == pytest.approx(statistics.stdev(members.percent_positive))
    assert first["positive_per_mm2"] == pytest.approx(
        members.positive.sum() / members.analyzed_area_mm2.sum()
    )
    assert (second["missing"], second["flag"]) == (1, "check") and "gone" in second["message"]
    assert rows(out / "groups.csv")[1]["group"] == "'=1+1"
    # The one word, wherever a result needs checking.
    assert commands.summary(out)["b"]["flag"] == "check" and " check: Too few" in said
    assert "<b>check:</b> Too few" in (out / "b/report.html").read_text()
    methods = (out / "methods.md").read_text()
    assert "4 images at 0.5 µm" in methods and "1 more could not" in methods
    assert "pooled by patient" in methods and "\n- Kårsnäs" in methods

    # The folder keeps its grouping, and the user's own words.
    (out / "methods.md").write_text(f"Mine.\n{methods}More.\n")
    (tmp_path / "list.csv").write_text("path,Patient,arm,block\n" + listed.replace(",,", ",007,"))
    commands.hemalum(*command, "--grade-cuts", 0.3, 0.7, status=1)
    assert rows(out / "groups.csv")[0]["members"] == "3"
    changed = methods.replace("of 0.4 and 3+ from 0.6", "of 0.3 and 3+ from 0.7")
    assert (out / "methods.md").read_text() == f"Mine.\n{changed}More.\n" != methods
    (tmp_path / "one.csv").write_text("path,Patient,arm,block\na.png,007,x,1\n")
    commands.hemalum("score", tmp_path / "one.csv", *command[2:], "--cells", "all")
    assert "and cells." in commands.summary(out)["a"]["message"]
    refused = commands.hemalum(*command, "--group", "case", status=2)
    assert "choose from Patient, arm, block" in refused.stderr


def test_an_arrays_cores_pool_by_its_map_and_compare_by_core(tmp_path):
    places = [(0, 0), (0, 1), (0, 2), (1, 0), (1, 2)]
    cores = {place: ihc(size=384, share=0.15 * (n + 1)).rgb for n, place in enumerate(places)}
    build_array(tmp_path / "tma.tif", cores, 520)
    (tmp_path / "map.csv").write_text("core,patient\nA1,p\nA2,q\nA3,p\nB1,q\nB2,q\nB3,r\n")
    options = "--tma-map", tmp_path / "map.csv", "--group", "patient", "--margin", 20, "--parquet"
    commands.hemalum("score", tmp_path / "tma.tif", "--mpp", 0.5, *options, "-o", tmp_path / "out")
    results = hemalum.load_results(tmp_path / "out")
    groups = {row["group"]: row for row in rows(tmp_path / "out/groups.csv")}
    assert [(g["members"], g["missing"]) for g in groups.values()] == list(
        zip("221", "010", strict=True)
    )
    own = results.nuclei[results.nuclei.piece.isin(["A1", "A3"])]
    assert_pooled(groups["p"], own)
    few = hemalum.load_results(tmp_path / "out", columns=["area_um2"])
    for cells in (few.to_anndata().obs, few.to_geopandas()):
        assert cells.id[cells.patient == "p"].tolist() == own.id.tolist()
    core = rows(tmp_path / "out/group_zones.csv")[0]
    assert int(core["nuclei"]) == (own.counted & (own.zone == "core")).sum()

    (tmp_path / "ref.csv").write_text("core,percent_positive\nA-1,25\na02,90\nB2,5\n")
    commands.hemalum("compare", tmp_path / "out", tmp_path / "ref.csv", "-o", tmp_path / "c")
    assert [row["name"] for row in rows(tmp_path / "c/pairs.csv")] == ["tma A1", "tma A2"]
    assert {"name": "tma B2", "reason": "missing in the results"} in rows(
        tmp_path / "c/unmatched.csv"
    )
    assert (tmp_path / "c/report.html").read_text().count('alt="As scanned"') == 2


def test_shares_pool_by_area_whatever_the_pixel_size(tmp_path):
    for seed in range(2):
        save(tmp_path / f"{seed}.png", he(size=256, seed=seed).rgb)
    (tmp_path / "list.csv").write_text("path,mpp,case\n0.png,0.5,x\n1.png,1,x\n")
    commands.hemalum("segment", tmp_path / "list.csv", "--group", "case", "-o", tmp_path / "out")
    results = hemalum.load_results(tmp_path / "out")
    expected = np.average(results.summary.nuclei_share, weights=results.summary.analyzed_area_mm2)
    assert results.groups.nuclei_share[0] == pytest.approx(expected, abs=1e-5)


@given(st.integers(0, 2**32 - 1), st.integers(1, 5))
def test_pooled_counts_give_the_figures_of_one_slide_that_holds_them_all(seed, members):
    counts = np.random.default_rng(seed).integers(0, 30, (members, 2, 3, 4))
    counts[:, 0, 0] = counts[:, 1, 1:] = 0
    pooled = pooled_cells([Part(ER, each, 0.25) for each in counts])
    assert pooled == ER.figures(counts.sum(axis=0), 0.25 * members)


def test_a_sample_stands_for_its_whole_slide():
    negative, positive = np.zeros((2, 2, 3, 4), int)
    negative[1, 0, 0] = positive[1, 0, 3] = 100
    pooled = pooled_cells([Part(ER, negative, 1.0), Part(ER, positive, 1.0, share=1 / 9)])
    assert (pooled["percent_positive"], pooled["nuclei"]) == (90, 200)
    assert pooled["percent_low"] < ER.figures(negative + 9 * positive, 10)["percent_low"]


HER2 = Counting(TYPES, ("tumor",), "tumor cells", marker=MARKERS["her2"], of_tumor=True)


def her2_record(patterns, patients=None):
    """Of patient p's slide, or with `patients` of an array, from each piece's cells by pattern."""
    counts = np.zeros((len(patterns), 2, 3, 4), int)
    counts[:, 1, 0] = patterns
    pieces = [{"piece": f"A{n}"} | HER2.figures(own, 1.0) for n, own in enumerate(counts)]
    cores = {f"A{n}": {"patient": name} for n, name in enumerate(patients or ())}
    total = counts.sum(axis=0)
    checks = count_checks(HER2, total, pieces, pooled=not patients)
    return {
        "name": "slide",
        "command": "score --marker her2",
        "status": "ok",
        "checks": checks,
        "message": " ".join(checks),
        "columns": {} if patients else {"patient": "p"},
        "settings": {"tma": patients and {"map": {"cores": cores}}},
        "figures": HER2.figures(total, 1.0) | {"hotspot_percent": None},
        "pieces": pieces,
        "counting": HER2.to_json(),
        "counts": {"total": total, "pieces": counts},
    }


def test_a_groups_her2_is_doubted_for_its_own_pooled_cells():
    def messages(*records):
        return [row["message"] for row in pool_groups(records, "patient").rows]

    none, near, faint = [1000, 0, 0, 0], [910, 90, 0, 0], [820, 180, 0, 0]
    pooled = "The HER2 score 0 is near the boundary with 1+."
    differ = "Its members differ, from HER2 0 to 1+."
    assert messages(her2_record([none]), her2_record([faint])) == [f"{pooled} {differ}"]
    assert messages(her2_record([none]), her2_record([near])) == [""]
    assert messages(her2_record([none, near], "pq")) == ["", pooled]


def test_a_patients_slide_pools_with_her_core():
    records = her2_record([[100, 0, 0, 0]]), her2_record([[200, 0, 0, 0]], "p")
    for order in (records, records[::-1]):
        (row,) = pool_groups(order, "patient").rows
        assert (row["nuclei"], row["hotspot_percent"]) == (300, None)


def test_an_array_is_not_sampled(tmp_path):
    image = save(tmp_path / "a.png", ihc(size=256).rgb)
    done = commands.hemalum("score", image, "--tma", "--sample", 99, "-o", tmp_path / "o", status=2)
    assert "--tma takes no --sample" in done.stderr

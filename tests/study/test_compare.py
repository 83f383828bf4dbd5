import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score

import hemalum
from hemalum.io.tables import write_table
from hemalum.report.agreement import require_free, write_comparison
from tests.commands import rows
from tests.metrics.test_agreement import LARGE, SMALL

NAMES = ["007", "Bé", "c.1", "d", "<e>"]
FOUND, HER2 = [10.5, 20, 30, 44, 50], ["0", "1+", "2+", "3+", "3+"]
CLEAN = "name,percent_positive,her2\n007,12.5,0\nBé,18,2+\nc.1,35,2+\nd,40,3+\n<e>,50,1+\n"


def folder(path, names, **figures):
    table = [
        {"name": name, "path": f"/slides/{name}.svs", "status": "ok"}
        | {key: values[row] for key, values in figures.items()}
        for row, name in enumerate(names)
    ]
    write_table(path / "summary.csv", table)
    return path


@pytest.fixture
def compare(tmp_path):
    def against(text):
        (tmp_path / "table.csv").write_text(text, encoding="utf-8")
        results = folder(tmp_path / "results", NAMES, percent_positive=FOUND, her2=HER2)
        return hemalum.compare(results, tmp_path / "table.csv")

    return against


def test_two_runs_give_the_published_figures_whatever_their_order(tmp_path):
    names = [f"s{n}" for n in range(len(LARGE))]
    one = folder(tmp_path / "one", names, nuclei=LARGE)
    other = folder(tmp_path / "other", names[::-1], nuclei=SMALL[::-1])
    write_comparison(tmp_path / "out", hemalum.compare(one, other))
    (row,) = rows(tmp_path / "out/agreement.csv")
    assert list(row)[:8] == ["figure", "n", "bias", "loa_low", "loa_high", "icc", "ccc", "kappa"]
    found = [float(row[key]) for key in ("n", "bias", "loa_high", "icc", "ccc")]
    assert found == pytest.approx([17, -2.118, 73.862, 0.946, 0.943], abs=5e-4)


def test_categories_get_kappa(compare):
    row = compare(CLEAN).agreement["her2"]
    expected = cohen_kappa_score([0, 1, 2, 3, 3], [0, 2, 2, 3, 1], weights="quadratic")
    assert (row["kappa"], row["same_share"], row["icc"]) == (pytest.approx(expected), 0.6, None)
    bias = compare(CLEAN).agreement["percent_positive"]["bias"]
    assert bias == pytest.approx(np.mean(FOUND) - 31.1)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffRead in May\n\n" + CLEAN.replace(",", ";").replace("12.5", "12,5") + ";;\n",
        CLEAN.replace("name,percent_positive,her2", "Name, % positive, HER2 score"),
        CLEAN.replace("007", "7").replace("Bé", "BE\u0301.SVS").replace("d,", "C:\\scans\\d.svs,"),
        CLEAN.replace("+", "").replace("12.5", "12.5 %").replace(",0\n", ",0.0\n"),
    ],
)
def test_a_table_as_people_save_it(compare, text):
    assert compare(text).agreement == compare(CLEAN).agreement


def test_what_is_left_out_is_named(compare):
    found = compare("name,percent_positive,Hscor\n007,0.1,1\nd,0.4,1\nx,0.5,1\nc.1,NA,1\n")
    assert found.agreement["percent_positive"]["n"] == 2 and found.other_columns == ["Hscor"]
    assert dict(found.unmatched) == {
        "x": "only in the reference",
        **dict.fromkeys(("Bé", "<e>"), "only in the results"),
        "c.1": "no value in the reference",
    }
    assert "never above 1" in found.checks[0] and "Only 2 cases" in found.checks[1]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN + "d,1,0\n", "line 7: d is listed twice"),
        (CLEAN.replace("18", "<1"), "line 3: percent_positive is '<1'"),
        (CLEAN.replace("18", "180"), "must be 0 to 100"),
        (CLEAN.replace("3+", "equivocal"), r"must be one of 0, 1\+"),
        ("name,ki67\n007,1\n", "name one as the results do: her2, percent_positive"),
        ("name,her2\nx,1\n", "no name in"),
        ("slide,her2\n007,1\n", "no header row with the column name"),
    ],
)
def test_a_table_that_could_mislead_is_refused(compare, text, cause):
    with pytest.raises(hemalum.HemalumError, match=cause):
        compare(text)


def test_the_report_escapes_names_and_replaces_only_its_own_files(compare, tmp_path):
    write_comparison(tmp_path / "out", compare(CLEAN))
    for name in ("report.html", "charts/percent_positive-scatter.svg"):
        text = (tmp_path / "out" / name).read_text()
        assert "&lt;e&gt;" in text and "<e>" not in text
    require_free(tmp_path / "out", tmp_path / "table.csv")
    with pytest.raises(hemalum.UsageError, match="is an input"):
        require_free(tmp_path / "out", tmp_path / "out/pairs.csv")
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(hemalum.UsageError, match="other results"):
        require_free(tmp_path, tmp_path / "table.csv")

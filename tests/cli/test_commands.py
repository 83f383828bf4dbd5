import json
import subprocess
import sys

import pytest
import tifffile

from tests.commands import contents, fields, glass, he, hemalum, ihc, rows, save, summary

MPP = "--mpp", 0.5


def test_help_loads_no_heavy_library():
    code = "import sys, hemalum.cli.app; print({'numpy', 'numba', 'cv2'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
    assert "score" in hemalum("--help").stdout


def test_the_demo_matches_its_known_answers(tmp_path):
    printed = hemalum("demo", "-o", tmp_path).stdout
    truth = float(printed.split("Drawn with ")[1].split("%")[0])
    assert float(summary(tmp_path / "score")["drawn-ki67"]["percent_positive"]) == pytest.approx(
        truth, abs=1.5
    )
    her2 = summary(tmp_path / "her2")["drawn-her2"]
    truth = float(printed.split("Drawn as HER2 3+: ")[1].split("%")[0])
    assert her2["her2"] == "3+"
    # Stromal cells that pass for tumor dilute it.
    assert float(her2["percent_complete_intense"]) == pytest.approx(truth, abs=8)
    real = summary(tmp_path / "nuclei")["real-colon-ihc"]
    assert real["mpp_source"] == "estimated" and int(real["nuclei"]) > 100
    assert (tmp_path / "report.html").read_text().count("data:image/jpeg") >= 6


def test_info(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", he(size=256).rgb, resolution=(4e4, 4e4), resolutionunit=3)
    done = hemalum("info", tmp_path / "a.tif", tmp_path / "gone.svs", "--json", status=1)
    found, gone = json.loads(done.stdout)
    assert (found["width"], found["mpp"], found["mpp_source"]) == (256, 0.25, "file")
    assert gone["status"] == "failed"
    assert "0.25 µm, from the file" in hemalum("info", tmp_path / "a.tif").stdout


def test_bad_inputs_fail_alone_with_one_line_each(tmp_path):
    good, other = fields(tmp_path, 2)
    (tmp_path / "cut.png").write_bytes(other.read_bytes()[:9000])
    (tmp_path / "text.svs").write_text("not a slide")
    (tmp_path / "empty").mkdir()
    save(tmp_path / "blank.png", glass())
    bad = ["cut.png", "text.svs", "missing.png", "empty"]
    done = hemalum("score", *bad, good, "blank.png", *MPP, "-o", "out", status=1, cwd=tmp_path)
    found = summary(tmp_path / "out")
    assert len(done.stderr.splitlines()) == 4
    for name in ("cut", "text", "missing", "empty"):
        assert found[name]["status"] == "failed" and found[name]["message"] in done.stderr
        assert found[name]["nuclei"] == "" and not (tmp_path / "out" / name).exists()
    assert found["field0"]["status"] == found["blank"]["status"] == "ok"
    assert (found["blank"]["nuclei"], found["blank"]["percent_positive"]) == ("0", "")
    record = json.loads((tmp_path / "out/field0/result.json").read_text())
    assert len(record["model"]["sha256"]) == 64 and record["positive_call"]["cut"] > 0


@pytest.mark.parametrize(
    "options",
    [
        ["--mpp", -1],
        ["--mpp", "fine"],
        ["--workers", 0],
        ["--unknown"],
        ["--marker", "p53"],
        ["--model", "components"],
        ["--class", "A"],
    ],
)
def test_a_wrong_call_exits_2_and_writes_nothing(tmp_path, options):
    done = hemalum("score", "a.png", *options, "-o", tmp_path / "out", status=2)
    assert done.stderr.startswith("hemalum: ") and done.stderr.count("\n") == 1
    assert not (tmp_path / "out").exists()


def test_a_pixel_size_may_have_a_decimal_comma(tmp_path):
    assert "0.25 µm" in hemalum("info", *fields(tmp_path, 1), "--mpp", "0,25").stdout


def test_any_number_of_workers_writes_the_same_files(tmp_path):
    fields(tmp_path / "in", 3)
    for workers in (1, 3):
        out = tmp_path / str(workers)
        hemalum("score", tmp_path / "in", *MPP, "--labels", "--workers", workers, "-o", out)
    assert contents(tmp_path / "1") == contents(tmp_path / "3")


def test_a_list_passes_its_columns_through_as_text(tmp_path):
    save(tmp_path / "a" / "=1+1 <b>é.png", ihc(size=256).rgb)
    save(tmp_path / "b" / "=1+1 <B>é.png", ihc(size=256).rgb)
    lines = ["path;mpp;id;nuclei", "a/=1+1 <b>é.png;0,5;007;@x", "b/=1+1 <B>é.png;0,5;<i>;"]
    (tmp_path / "list.csv").write_text("\n".join(lines), encoding="utf-8")
    hemalum("nuclei", tmp_path / "list.csv", "-o", tmp_path / "out")
    first, second = rows(tmp_path / "out/summary.csv")
    assert (first["name"], second["name"]) == ("'=1+1 <b>é", "'=1+1 <B>é-2")
    assert (first["id"], first["list_nuclei"], first["mpp_source"]) == ("007", "'@x", "option")
    assert int(first["nuclei"]) > 10
    page = (tmp_path / "out/report.html").read_text()
    assert "&lt;b&gt;é" in page and "<b>" not in page and "<td><i>" not in page


def test_results_inside_the_input_folder_are_passed_over(tmp_path):
    save(tmp_path / "a.png", he(size=256).rgb)
    for out in ("out", "out", ".", "."):
        hemalum("segment", ".", "-o", out, cwd=tmp_path)
        assert list(summary(tmp_path / out)) == ["a"]

"""A results folder survives reruns, other runs, kills and full disks."""

import json
import os
import random
import resource
import signal
import subprocess
import time
from pathlib import Path

import pytest

from hemalum.io.ledger import hold
from tests.commands import COMMAND, contents, fields, hemalum, ihc, save, summary

MPP = "--mpp", "0.5"


def written(out):
    return {path.parent.name: path.stat().st_mtime_ns for path in out.glob("*/result.json")}


def start(*arguments):
    return subprocess.Popen(
        [*COMMAND, *map(str, arguments)],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        # A shell starts background jobs, and so perhaps these tests, deaf to Ctrl-C.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def test_only_what_changed_is_redone_and_other_rows_stay(tmp_path):
    first, second, third = fields(tmp_path / "in", 3)
    out = tmp_path / "out"

    def redone(*arguments):
        before = written(out)
        hemalum("score", *arguments, *MPP, "-o", out)
        return {name for name, at in written(out).items() if at != before.get(name)}

    assert redone(first, second, "--labels") == {"field0", "field1"}
    (out / "field0/notes.txt").write_text("mine")
    assert redone(first, second, "--labels") == set()
    save(second, ihc(size=256, seed=9).rgb)
    assert redone(first, second, third, "--labels") == {"field1", "field2"}
    (out / "field2/nuclei.csv").unlink()
    assert redone(third, "--labels") == {"field2"}
    assert redone(first) == {"field0"}
    assert redone(first, "--model", "dictionary") == {"field0"}
    assert not (out / "field0/nuclei.tif").exists()
    assert (out / "field0/notes.txt").read_text() == "mine"
    assert [row["status"] for row in summary(out).values()] == ["ok"] * 3
    assert ["in its model" in row["message"] for row in summary(out).values()] == [
        True,
        False,
        False,
    ]


def test_a_changed_annotation_is_redone_and_a_lost_slide_keeps_its_files(tmp_path):
    (image,), out, region = fields(tmp_path, 1), tmp_path / "out", tmp_path / "region.geojson"
    counts = []
    for side in (128, 256):
        ring = [[0, 0], [side, 0], [side, 256], [0, 256], [0, 0]]
        region.write_text(json.dumps({"type": "Polygon", "coordinates": [ring]}))
        hemalum("score", image, *MPP, "--within", region, "-o", out)
        counts.append(int(summary(out)["field0"]["nuclei"]))
    assert counts[0] < counts[1]
    image.unlink()
    hemalum("score", image, *MPP, "--within", region, "-o", out, status=1)
    assert summary(out)["field0"]["nuclei"] == ""
    assert (out / "field0/nuclei.csv").exists()


def test_a_folder_refuses_another_command_marker_or_run_and_others_files(tmp_path):
    (image,), out = fields(tmp_path, 1), tmp_path / "out"
    hemalum("score", image, *MPP, "-o", out)
    before = contents(out)
    for call in (["nuclei"], ["score", "--marker", "er"]):
        assert "holds the results of" in hemalum(*call, image, "-o", out, status=2).stderr
    with hold(out, "score --marker ki67"):
        assert "in use" in hemalum("score", image, "-o", out, status=2).stderr
    assert contents(out) == before
    (tmp_path / "summary.csv").write_text("path\nfield0.png\n")
    hemalum("score", tmp_path / "summary.csv", "-o", tmp_path, status=2)
    assert (tmp_path / "summary.csv").read_text() == "path\nfield0.png\n"


def test_a_kill_at_any_moment_loses_nothing(tmp_path):
    fields(tmp_path / "in", 4)
    call = "score", tmp_path / "in", *MPP, "--labels", "-o"
    hemalum(*call, tmp_path / "whole")
    expected = contents(tmp_path / "whole")
    began = time.monotonic()
    hemalum(*call, tmp_path / "timed")
    duration, rng = time.monotonic() - began, random.Random(0)
    for attempt in range(12):
        out = tmp_path / f"out{attempt}"
        with start(*call, out) as run:
            # Start-up is most of so short a run, so half the kills wait until files are written.
            if attempt % 2:
                wait_for(lambda out=out, run=run: run.poll() is not None or written(out))
            time.sleep(rng.random() * duration * (0.1 if attempt % 2 else 1))
            run.kill()
        assert contents(out).items() <= expected.items()
        hemalum(*call, out)
        assert contents(out) == expected
        assert not list(out.rglob(".partial*"))


def test_ctrl_c_stops_with_one_line(tmp_path):
    fields(tmp_path / "in", 8, size=512)
    out = tmp_path / "out"
    with start("score", tmp_path / "in", *MPP, "--workers", 1, "-o", out) as run:
        wait_for(lambda: written(out))
        os.killpg(run.pid, signal.SIGINT)
        assert run.communicate()[1] == "hemalum: stopped; the same command goes on from here\n"
    assert run.returncode == 130 and len(written(out)) < 8


@pytest.mark.skipif(not Path("/proc/self/task").exists(), reason="finds the worker through /proc")
def test_a_crashed_worker_costs_one_input(tmp_path):
    fields(tmp_path / "in", 8, size=512)
    out = tmp_path / "out"
    with start("score", tmp_path / "in", *MPP, "--workers", 1, "-o", out) as run:
        wait_for(lambda: written(out))
        for child in Path(f"/proc/{run.pid}/task/{run.pid}/children").read_text().split():
            if b"spawn_main" in Path(f"/proc/{child}/cmdline").read_bytes():
                os.kill(int(child), signal.SIGSEGV)
        assert "crashed" in run.communicate()[1]
    assert sorted(row["status"] for row in summary(out).values()) == ["failed"] + ["ok"] * 7


def test_a_full_disk_and_an_unwritable_folder_give_one_line(tmp_path):
    first, second = fields(tmp_path, 2)
    out = tmp_path / "out"
    hemalum("score", first, *MPP, "-o", out)
    before = contents(out)

    def fill_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (8000, 8000))

    for call in ([second], [first, second, "--labels"]):
        done = hemalum("score", *call, *MPP, "-o", out, status=1, preexec_fn=fill_disk)
        assert done.stderr.startswith("hemalum: cannot write") and done.stderr.count("\n") == 1
        assert contents(out) == before
    done = hemalum("score", first, "-o", first / "out", status=2)
    assert done.stderr.startswith("hemalum: cannot write") and done.stderr.count("\n") == 1


def test_a_moved_study_keeps_its_rows_and_a_typo_leaves_none(tmp_path):
    fields(tmp_path / "study", 1)
    out = tmp_path / "out"
    hemalum("score", "study", "typo/field0.png", *MPP, "-o", out, status=1, cwd=tmp_path)
    (tmp_path / "study").rename(tmp_path / "moved")
    hemalum("score", tmp_path / "moved", *MPP, "-o", out)
    assert [row["path"] for row in summary(out).values()] == [str(tmp_path / "moved/field0.png")]
    assert "write over it" in hemalum("score", out / "summary.csv", "-o", out, status=2).stderr
    (out / "annotations.csv").write_text("my own notes")
    hemalum("score", tmp_path / "moved", *MPP, "-o", out, status=2)
    assert (out / "annotations.csv").read_text() == "my own notes"

"""What Windows does to a run, simulated. Nothing here has run on Windows itself."""

import errno
import io
import multiprocessing.connection
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from unittest import mock

import pytest

from hemalum import cli
from hemalum.cohort import local
from hemalum.cohort.inputs import gather_inputs
from hemalum.cohort.runner import run_cohort
from tests.cohort.study import Tint, paint, run
from tests.commands import contents, fields, summary


@pytest.fixture
def command(monkeypatch, capsys):
    """Runs `score` in this process, and gives its exit status and its complaints."""
    monkeypatch.setattr(cli, "own_process", lambda: None)
    monkeypatch.setattr(cli.gc, "freeze", lambda: None)

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["hemalum", "score", "--mpp=0.5", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            cli.main()
        return ended.value.code or 0, capsys.readouterr().err

    return call


def refuse(monkeypatch, calls, number, when):
    """Make these functions of `os` fail on the paths that `when` picks."""

    def guarded(call, *arguments, **options):
        paths = [str(each) for each in arguments if isinstance(each, str | Path)]
        if any(map(when, paths)):
            raise OSError(number, os.strerror(number), paths[0], None, paths[-1])
        return call(*arguments, **options)

    for name in calls:
        monkeypatch.setattr(os, name, partial(guarded, getattr(os, name)))


@pytest.mark.parametrize("encoding", ["cp1252", "cp437", "ascii"])
def test_a_console_that_is_not_utf8(tmp_path, command, monkeypatch, encoding):
    (image,) = fields(tmp_path, 1, size=128)
    monkeypatch.setattr(sys, "stdout", console := io.TextIOWrapper(io.BytesIO(), encoding))
    assert command(image.rename(tmp_path / "标本.png"), "-o", tmp_path / "out") == (0, "")
    assert console.buffer.getvalue().startswith(rb"\u6807\u672c: ")
    assert list(summary(tmp_path / "out")) == ["标本"]


@pytest.mark.parametrize("held", ["summary.csv", "field0/nuclei.csv"])
def test_a_table_that_is_open_in_excel_stops_with_one_line_and_loses_nothing(
    tmp_path, command, monkeypatch, held
):
    (image,), out = fields(tmp_path, 1, size=128), tmp_path / "out"
    command(image, "-o", out)
    table = (out / "summary.csv").read_text().splitlines()
    (out / "summary.csv").write_text(f"{table[0]},note\n{table[1]},mine\n")
    before = (out / held).read_bytes()
    with monkeypatch.context() as excel:
        refuse(excel, ("replace", "unlink"), errno.EACCES, str(out / held).__eq__)
        status, said = command(image, "--cells=all", "-o", out)
    assert (status, said.count("\n")) == (1, 1) and f"{held} is open in another program" in said
    assert (out / held).read_bytes() == before
    assert command(image, "--cells=all", "-o", out) == (0, "")
    assert summary(out)["field0"].items() >= {"status": "ok", "note": "mine"}.items()


def test_a_folder_that_cannot_be_written_is_named(tmp_path, command, monkeypatch):
    (image,), out = fields(tmp_path, 1, size=128), tmp_path / "out"
    command(image, "-o", out)
    before = contents(out)
    for locked in (out / "field0", out):
        refuse(monkeypatch, ("replace", "unlink"), errno.EACCES, lambda p, f=locked: str(f) in p)
        monkeypatch.setattr(
            os, "access", lambda path, mode: mode != os.W_OK and Path(path).exists()
        )
        status, said = command(image, "--cells=all", "-o", out)
        assert status and said.count("\n") == 1 and f"no permission to use {locked}" in said
    assert (out / "field0/nuclei.csv").read_bytes() == before["field0/nuclei.csv"]


def test_a_path_past_260_characters_fails_alone_and_says_why(tmp_path, monkeypatch):
    refuse(monkeypatch, ("mkdir", "replace"), errno.ENOENT, lambda path: len(path) > 259)
    short, long = paint(tmp_path / "a.png", 1), paint(tmp_path / f"{'b' * 200}.png", 2)
    first, second = run(tmp_path / ("out" * 10), short, long).values()
    assert (first["status"], second["status"]) == ("ok", "failed")
    assert "long paths" in second["message"]


def test_no_wait_is_on_more_handles_as_workers_are_added(tmp_path, monkeypatch):
    """Windows waits on at most 63 handles, and refuses a pool of over 61 processes."""
    handles, pools, wait = [], [], multiprocessing.connection.wait
    monkeypatch.setattr(
        multiprocessing.connection, "wait", lambda on, *a: handles.append(len(on)) or wait(on, *a)
    )
    monkeypatch.setattr(
        local, "ProcessPoolExecutor", lambda n, *a: pools.append(n) or ProcessPoolExecutor(n, *a)
    )
    inputs = gather_inputs([paint(tmp_path / f"{n}.png", n) for n in range(2)])
    with run_cohort(Tint(), inputs, tmp_path / "out", mock.Mock(), workers=128) as cohort:
        assert not cohort.failures
    assert (pools, max(handles)) == ([1, 1], 3)  # its results, its wake-up call and its process

"""A real Dask scheduler and two workers, on loopback."""

import json
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from distributed import Client

from tests.cli.test_resume import start, wait_for, written
from tests.commands import contents, fields, hemalum

DASK = str(Path(sys.executable).with_name("dask"))
LOCAL = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"


@pytest.fixture
def cluster(tmp_path):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "cwd": tmp_path}
    file = tmp_path / "scheduler.json"
    arguments = [DASK, "scheduler", *LOCAL, "--port", "0", "--scheduler-file", file]
    processes = [subprocess.Popen(arguments, **quiet)]
    try:
        wait_for(lambda: file.exists() and file.read_text().rstrip().endswith("\n}"))
        address = json.loads(file.read_text())["address"]
        for _ in range(2):
            arguments = [DASK, "worker", address, *LOCAL, "--nthreads", "1", "--no-nanny"]
            processes.append(subprocess.Popen(arguments, **quiet))
        with Client(address) as client:
            client.wait_for_workers(2, timeout=120)
        yield address, processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_a_cluster_writes_what_a_local_run_does_even_if_a_worker_dies(tmp_path, cluster):
    address, workers = cluster
    fields(tmp_path / "in", 8, size=512)
    call = "score", tmp_path / "in", tmp_path / "missing.png", "--mpp", 0.5, "-o"
    hemalum(*call, tmp_path / "local", status=1)
    hemalum(*call, tmp_path / "cluster", "--scheduler", address, status=1)
    assert contents(tmp_path / "cluster") == contents(tmp_path / "local")
    with start(*call, tmp_path / "broken", "--scheduler", address) as run:
        wait_for(lambda: written(tmp_path / "broken"))
        workers[0].kill()
        assert len(written(tmp_path / "broken")) < 8
        assert run.communicate()[1] == "hemalum: missing: no such file\n"
    assert contents(tmp_path / "broken") == contents(tmp_path / "local")


def test_no_scheduler_is_one_line(tmp_path):
    with socket.socket() as closed:  # bound but not listening, so the port is surely ours and shut
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        done = hemalum("score", "a.png", "--scheduler", address, "-o", tmp_path / "out", status=2)
    assert done.stderr == f"hemalum: no Dask scheduler answers at {address}\n"

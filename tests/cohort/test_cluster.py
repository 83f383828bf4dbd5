"""A slide that kills each Dask worker that opens it."""

import os
import time
from unittest import mock

from distributed import LocalCluster

from hemalum.cohort.inputs import gather_inputs
from hemalum.cohort.runner import run_cohort
from tests.cohort.study import Tint, paint


class Fatal(Tint):
    """Two healthy slides finish first, and one is under way beside the fatal one."""

    def run(self, slide, task):
        with (slide.path.parent / "log").open("a") as log:
            print(task.name, file=log)
        deadline = time.monotonic() + 60
        if task.name == "fatal":
            while "slow" not in (slide.path.parent / "log").read_text():
                assert time.monotonic() < deadline
                time.sleep(0.01)
            os._exit(1)
        if task.name == "slow" and (slide.path.parent / "log").read_text().count("slow") == 1:
            time.sleep(60)
        return super().run(slide, task)


def test_only_the_slide_that_kills_its_worker_fails_and_none_is_done_twice(tmp_path):
    inputs = gather_inputs([paint(tmp_path / f"{n}.png", 1) for n in ("a", "b", "fatal", "slow")])
    loopback = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 100}
    with LocalCluster(n_workers=1, threads_per_worker=2, **loopback) as cluster:
        where = {"scheduler": cluster.scheduler_address}
        with run_cohort(Fatal(), inputs, tmp_path / "out", mock.Mock(), **where) as cohort:
            assert [entry.name for entry in cohort.ledger.entries if entry.failure] == ["fatal"]
    tried = sorted((tmp_path / "log").read_text().split())
    assert tried == ["a", "b", "fatal", "fatal", "slow", "slow"]

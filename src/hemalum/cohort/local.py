"""Running a cohort on this machine.

Inputs run in worker processes, so a decoder that crashes costs only its own slide. Small images
run side by side, a core each. Large slides then take turns, with their tiles on all cores.
"""

import math
import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, ProcessPoolExecutor, wait
from contextlib import nullcontext, suppress
from functools import partial
from multiprocessing.connection import Connection
from typing import TypeAlias

from hemalum.cohort.own_process import own_process
from hemalum.cohort.process import TOO_LARGE, Failure, WorkItem, process
from hemalum.cohort.warm_up import compile_later_kernels, help_to_compile
from hemalum.pipeline.job import Job, Run

SMALL_PIXELS = 50_000_000
CRASHED = Failure("its worker process crashed, or was killed for want of memory")

Watcher: TypeAlias = Callable[[WorkItem, float, float], None]
Finished: TypeAlias = Generator[tuple[WorkItem, Failure | None], None, None]


def run_locally(job: Job, items: Sequence[WorkItem], cores: int, watch: Watcher) -> Finished:
    """Yield each item as it ends."""
    if len(items) <= 1:  # a crash can cost no other input
        for item in items:
            with help_to_compile() if cores > 1 and "nuclei" in job.columns else nullcontext():
                failure = process(job, item, Run(cores, partial(watch, item)))
            yield item, failure
        return
    large = []
    for item, failure in _in_workers(job, items, min(cores, len(items)), cores, watch):
        if failure == TOO_LARGE:
            large.append(item)
        else:
            yield item, failure
    yield from _in_workers(job, large, 1, cores, watch)


def _in_workers(
    job: Job, items: Sequence[WorkItem], count: int, cores: int, watch: Watcher
) -> Finished:
    waiting, workers = deque(items), [_Worker(job) for _ in items[:count]]
    idle = list(workers)
    if len(workers) > 1 and "nuclei" in job.columns:
        workers[-1].pool.submit(compile_later_kernels)
    busy: dict[Future, tuple[_Worker, WorkItem]] = {}
    try:
        while waiting or busy:
            while waiting and idle:
                worker, item = idle.pop(), waiting.popleft()
                busy[worker.submit(item, cores // count, count > 1)] = worker, item
            done = wait(busy, timeout=0.25, return_when=FIRST_COMPLETED).done
            for worker, item in busy.values():
                with suppress(EOFError, OSError):  # a dead worker shows in its future
                    while worker.pipe.poll():
                        watch(item, *worker.pipe.recv())
            for future in done:
                worker, item = busy.pop(future)
                idle.append(worker)
                crashed = isinstance(future.exception(), BrokenExecutor)
                yield item, CRASHED if crashed else future.result()
    finally:
        for worker in workers:
            worker.pipe.close()
        for worker in workers:
            worker.pool.shutdown()


class _Worker:
    """A pool of one process. A crash breaks a whole pool, and so names the input that caused it."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.start()

    def start(self) -> None:
        context = multiprocessing.get_context("spawn")
        self.pipe, self._far_end = context.Pipe()
        self.pool = ProcessPoolExecutor(1, context, _attach, (self._far_end,))
        # The worker inherits this, so Ctrl-C is the parent's alone even during start-up.
        interrupt = signal.signal(signal.SIGINT, signal.SIG_IGN)
        try:
            self.pool.submit(_keep, self.job)
        finally:
            signal.signal(signal.SIGINT, interrupt)

    def submit(self, item: WorkItem, cores: int, only_small: bool) -> Future[Failure | None]:
        try:
            return self.pool.submit(_run, item, cores, only_small)
        except BrokenExecutor:
            self.start()
            return self.pool.submit(_run, item, cores, only_small)


_job: Job  # in a worker: the job and its models, which travel once
_pipe: Connection  # in a worker: carries progress out, and ends the worker when it closes


def _attach(pipe: Connection) -> None:
    global _pipe
    _pipe = pipe
    own_process()
    threading.Thread(target=_exit_with_run, daemon=True).start()


def _keep(job: Job) -> None:
    global _job
    _job = job


def _run(item: WorkItem, cores: int, only_small: bool) -> Failure | None:
    run = Run(cores, lambda *done: _pipe.send(done))
    return process(_job, item, run, SMALL_PIXELS if only_small else math.inf)


def _exit_with_run() -> None:
    # A stopped or killed run lets go of its folder's lock, so its workers must stop writing there.
    with suppress(OSError):
        _pipe.poll(None)
    os._exit(1)

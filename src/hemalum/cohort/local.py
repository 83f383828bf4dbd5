"""Running a cohort on this machine.

Inputs run in worker processes, so a decoder that crashes costs only its own slide. Small images
run side by side, a core each. Large slides then take turns, with their tiles on all cores.
"""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection, wait
from typing import TypeAlias, cast

from hemalum.cohort.own_process import own_process
from hemalum.cohort.process import Failure, Order, process
from hemalum.pipeline.job import Job, Run
from hemalum.slides.reader import open_slide

SMALL_PIXELS = 50_000_000
TOO_LARGE = "too large for one core"

Watcher: TypeAlias = Callable[[Order, float, float], None]
Finished: TypeAlias = Generator[tuple[Order, Failure | None], None, None]


def run_locally(job: Job, orders: Sequence[Order], cores: int, watch: Watcher) -> Finished:
    """Yield each order as it ends."""
    if len(orders) <= 1:  # a crash can cost no other input
        for order in orders:
            yield order, process(job, order, Run(cores, partial(watch, order)))
        return
    lanes = [_Lane(job) for _ in range(min(cores, len(orders)))]
    try:
        large: list[Order] = []
        yield from _drain(lanes, orders, cores, watch, large if len(lanes) > 1 else None)
        for lane in lanes[1:]:
            lane.stop()
        yield from _drain(lanes[:1], large, cores, watch, None)
    finally:
        for lane in lanes:
            lane.stop()


class _Lane:
    """One worker process. It starts at once, so that all load their libraries side by side."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.start()

    def start(self) -> None:
        context = multiprocessing.get_context("spawn")
        self.pipe, far_end = context.Pipe()
        self.worker = context.Process(target=_serve, args=(far_end,), daemon=True)
        # The worker inherits this, so Ctrl-C is the parent's alone even during start-up.
        interrupt = signal.signal(signal.SIGINT, signal.SIG_IGN)
        try:
            self.worker.start()
        finally:
            signal.signal(signal.SIGINT, interrupt)
        far_end.close()
        self.knows_job = False

    def begin(self, order: Order, cores: int, only_small: bool) -> None:
        self.order = order
        with suppress(OSError):  # a dead worker shows when its answer is read
            if not self.knows_job:
                self.pipe.send(self.job)
                self.knows_job = True
            self.pipe.send((order, cores, only_small))

    def stop(self) -> None:
        self.worker.kill()
        self.worker.join()
        self.pipe.close()


def _drain(
    lanes: list[_Lane],
    orders: Sequence[Order],
    cores: int,
    watch: Watcher,
    large: list[Order] | None,
) -> Finished:
    """Work through `orders`. Large slides are set aside in `large`, if that is given."""
    waiting, idle = deque(orders), list(lanes)
    busy: dict[Connection, _Lane] = {}
    while waiting or busy:
        while waiting and idle:
            lane = idle.pop()
            lane.begin(waiting.popleft(), cores // len(lanes), large is not None)
            busy[lane.pipe] = lane
        for pipe in cast(list[Connection], wait(list(busy))):
            lane = busy[pipe]
            try:
                message = pipe.recv()
            except (EOFError, OSError):
                lane.stop()
                lane.start()
                message = Failure("its worker process crashed, or was killed for want of memory")
            if isinstance(message, tuple):
                watch(lane.order, *message)
                continue
            idle.append(busy.pop(pipe))
            if message == TOO_LARGE and large is not None:
                large.append(lane.order)
            else:
                yield lane.order, message


def _serve(pipe: Connection) -> None:
    own_process()
    threading.Thread(target=_die_with_parent, daemon=True).start()
    with suppress(EOFError, OSError):
        job = pipe.recv()
        while True:
            order, cores, only_small = pipe.recv()
            if only_small and _is_large(order):
                pipe.send(TOO_LARGE)
            else:
                pipe.send(process(job, order, Run(cores, lambda *done: pipe.send(done))))


def _is_large(order: Order) -> bool:
    # A file that does not open is not set aside: processing it reports why.
    with suppress(Exception), open_slide(order.item.path) as slide:
        return slide.width * slide.height > SMALL_PIXELS
    return False


def _die_with_parent() -> None:
    # A killed run has let go of its folder's lock, so its workers must stop writing there.
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)

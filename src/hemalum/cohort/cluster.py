"""Running a cohort on a Dask cluster. One task is one input; pixels stay on shared storage."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from hemalum import __version__
from hemalum.cohort.local import Finished
from hemalum.cohort.process import Failure, WorkItem, process
from hemalum.core.errors import HemalumError, UsageError
from hemalum.io.results import STATE
from hemalum.pipeline.job import Job, Run

CONNECT_SECONDS = 10


@contextmanager
def connect(address: str) -> Iterator[Any]:
    """A client of the scheduler at `address`."""
    try:
        from distributed import Client
    except ImportError as error:
        raise UsageError("--scheduler needs Dask; install hemalum's `cluster` extra") from error
    # Dask logs each task that it has to run again, which is no concern of the user's.
    logging.getLogger("distributed").setLevel(logging.ERROR)
    logging.getLogger("distributed.client").setLevel(logging.ERROR)
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UsageError(f"no Dask scheduler answers at {address}") from error
    with client:
        yield client


def run_on_cluster(client: Any, job: Job, pending: Sequence[WorkItem], cores: int) -> Finished:
    """Yield each item as it ends. Dask gives a lost worker's input to another."""
    from distributed import KilledWorker, as_completed

    # As a task's result, the job and its model travel once to each worker and can be made again.
    shared = client.submit(_unwrap, _Sealed(job), pure=False)
    futures = {
        client.submit(_task, shared, _Sealed(work), cores, __version__, pure=False): work
        for work in pending
    }
    for future in as_completed(futures, loop=client.loop):
        try:
            failure = future.result()
        except KilledWorker:
            failure = Failure("it crashed every worker that tried it")
        except Exception as error:
            raise HemalumError(f"the cluster stopped working: {error!r}") from error
        yield futures[future], failure


class _Sealed:
    """Hides a dataclass from Dask, which would take it apart in search of tasks."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _unwrap(sealed: _Sealed) -> Any:
    return sealed.value


def _task(job: Job, sealed: _Sealed, cores: int, version: str) -> Failure | None:
    work: WorkItem = sealed.value
    if version != __version__:
        return Failure(f"a worker has hemalum {__version__}, not {version}", ends_run=True)
    if not (work.folder.parent / STATE).is_dir():
        unseen = f"a worker cannot see {work.folder.parent}; put results on shared storage"
        return Failure(unseen, ends_run=True)
    return process(job, work, Run(cores))

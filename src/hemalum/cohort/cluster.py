"""Running a cohort on a Dask cluster. One task is one input; pixels stay on shared storage."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from hemalum import __version__
from hemalum.cohort.local import CRASHED, Finished
from hemalum.cohort.process import Failure, WorkItem, process
from hemalum.core.errors import HemalumError, UsageError
from hemalum.io.results import STATE, is_current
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
    """Yield each item as it ends.

    A worker that dies takes all its inputs with it, and any may be the cause. Those are set aside
    and then tried one at a time, so that only one that is lost again fails.
    """
    # As a task's result, the job and its model travel once to each worker and can be made again.
    shared = client.submit(_unwrap, _Sealed(job), pure=False)
    suspects = []
    for work, failure in _attempt(client, shared, pending, cores):
        if failure == CRASHED:
            suspects.append(work)
        else:
            yield work, failure
    for work in suspects:
        _begun(work).unlink(missing_ok=True)
        yield from _attempt(client, shared, [work], cores)


def _attempt(client: Any, job: Any, items: Sequence[WorkItem], cores: int) -> Finished:
    from distributed import KilledWorker, as_completed

    futures = {
        client.submit(_task, job, _Sealed(work), cores, __version__, pure=False): work
        for work in items
    }
    for future in as_completed(futures, loop=client.loop):
        try:
            failure = future.result()
        except KilledWorker:
            failure = CRASHED
        except Exception as error:
            raise HemalumError(f"the cluster stopped working: {error!r}") from error
        work = futures.pop(future)
        future.release()
        yield work, failure


def _begun(work: WorkItem) -> Path:
    """A file that says a worker has taken this input up."""
    return work.folder.parent / STATE / "staging" / work.request[:16]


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
    # Dask sends a lost worker's tasks again, whether they had finished or not.
    if is_current(work.folder, work.request):
        return None
    if _begun(work).exists():
        return CRASHED
    _begun(work).parent.mkdir(exist_ok=True)
    _begun(work).touch()
    failure = process(job, work, Run(cores))
    _begun(work).unlink(missing_ok=True)
    return failure

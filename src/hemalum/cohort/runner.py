"""Running one job over many inputs, into a results folder that can be resumed and added to."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from hemalum import __version__
from hemalum.cohort.cluster import connect, run_on_cluster
from hemalum.cohort.inputs import Input, absolute
from hemalum.cohort.local import run_locally
from hemalum.cohort.process import Failure, WorkItem
from hemalum.core.errors import HemalumError, UsageError
from hemalum.io.ledger import Entry, Ledger, hold
from hemalum.io.results import Record, is_current, printable, read_record, stamps, to_json
from hemalum.pipeline.job import Job
from hemalum.pipeline.tiles import available_cores


class Observer(Protocol):
    """Hears how a run is going."""

    def started(self, inputs: int, reused: int) -> None: ...

    def advanced(self, name: str, share: float, area: float) -> None: ...

    def ended(self, name: str, failure: str | None, area: float) -> None: ...


@dataclass(frozen=True)
class Cohort:
    """A results folder after a run."""

    ledger: Ledger
    names: list[str]  # of this run's inputs
    failures: list[Failure]  # of this run


@contextmanager
def run_cohort(
    job: Job,
    inputs: Sequence[Input],
    output: Path,
    observer: Observer,
    *,
    workers: int | None = None,
    scheduler: str | None = None,
) -> Iterator[Cohort]:
    """Process what is not yet done, and yield while the folder is still held."""
    output = absolute(output).resolve()
    if job.beside and any(item.path.parent == output for item in inputs):
        raise UsageError(f"{output} holds inputs of this run; choose another -o folder")
    with ExitStack() as stack:
        client = stack.enter_context(connect(scheduler)) if scheduler else None
        ledger = stack.enter_context(hold(output, job.command))
        rows = [(item.path, ascii((item.mpp, _within(item), item.columns))) for item in inputs]
        claimed = ledger.claim(rows, job.beside)
        entries = {entry.name: entry for entry in claimed}
        settings, ledger.columns = job.settings(), list(job.columns)
        pending = [
            _work_item(settings, *pair, output) for pair in zip(inputs, claimed, strict=True)
        ]
        ledger.save()
        pending = [work for work in pending if not is_current(work.folder, work.request)]
        observer.started(len(inputs), len(inputs) - len(pending))
        refused = [(work, Failure(work.input.problem)) for work in pending if work.input.problem]
        pending = [work for work in pending if not work.input.problem]

        def watch(work: WorkItem, share: float, area: float) -> None:
            observer.advanced(work.folder.name, share, area)

        if client:
            # Dask already runs a task for each of a worker's threads.
            running = run_on_cluster(client, job, pending, workers or 1)
        else:
            running = run_locally(job, pending, workers or available_cores(), watch)
        failures = []
        with closing(running):
            for work, failure in (pair for part in (refused, running) for pair in part):
                if failure and failure.ends_run:
                    raise HemalumError(failure.message)
                if failure:
                    entries[work.folder.name].failure = failure.message
                    failures.append(failure)
                    observer.ended(work.folder.name, failure.message, 0)
                else:
                    figures = (read_record(work.folder) or {}).get("figures", {})
                    observer.ended(work.folder.name, None, figures.get("analyzed_area_mm2") or 0)
        ledger.save()
        yield Cohort(ledger, list(entries), failures)


def _within(item: Input) -> str | list[str] | None:
    """As `result.json` has it: nothing, one path, or a list of several."""
    paths = [printable(spec) for spec in item.within]
    return paths if len(paths) > 1 else next(iter(paths), None)


def _work_item(job_settings: Record, item: Input, entry: Entry, output: Path) -> WorkItem:
    """Note in the ledger what is now asked of an input."""
    settings = {**job_settings, "mpp": item.mpp, "within": _within(item)}
    asked = to_json([__version__, settings, stamps([item.path])])
    entry.request = hashlib.sha256(asked).hexdigest()
    entry.columns, entry.failure = item.columns, None
    return WorkItem(item, output / entry.name, settings, entry.request)

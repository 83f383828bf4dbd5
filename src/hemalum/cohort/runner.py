"""Running one job over many inputs, into a results folder that can be resumed and added to."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from hemalum import __version__
from hemalum.cohort.areas import with_areas
from hemalum.cohort.cluster import connect, run_on_cluster
from hemalum.cohort.inputs import Input, absolute, with_scenes
from hemalum.cohort.local import run_locally
from hemalum.cohort.process import Failure, WorkItem
from hemalum.core.errors import HemalumError, UsageError
from hemalum.io.claims import Claim, claim
from hemalum.io.ledger import Entry, Ledger, hold
from hemalum.io.results import Record, is_current, printable, read_record, stamps, to_json
from hemalum.pipeline.job import Job
from hemalum.pipeline.tiles import available_cores


class Observer(Protocol):
    """Hears how a run is going."""

    def started(self, inputs: int, reused: int, dropped: Sequence[str]) -> None: ...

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
        inputs = with_scenes(inputs)
        before = {entry.key for entry in ledger.entries}
        claimed = claim(ledger, [_claim(item) for item in inputs], job.beside)
        entries = {entry.name: entry for entry in claimed}
        settings, ledger.columns = job.settings(), list(job.columns)
        asked = [
            _work_item(settings, *settled, entry, output)
            for settled, entry in zip(
                with_areas(inputs, claimed, ledger.entries), claimed, strict=True
            )
        ]
        ledger.save()
        refused = [(each, Failure(each.input.problem)) for each in asked if each.input.problem]
        pending = [w for w in asked if not (w.input.problem or is_current(w.folder, w.request))]
        dropped = [entry.name for entry in ledger.dropped if entry.key in before]
        observer.started(len(asked), len(asked) - len(pending) - len(refused), dropped)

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


def _claim(item: Input) -> Claim:
    return Claim(item.path, ascii((item.mpp, _within(item), item.columns)), item.scene, item.origin)


def _work_item(
    job_settings: Record, item: Input, areas: list[Path], entry: Entry, output: Path
) -> WorkItem:
    """Note in the ledger what is now asked of an input."""
    settings = {**job_settings, "mpp": item.mpp, "within": _within(item)}
    slide = [entry.name, entry.fingerprint, stamps([item.path]), *map(printable, areas)]
    entry.request = hashlib.sha256(to_json([__version__, settings, slide])).hexdigest()
    entry.columns = item.columns
    return WorkItem(item, output / entry.name, settings, entry.request, entry.fingerprint, areas)

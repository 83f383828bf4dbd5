"""Running a job from the command line: its progress, its report and its exit status."""

from collections.abc import Callable, Sequence
from inspect import Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from hemalum.cli import options
from hemalum.cli.terminal import complain, say
from hemalum.core.errors import HemalumError, UsageError

if TYPE_CHECKING:
    from hemalum.pipeline.job import Job
    from hemalum.pipeline.pieces import TissueArray

MAX_LINES = 20  # of results on the terminal; the summary has the rest


def model_option(source: str, *kinds: str) -> Any:
    """Load `--model`. One that cannot be used makes the whole call wrong."""
    from hemalum.io.models import load_model

    try:
        return load_model(source, *kinds)
    except HemalumError as error:
        raise UsageError(str(error)) from error


def tissue_array(tma: bool, tma_map: Path | None) -> "TissueArray | None":
    if not (tma or tma_map):
        return None
    from hemalum.io.tma_map import read_tma_map
    from hemalum.pipeline.pieces import TissueArray

    try:
        return TissueArray(read_tma_map(tma_map) if tma_map else None)
    except HemalumError as error:
        raise UsageError(str(error)) from error


def analysis(job_of: Callable[..., "Job"]) -> Callable[..., None]:
    """Make a command of `job_of(scope, **own_options)`, with the options that analyses share.

    An own option `parquet` goes to the folder's tables, since the job has no use for it.
    """

    def command(
        inputs: options.Inputs,
        output: options.Output = Path(f"hemalum-{job_of.__name__}"),
        mpp: options.Mpp = None,
        within: options.Within = None,
        classes: options.Classes = None,
        tma: options.Tma = False,
        tma_map: options.TmaMap = None,
        group: options.Group = None,
        workers: options.Workers = None,
        scheduler: options.Scheduler = None,
        **own: Any,
    ) -> None:
        from hemalum.pipeline.within import Scope

        job = job_of(Scope(classes=tuple(classes or ()), tma=tissue_array(tma, tma_map)), **own)
        places: dict[str, Any] = {"within": within or (), "tma_map": tma_map}
        places["tables"] = {"group": group, "parquet": own.get("parquet")}
        run_job(job, inputs, output, mpp=mpp, workers=workers, scheduler=scheduler, **places)

    *shared, _ = signature(command).parameters.values()
    _, *own = signature(job_of).parameters.values()
    listed = [each.replace(kind=each.KEYWORD_ONLY) for each in (*shared[:2], *own, *shared[2:])]
    command.__signature__ = Signature(listed)  # type: ignore[attr-defined]
    command.__annotations__ = {each.name: each.annotation for each in listed}
    command.__name__, command.__doc__ = job_of.__name__, job_of.__doc__
    return command


def run_job(
    job: "Job",
    inputs: Sequence[str],
    output: Path,
    *,
    mpp: float | None = None,
    within: Sequence[str] = (),
    workers: int | None = None,
    scheduler: str | None = None,
    tma_map: Path | None = None,
    tables: dict[str, Any] | None = None,
) -> None:
    """Run a job on all inputs and write the report. Exits if any input failed.

    The options in `tables` redo no input. The folder keeps them, so its tables never go stale.
    """
    from hemalum.cli.progress import progress_bar
    from hemalum.cohort.inputs import gather_inputs
    from hemalum.cohort.runner import run_cohort
    from hemalum.io.ledger import TABLES
    from hemalum.io.results import CHECK
    from hemalum.report.figures import headline
    from hemalum.report.folder import write_folder
    from hemalum.study.members import require_column

    asked = {key: value for key, value in (tables or {}).items() if value}
    written = {(output / name).resolve() for name in TABLES}
    for path in filter(None, (*inputs, *within, tma_map)):
        if Path(path).resolve() in written:
            raise UsageError(f"{path} is an input, and this run would write over it; copy it first")
    items = gather_inputs(inputs, mpp=mpp, within=within)
    if job.settings().get("classes") and not any(item.within for item in items):
        raise UsageError("--class chooses among the classes of --within, which was not given")
    if "group" in asked:
        array = job.settings().get("tma")
        cores = array.map.cores.values() if array and array.map else ()
        require_column(asked["group"], [*(item.columns for item in items), *cores])
    stems = {item.path.stem for item in items if item.within}
    for path in map(Path, within):
        if path.is_file() and len(stems) > 1 and path.stem in stems:
            complain(f"{path} is applied to every input; give its folder to match files by name")
    try:
        with (
            progress_bar() as bar,
            run_cohort(job, items, output, bar, workers=workers, scheduler=scheduler) as cohort,
        ):
            cohort.ledger.options |= asked
            cohort.ledger.save()
            records, groups = write_folder(cohort.ledger)
    except KeyboardInterrupt:
        complain("stopped; the same command goes on from here")
        raise typer.Exit(130) from None
    names = set(cohort.names)
    done = [each for each in records if each["name"] in names and each["status"] == "ok"]
    for record in done if len(done) <= MAX_LINES else ():
        doubt = f" {CHECK}: {record['message']}" if record["flag"] else ""
        say(f"{record['name']}: {headline(record)}{doubt}")
    if groups:
        say(f"{len(groups.rows)} by {groups.column} in {output / 'groups.csv'}")
        for check in groups.checks:
            say(f"{CHECK}: {check}")
    doubtful = sum(bool(record["flag"]) for record in done)
    flagged = f", of which {doubtful} to {CHECK}" if doubtful else ""
    failed = f", {len(cohort.failures)} failed" if cohort.failures else ""
    say(f"{len(done)} done{flagged}{failed}. Open {output / 'report.html'}")
    if cohort.failures:
        raise typer.Exit(1 if done or not all(f.wrong_call for f in cohort.failures) else 2)

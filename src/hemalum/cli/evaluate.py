"""`hemalum evaluate`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from hemalum.cli import options
from hemalum.cli.running import model_option
from hemalum.cli.terminal import complain, say
from hemalum.cli.train import Dataset, Kind, share_bar


def evaluate(
    kind: Kind,
    dataset: Dataset,
    output: options.Output = Path("hemalum-evaluate"),
    model: Annotated[
        str | None,
        Option("--model", metavar="MODEL", help="A model of that kind. Default: the shipped one."),
    ] = None,
    mpp: options.Mpp = None,
    split: Annotated[
        str | None,
        Option(metavar="NAME", help="Rows of index.csv, or all. Default: the test rows, if any."),
    ] = None,
    classes: Annotated[
        list[str] | None,
        Option("--class", metavar="NAME", help="For cell-types: a type to count; repeatable."),
    ] = None,
    workers: options.Workers = None,
) -> None:
    """Measure a model against truth."""
    from hemalum.core.marker import HER2_SCORES
    from hemalum.learn import evaluate as job
    from hemalum.learn.samples import require_kind
    from hemalum.report.evaluation import require_own_folder, write_evaluation

    require_kind(kind)
    require_own_folder(output)
    if model:
        model_option(model, kind)
    with share_bar("evaluating") as progress:
        result = job.evaluate(
            kind,
            dataset,
            model=model,
            mpp=mpp,
            split=split,
            classes=classes or (),
            workers=workers,
            progress=progress,
        )
    write_evaluation(output, result, model or job.DEFAULT_MODELS[kind])
    for note in result.notes:
        say(note)
    for row in result.failures:
        complain(row["message"])
    if table := result.her2_confusion:
        say("HER2 found" + "".join(f"{score:>5}" for score in HER2_SCORES))
        for score, counts in zip(HER2_SCORES, table, strict=True):
            say(f"true {score:<5}" + "".join(f"{count:5}" for count in counts))
    done = len(result.rows) - len(result.failures)
    say(f"Means over {done} image{'s' * (done != 1)}: {result}.")
    say(f"Open {output / 'report.html'}")
    if result.failures:
        raise typer.Exit(1)

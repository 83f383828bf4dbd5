"""`hemalum train`, and what it shares with `hemalum evaluate`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from hemalum.cli import options
from hemalum.cli.terminal import complain, say

Kind = Annotated[str, Argument(metavar="KIND", help="components, nuclei, regions or cell-types.")]
Dataset = Annotated[
    Path,
    Argument(
        metavar="DATASET",
        help="A folder: images, and masks, points or annotations. Or reviewed results.",
    ),
]


def train(
    kind: Kind,
    dataset: Dataset,
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="The file to write.")],
    mpp: options.Mpp = None,
    split: Annotated[
        str | None,
        Option(metavar="NAME", help="Rows of index.csv, or all. Default: all but the test rows."),
    ] = None,
    learner: Annotated[
        str | None, Option(metavar="NAME", help="For regions: context (default) or dictionary.")
    ] = None,
    references: Annotated[
        int | None, Option(metavar="N", help="For components: references to keep. Default: 10.")
    ] = None,
    workers: options.Workers = None,
) -> None:
    """Train a model on your own labels."""
    from hemalum.learn import train as job

    job.require_free(output, dataset)
    with share_bar("training") as progress:
        result = job.train(
            kind,
            dataset,
            mpp=mpp,
            split=split,
            learner=learner,
            references=references,
            workers=workers,
            progress=progress,
        )
    result.save(output)
    for note in result.notes:
        say(note)
    samples, classes = result.dataset.samples, result.model.classes
    if kind == "components":
        classes = [f"{name} ({label})" for label, name in enumerate(classes, 1)]
    learned = ", ".join(classes) or "nuclei"
    say(f"Learned {learned} from {len(samples)} image{'s' * (len(samples) > 1)}.")
    if result.dataset.is_review:
        say("Corrections give no held-out score; try the model on slides that were not corrected.")
    elif result.held_out is None:
        say("There were too few groups to hold any out, so there is no held-out score.")
    else:
        for row in result.held_out.failures:
            complain(row["message"])
        names = {row["name"] for row in result.held_out.rows}
        held, groups = {s.group for s in samples if s.name in names}, {s.group for s in samples}
        say(f"Held out {len(held)} of {len(groups)} groups: {result.held_out}.")
    say(f"Wrote {output}")


@contextmanager
def share_bar(text: str) -> Iterator[Callable[[float, float], None]]:
    """A progress bar on a terminal, and nothing in a log file."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task(text, total=1)
        yield lambda share, _: bar.update(task, completed=share)

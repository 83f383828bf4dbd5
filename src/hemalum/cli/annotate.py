"""`hemalum annotate`."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Option

from hemalum.cli import options
from hemalum.cli.running import model_option
from hemalum.cli.terminal import say
from hemalum.core.errors import UsageError


def annotate(
    inputs: options.Inputs,
    output: Annotated[
        Path, Option("--output", "-o", metavar="DATASET", help="The dataset, new or existing.")
    ] = Path("dataset"),
    results: Annotated[
        list[Path] | None,
        Option("--results", metavar="DIR", help="An earlier run's results, to review; repeatable."),
    ] = None,
    mpp: options.Mpp = None,
    model: Annotated[
        str, Option("--model", metavar="MODEL", help="The nuclei model for points and scores.")
    ] = "network",
    port: Annotated[
        int, Option("--port", min=0, max=65535, metavar="PORT", help="0 takes any free one.")
    ] = 0,
    no_browser: Annotated[bool, Option("--no-browser", help="Only print the link.")] = False,
    workers: options.Workers = None,
) -> None:
    """Review, label and train in the browser."""
    from hemalum.annotator.editing.project import Project
    from hemalum.annotator.server import serve
    from hemalum.cohort.inputs import absolute, gather_inputs
    from hemalum.io.dataset_writer import hold_dataset

    def announce(link: str) -> None:
        say(link)
        corrections = ", and corrections beside their results" if results else ""
        say(f"Open that link. Labels are saved in {output}{corrections}. Ctrl-C stops.")

    items = gather_inputs(inputs, mpp=mpp)
    if not any(os.path.exists(item.path) and not item.problem for item in items):  # noqa: PTH110
        raise UsageError(f"{items[0].path}: {items[0].problem or 'no such file'}")
    model_option(model, "nuclei")
    # The page shows commands that are to run from any folder.
    named = absolute(model) if Path(model).is_file() else model
    with hold_dataset(absolute(output)) as writer, suppress(KeyboardInterrupt):
        project = Project(items, writer, model=named, results=results or (), workers=workers)
        serve(project, port, announce, browser=not no_browser)

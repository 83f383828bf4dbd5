"""`hemalum compare`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from hemalum.cli.terminal import say


def compare(
    results: Annotated[Path, Argument(metavar="RESULTS", help="A results folder.")],
    reference: Annotated[
        Path,
        Argument(
            metavar="TABLE",
            help="A CSV table with name and some of the summary's columns, or a second folder.",
        ),
    ],
    output: Annotated[
        Path, Option("--output", "-o", metavar="DIR", help="The folder for the report.")
    ] = Path("hemalum-compare"),
) -> None:
    """Measure agreement with a pathologist's table, or with another run."""
    from hemalum.report.agreement import comparison_lines, require_free, write_comparison
    from hemalum.study.compare import compare

    require_free(output, reference)
    comparison = compare(results, reference)
    write_comparison(output, comparison)
    for line in comparison_lines(comparison):
        say(line)
    say(f"Open {output / 'report.html'}")

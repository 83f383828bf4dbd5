"""The list of commands."""

from typing import Annotated

import typer

from hemalum import __version__
from hemalum.cli import analyze, annotate, compare, demo, evaluate, info, normalize, regions, train

app = typer.Typer(
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for command in (
    demo.demo,
    info.info,
    analyze.segment,
    analyze.nuclei,
    analyze.score,
    normalize.normalize,
    regions.regions,
    compare.compare,
    train.train,
    evaluate.evaluate,
    annotate.annotate,
):
    app.command()(command)


def _version(asked: bool) -> None:
    if asked:
        print(f"hemalum {__version__}")
        raise typer.Exit


@app.callback()
def _main(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Stained slides to numbers on an ordinary CPU. For research, not diagnosis."""

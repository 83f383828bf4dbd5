"""`hemalum regions`."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from hemalum.cli.running import analysis, model_option

if TYPE_CHECKING:
    from hemalum.pipeline.job import Job
    from hemalum.pipeline.within import Scope


@analysis
def regions(
    scope: "Scope",
    model: Annotated[
        str, Option("--model", metavar="MODEL", help="A trained regions model, or the shipped one.")
    ] = "tumor",
) -> "Job":
    """Find tumor, or any regions that a model was trained on."""
    from hemalum.pipeline.regions import RegionsJob

    return RegionsJob(model_option(model, "regions"), model, scope)

"""`hemalum regions`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from hemalum.cli import options
from hemalum.cli.running import model_option, run_job, tissue_array


def regions(
    inputs: options.Inputs,
    model: Annotated[str, Option("--model", metavar="MODEL", help="A trained regions model.")],
    output: options.Output = Path("hemalum-regions"),
    mpp: options.Mpp = None,
    within: options.Within = None,
    classes: options.Classes = None,
    tma: options.Tma = False,
    tma_map: options.TmaMap = None,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Find tumor, or any regions that a model was trained on."""
    from hemalum.pipeline.regions import RegionsJob

    loaded = model_option(model, "regions")
    job = RegionsJob(loaded, model, tuple(classes or ()), tissue_array(tma, tma_map))
    run_job(
        job,
        inputs,
        output,
        mpp=mpp,
        within=within,
        workers=workers,
        scheduler=scheduler,
        tma_map=tma_map,
    )

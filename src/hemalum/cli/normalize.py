"""`hemalum normalize`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from hemalum.cli import options
from hemalum.cli.running import run_job

METHODS = "classes, zarella, color-map, all-pixels, reinhard or macenko."


def normalize(
    inputs: options.Inputs,
    output: options.Output = Path("hemalum-normalize"),
    target: Annotated[
        Path | None,
        Option("--target", metavar="IMAGE", help="The colors to match. Default: a shipped H&E."),
    ] = None,
    method: Annotated[str, Option("--method", metavar="NAME", help=METHODS)] = "classes",
    model: Annotated[
        Path | None,
        Option("--model", metavar="MODEL", help="For zarella: a .mat or model file of planes."),
    ] = None,
    lossless: Annotated[
        bool, Option("--lossless", help="Write slides without loss, not as JPEG of quality 90.")
    ] = False,
    mpp: options.Mpp = None,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Give images and slides the stain colors of a target."""
    from hemalum.pipeline.normalize import NormalizeJob

    job = NormalizeJob.prepare(target, method.lower(), model, lossless)
    run_job(job, inputs, output, mpp=mpp, workers=workers, scheduler=scheduler)

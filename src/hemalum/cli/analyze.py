"""`hemalum segment`, `nuclei` and `score`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from hemalum.cli import options
from hemalum.cli.running import model_option, run_job, tissue_array

NucleusModel = Annotated[
    str, Option("--model", metavar="MODEL", help="network, dictionary, or a trained nuclei model.")
]
Labels = Annotated[bool, Option("--labels", help="Also write the label image nuclei.tif.")]


def segment(
    inputs: options.Inputs,
    output: options.Output = Path("hemalum-segment"),
    mpp: options.Mpp = None,
    model: Annotated[
        str, Option("--model", metavar="MODEL", help="A trained components model.")
    ] = "components",
    within: options.Within = None,
    classes: options.Classes = None,
    tma: options.Tma = False,
    tma_map: options.TmaMap = None,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Divide H&E tissue into nuclei, eosinophilic, lumen and blood."""
    from hemalum.pipeline.segment import SegmentJob

    loaded = model_option(model, "components")
    job = SegmentJob(loaded, model, tuple(classes or ()), tissue_array(tma, tma_map))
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


def nuclei(
    inputs: options.Inputs,
    output: options.Output = Path("hemalum-nuclei"),
    mpp: options.Mpp = None,
    model: NucleusModel = "network",
    within: options.Within = None,
    classes: options.Classes = None,
    labels: Labels = False,
    tma: options.Tma = False,
    tma_map: options.TmaMap = None,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Find, separate and measure nuclei in H&E or IHC."""
    from hemalum.pipeline.nuclei import NucleiJob

    loaded = model_option(model, "nuclei")
    job = NucleiJob(loaded, model, tuple(classes or ()), tissue_array(tma, tma_map), labels)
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


def score(
    inputs: options.Inputs,
    output: options.Output = Path("hemalum-score"),
    marker: Annotated[str, Option("--marker", metavar="NAME", help="ki67, er or pr.")] = "ki67",
    mpp: options.Mpp = None,
    model: NucleusModel = "network",
    within: options.Within = None,
    classes: options.Classes = None,
    positive_cut: Annotated[
        float | None,
        Option(metavar="OD", help="A fixed cut on mean nuclear DAB. Default: from each slide."),
    ] = None,
    grade_cuts: Annotated[
        tuple[float, float], Option(metavar="OD OD", help="Mean DAB at which 2+ and 3+ begin.")
    ] = (0.4, 0.6),
    labels: Labels = False,
    tma: options.Tma = False,
    tma_map: options.TmaMap = None,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Score a nuclear marker (Ki-67, ER or PR) in H-DAB."""
    from hemalum.pipeline.score import Marker, ScoreJob

    settings = Marker(marker.lower().replace("-", ""), positive_cut, grade_cuts)
    loaded, array = model_option(model, "nuclei"), tissue_array(tma, tma_map)
    job = ScoreJob(loaded, model, tuple(classes or ()), array, labels, settings)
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

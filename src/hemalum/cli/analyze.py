"""`hemalum segment`, `nuclei` and `score`."""

from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

from hemalum.cli.options import Margin, Parquet
from hemalum.cli.running import analysis, model_option

if TYPE_CHECKING:
    from hemalum.pipeline.job import Job
    from hemalum.pipeline.within import Scope

NucleusModel = Annotated[
    str, Option("--model", metavar="MODEL", help="network, dictionary, or a trained nuclei model.")
]
Labels = Annotated[bool, Option("--labels", help="Also write the label image nuclei.tif.")]


@analysis
def segment(
    scope: "Scope",
    model: Annotated[
        str, Option("--model", metavar="MODEL", help="A trained components model.")
    ] = "components",
) -> "Job":
    """Divide H&E tissue into nuclei, eosinophilic, lumen and blood."""
    from hemalum.pipeline.segment import SegmentJob

    return SegmentJob(model_option(model, "components"), model, scope)


@analysis
def nuclei(
    scope: "Scope",
    model: NucleusModel = "network",
    margin: Margin = None,
    labels: Labels = False,
    parquet: Parquet = False,
) -> "Job":
    """Find, separate, type and measure nuclei in H&E or IHC."""
    from hemalum.pipeline.nuclei import NucleiJob
    from hemalum.scoring.zones import require_margin

    require_margin(margin)
    return NucleiJob(model_option(model, "nuclei"), model, scope, labels, margin=margin)


@analysis
def score(
    scope: "Scope",
    marker: Annotated[
        str | None,
        Option(
            "--marker",
            metavar="NAME",
            help="ki67 (the default), er, pr, her2, cd3 or cd8; any other, or a .toml file.",
        ),
    ] = None,
    compartment: Annotated[
        Literal["nucleus", "cytoplasm", "membrane"] | None,
        Option(case_sensitive=False, help="Where any other marker lies."),
    ] = None,
    cells: Annotated[
        Literal["tumor", "immune", "stromal", "all"] | None,
        Option(case_sensitive=False, help="Which cells count. Default: the marker's own."),
    ] = None,
    sample: Annotated[
        int | None,
        Option(min=1, metavar="N", help="Count only about N cells, spread over the tissue."),
    ] = None,
    seed: Annotated[int, Option(min=0, metavar="N", help="Where --sample starts.")] = 0,
    model: NucleusModel = "network",
    positive_cut: Annotated[
        float | None,
        Option(metavar="OD", help="A fixed cut on mean DAB. Default: from each slide."),
    ] = None,
    grade_cuts: Annotated[
        tuple[float, float] | None,
        Option(metavar="OD OD", help="Mean DAB at which 2+ and 3+ begin. Default: the marker's."),
    ] = None,
    margin: Margin = None,
    labels: Labels = False,
    parquet: Parquet = False,
) -> "Job":
    """Score a marker, such as Ki-67, ER, HER2 or CD8, in IHC."""
    from hemalum.io.markers import choose_marker
    from hemalum.pipeline.sampling import Sample
    from hemalum.pipeline.score import ScoreJob
    from hemalum.scoring.zones import require_margin

    require_margin(margin, sampled=bool(sample))
    chosen = choose_marker(marker, compartment, positive_cut, grade_cuts)
    chosen.require_cells(cells)
    drawn = Sample(sample, seed) if sample else None
    return ScoreJob(
        model_option(model, "nuclei"), model, scope, labels, chosen, cells, drawn, margin=margin
    )

"""A sentence of `methods.md` for each step that one result went through."""

from collections.abc import Iterator
from itertools import chain

from hemalum.core.kinds import ResultKind
from hemalum.io.results import Record
from hemalum.pipeline.sampling import FIRST_TILES
from hemalum.report.citations import as_text

Steps = Iterator[tuple[str, str]]

MARKER_NAMES = {"ki67": "Ki-67", "er": "ER", "pr": "PR", "her2": "HER2", "cd3": "CD3", "cd8": "CD8"}
GUIDELINES = {
    "ki67": "the International Ki67 Working Group (Nielsen et al. 2021)",
    "er": "ASCO/CAP (Allison et al. 2020)",
    "pr": "ASCO/CAP (Allison et al. 2020)",
}
NORMALIZATIONS = {
    "classes": "shifting the colors of each tissue class (Zarella et al. 2015), blended by the "
    "probabilities of a batch-invariant color segmentation (Kothari et al. 2011)",
    "zarella": "shifting the colors of each tissue class (Zarella et al. 2015)",
    "color-map": "matching the quantiles of their distinct colors (Kothari et al. 2011)",
    "all-pixels": "matching the quantiles of their pixels (Kothari et al. 2011)",
    "reinhard": "matching means and spreads in a Lab color space (Reinhard et al. 2001)",
    "macenko": "matching stain vectors and amounts (Macenko et al. 2009)",
}
NUCLEUS_MODELS = {
    "network": "a convolutional network",
    "dictionary": "a dictionary of image patches (Dahl and Larsen 2011)",
}


def steps(record: Record) -> dict[str, str]:
    """The sentences, without their full stops, by the name of the step and in its order."""
    match ResultKind.of(record):
        case ResultKind.NORMALIZE:
            return dict(_normalization(record))
        case ResultKind.SEGMENT | ResultKind.REGIONS:
            return dict(chain(_area(record), _pixels(record)))
        case ResultKind.NUCLEI:
            return dict(chain(_area(record), _nuclei(record), _zones(record)))
        case ResultKind.SCORE:
            return dict(chain(_area(record), _nuclei(record), _score(record), _zones(record)))


def _normalization(record: Record) -> Steps:
    settings = record["settings"]
    how, target = NORMALIZATIONS[settings["method"]], _named(settings["target"])
    yield "colors", f"Colors were normalized to the target {target} by {how}"


def _area(record: Record) -> Steps:
    if record["mpp_source"] == "estimated":
        yield "scale", "The pixel size was estimated from the image"
    yield "tissue", "Tissue was detected automatically, leaving out glass and pen marks"
    if record["settings"].get("tma"):
        yield "array", "The cores of tissue arrays were named by position and measured separately"
    if record["settings"].get("within"):
        classes = " or ".join(map(as_text, record.get("selected_classes") or ()))
        named = f" ({classes})" if classes else ""
        yield "within", f"Analysis was restricted to a given selection{named}"


def _pixels(record: Record) -> Steps:
    classes = ", ".join(as_text(each["name"]) for each in record["classes"])
    how = f"the model {_named(record['model'])}"
    if ResultKind.of(record) is ResultKind.SEGMENT:
        how = f"batch-invariant color segmentation (Kothari et al. 2011) with {how}"
    yield "classes", f"The tissue was divided into classes ({classes}) by {how}"


def _nuclei(record: Record) -> Steps:
    model, counting = record["model"], record.get("counting")
    kind = NUCLEUS_MODELS.get(model["name"], "a trained model")
    yield "nuclei", (
        f"Nuclei were found by {kind}, {_named(model)}, and touching nuclei were separated by a "
        "gray-weighted watershed (Kårsnäs et al. 2011)"
    )  # fmt: skip
    if counting:
        types = ", ".join(map(as_text, counting["types"]))
        yield "types", f"A trained model gave each cell a type ({types})"


def _score(record: Record) -> Steps:
    settings, figures = record["settings"], record["figures"]
    counting = record.get("counting", {"chosen": (), "types": (), "marker": {}})
    name, chosen = settings["marker"], counting["chosen"]
    cells = "all" if chosen == counting["types"] else " and ".join(map(as_text, chosen))
    where = counting["marker"].get("compartment", "nucleus")
    marker = MARKER_NAMES.get(name, as_text(name))
    yield "marker", (
        f"{marker} was measured in the {where} of {cells} cells, after color deconvolution "
        "(Ruifrok and Johnston 2001)"
    )  # fmt: skip
    if sample := settings.get("sample") if figures.get("sampled") else None:
        yield "sample", (
            f"Tiles spread evenly over the tissue (seed {sample['seed']}) were scored, at least "
            f"{FIRST_TILES} and enough for about {sample['cells']:,} cells of each image, and "
            "intervals were taken over those tiles"
        )  # fmt: skip
    if "her2" in figures:
        yield "call", (
            "Each membrane was traced by a trained model and graded by its completeness and "
            "intensity (intense from an optical density of {1:g}), and the score (0 to 3+) follows "
            "ASCO/CAP (Wolff et al. 2018)".format(*settings["grade_cuts"])
        )  # fmt: skip
    else:
        yield "call", _call(record)
    yield "interval", "Percent positive is given with a 95% Wilson interval"
    if any(row.get("category") for row in (figures, *record["pieces"])) and name in GUIDELINES:
        yield "category", f"Categories follow {GUIDELINES[name]}"
    if spot := record.get("hotspot"):
        yield "hotspot", (
            f"The hot spot is the circle of {spot['nuclei']} counted cells, at most "
            f"{spot['max_radius_um']:g} µm in radius, with the highest percent positive"
        )  # fmt: skip


def _call(record: Record) -> str:
    settings = record["settings"]
    rule = "by a cut that was set automatically from each slide's own stains"
    if cut := settings["positive_cut"]:
        rule = f"from a mean optical density of {cut:g}"
    elif record["positive_call"].get("method") == "model":
        rule = "by the nucleus model"
    weak, strong = settings["grade_cuts"]
    return (
        f"Cells were called positive {rule}, and graded 2+ from a mean optical density of "
        f"{weak:g} and 3+ from {strong:g}"
    )


def _zones(record: Record) -> Steps:
    if margin := record["settings"].get("margin") if record.get("zones") else None:
        edge = "the given outline" if record["tumor_edge"] == "drawn" else "the tumor cells' extent"
        yield "zones", (
            f"The invasive margin is a band of {margin:g} µm on each side of {edge}, where that "
            "meets other tissue, and the core is the rest of the tumor"
        )  # fmt: skip


def _named(model: Record) -> str:
    return f"“{as_text(model['name'])}” (SHA-256 {model['sha256'][:12]})"

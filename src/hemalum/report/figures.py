"""Figures as people read them."""

import re
from typing import Any

from hemalum.core.kinds import ResultKind
from hemalum.io.cell_arrays import CELL_ARRAYS
from hemalum.io.corrections import CORRECTED, CORRECTIONS
from hemalum.io.results import Record

LABELS = {
    "percent_positive": "% positive",
    "percent_positive_all": "% positive of all cells",
    "percent_positive_min": "lowest member, %",
    "percent_positive_max": "highest member, %",
    "percent_positive_sd": "SD between members",
    "percent_tumor": "% tumor cells",
    "percent_tumor_min": "lowest member, %",
    "percent_tumor_max": "highest member, %",
    "percent_tumor_sd": "SD between members",
    "percent_low": "95% from",
    "percent_high": "95% to",
    "percent_positive_uncorrected": "% positive, uncorrected",
    "nuclei_uncorrected": "nuclei, uncorrected",
    "true_percent": "true % positive",
    "hotspot_percent": "hot spot %",
    "stroma_immune_cells": "immune cells in the tumor's stroma",
    "stroma_immune": "immune cells in stroma",
    "her2_near": "HER2 near",
    "percent_no_membrane": "% no membrane",
    "percent_incomplete": "% incomplete or faint",
    "percent_complete_moderate": "% complete, weak to moderate",
    "percent_complete_intense": "% complete, intense",
    "h_score": "H-score",
    "allred": "Allred",
    "grade_1": "nuclei 1+",
    "grade_2": "nuclei 2+",
    "grade_3": "nuclei 3+",
}
INTERVAL = ("percent_low", "percent_high")
IN_HEADLINE = (*INTERVAL, "reviewed", "percent_positive_uncorrected", "nuclei_uncorrected")
UNITS = {
    "_per_mm2": " per mm²",
    "_mm2": ", mm²",
    "_um2": ", µm²",
    "_um": ", µm",
    "_px": ", pixels",
    "_od": ", OD",
}
SPELLED = {"her2": "HER2", "dab": "DAB", "dice": "Dice", "f1": "F1", "pq": "PQ", "aji": "AJI"}
MPP_SOURCES = {"option": "as given", "file": "from the file", "estimated": "estimated"}


def label(key: str) -> str:
    for ending, unit in UNITS.items():
        if key.endswith(ending):
            return label(key.removesuffix(ending)) + unit
    return LABELS.get(key) or " ".join(SPELLED.get(word, word) for word in key.split("_"))


def shown(value: Any, key: str = "") -> str:
    if value is None:
        return "–"
    if isinstance(value, bool):
        return "yes" if value else ""
    if isinstance(value, int):
        return f"{value:,}"
    if not isinstance(value, float):
        return str(value)
    if re.search("_share(_min|_max|_sd)?$", key):
        return f"{value:.1%}"
    if key in LABELS:
        return f"{value:,.1f}"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def labeled(figures: dict[str, Any]) -> list[tuple[str, str]]:
    """The figures that exist, each with its label."""
    return [
        (label(key), shown(value, key)) for key, value in figures.items() if _says_something(value)
    ]


def _says_something(value: Any) -> bool:
    return value is not None and value is not False and value != ""


def is_minor(key: str) -> bool:
    """Whether a figure is left out of wide tables. The CSV files hold them all."""
    area = key.endswith(("_px", "_area_mm2")) and not key.startswith(("analyzed", "tissue"))
    return area or key in INTERVAL or key.startswith("grade_")


def columns_of(rows: list[dict[str, Any]]) -> list[str]:
    """The keys worth a column: those that are not minor, and that some row has a value for."""
    keys = {key: None for row in rows for key in row}
    used = {k for row in rows for k, value in row.items() if _says_something(value)}
    used -= {key for key in keys if key.endswith("_cells")}  # their densities say as much
    if "percent_positive" in keys:  # beside a marker's scores, only its own density has room
        used -= {key for key in keys if key.endswith("_per_mm2") and key != "positive_per_mm2"}
    if "her2" in keys:  # the patterns say more
        used -= {"positive", "percent_positive_all", "positive_per_mm2", "percent_no_membrane"}
    if "percent_positive_sd" in keys:  # a group has no headline to give its interval
        used -= {"positive", "analyzed_area_mm2"}
        return [key for key in keys if key in used and (key in INTERVAL or not is_minor(key))]
    return [key for key in keys if key in used and not is_minor(key)]


def headline(record: Record) -> str:
    """An input's result in a sentence or two."""
    estimated = record.get("mpp_source") == "estimated"
    size = f" Pixel size estimated: {record['mpp']:.2g} µm." if estimated else ""
    return result_in_words(record) + review_note(record["figures"]) + size


def review_note(figures: dict[str, Any]) -> str:
    if not figures.get("reviewed"):
        return ""
    percent, count = figures.get("percent_positive_uncorrected"), figures["nuclei_uncorrected"]
    return f" Reviewed; uncorrected, {'' if percent is None else f'{percent:.1f}% of '}{count:,}."


def result_in_words(record: Record) -> str:
    figures = record["figures"]
    if is_array(record):
        return f"{figures['cores']} cores, {figures['missing_cores']} missing; see pieces.csv."
    if (kind := ResultKind.of(record)) is ResultKind.NORMALIZE:
        return f"Normalized to {record['settings']['target']['name']}, as {figures['output']}."
    return in_words(kind, figures)


def in_words(kind: ResultKind, figures: dict[str, Any]) -> str:
    """The figures of `summary.csv` in a sentence."""
    match kind:
        case ResultKind.SCORE if figures.get("her2"):
            return (
                "HER2 {her2}. Of {nuclei:,}, counting {counted}, the membrane is complete and "
                "intense in {percent_complete_intense:.1f}%, complete and weak to moderate in "
                "{percent_complete_moderate:.1f}%, and incomplete or faint in "
                "{percent_incomplete:.1f}%.".format_map(figures)
            )
        case ResultKind.SCORE if figures["nuclei"]:
            return (
                "{percent_positive:.1f}% positive (95% interval {percent_low:.1f} to "
                "{percent_high:.1f}) of {nuclei:,}, counting {counted}.".format_map(figures)
            ) + _of_all(figures)
        case ResultKind.NUCLEI if figures.get("percent_tumor") is not None:
            counted = figures["counted"].removeprefix("all ")
            return f"{figures['nuclei']:,} {counted}; {figures['percent_tumor']:.0f}% are tumor."
        case ResultKind.SCORE | ResultKind.NUCLEI:
            return f"{figures['nuclei']:,} {figures['counted'].removeprefix('all ')}."
    names = [key.removesuffix("_area_px") for key in figures if key.endswith("_area_px")]
    shares = {name: figures[f"{name}_share"] for name in names}
    said = [f"{name} {share:.1%}" for name, share in shares.items() if share is not None]
    return (", ".join(said) or "done") + "."


def _of_all(figures: dict[str, Any]) -> str:
    """The percentage without the choice of cells, where that choice left any out."""
    types = [key.removesuffix("_per_mm2") for key in figures if key.endswith("_per_mm2")]
    cells = sum(figures.get(f"{name}_cells") or 0 for name in types if name != "stroma_immune")
    if cells <= figures["nuclei"]:
        return ""
    return f" Of all {cells:,} cells, {figures['percent_positive_all']:.1f}%."


def is_array(record: Record) -> bool:
    """Whether the input is a tissue array, whose cores are the cases."""
    return bool(record["settings"].get("tma"))


def facts(record: Record) -> list[tuple[str, str]]:
    """What an input's page lists: its figures, then what they rest on."""
    listed = labeled({k: v for k, v in record["figures"].items() if k not in IN_HEADLINE})
    size = record["mpp"] and f"{record['mpp']:.4g} µm, {MPP_SOURCES[record['mpp_source']]}"
    listed.append(("size", f"{record['width']:,} × {record['height']:,} pixels"))
    listed.append(("pixel size", size or "unknown"))
    if record["model"]:
        listed.append(("model", f"{record['model']['name']} ({record['model']['sha256'][:12]})"))
    return listed


def written(record: Record) -> list[str]:
    """The files in an input's folder that a reader may want."""
    own = [name for name in record["files"] if not name.startswith(("pictures/", CELL_ARRAYS))]
    return [
        *own,
        "result.json",
        *[CORRECTIONS, CORRECTED] * bool(record["figures"].get("reviewed")),
    ]

"""The figures of several results as if their cells, or their pixels, were one slide's."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hemalum.core.arrays import Array
from hemalum.core.kinds import ResultKind
from hemalum.core.marker import marker_named
from hemalum.pipeline.job import Row
from hemalum.scoring.counting import GRADES, Counting
from hemalum.scoring.zones import stroma_figures
from hemalum.study.members import Member

ANY = "any"  # the one type of cells whose types are unknown, or cannot be matched
# Figures that need the cells' types, or the cells that were not counted.
TYPED = (f"{ANY}_cells", f"{ANY}_per_mm2", "percent_positive_all")


class Part(NamedTuple):
    """One member's cells. `share` of its analyzed tissue was sampled."""

    counting: Counting
    counts: Array
    area: float | None
    share: float = 1.0


def pooled_figures(members: Sequence[Member]) -> Row:
    """The summary's figures for members that are all `ok`."""
    rows = [member.figures for member in members]
    if ResultKind.of(members[0].record) in (ResultKind.SEGMENT, ResultKind.REGIONS):
        return _pooled_areas(rows)
    figures = pooled_cells([_part(member) for member in members])
    columns = {key for row in rows for key in row}  # a core has fewer than a slide
    if "hotspot_percent" in columns:
        hottest = [spot for row in rows if (spot := row.get("hotspot_percent")) is not None]
        figures["hotspot_percent"] = max(hottest, default=None)
    if "sampled" in columns:
        figures["sampled"] = any(row.get("sampled") for row in rows)
    if "stained_share" in columns:
        figures["stained_share"] = _stained_share(members)
    keys = "tumor_area_mm2", "stroma_area_mm2", "stroma_immune_cells"
    if keys[0] in columns:
        figures |= stroma_figures(*(_sum(row.get(key) for row in rows) for key in keys))
    return figures


def pooled_zones(members: Sequence[Member]) -> list[Row]:
    """A row for each zone, from those members that have zones."""
    parts: dict[str, list[Part]] = {}
    for member in members:
        record, core = member.record, member.figures.get("piece")
        for index, row in enumerate(record.get("zones", ())):
            if row.get("piece") == core:
                counting = Counting.from_json(record["counting"]).of_zone()
                counts = np.array(record["counts"]["zones"][index])
                part = Part(counting, counts, row["analyzed_area_mm2"])
                parts.setdefault(row["zone"], []).append(part)
    return [{"zone": zone, "members": len(own)} | pooled_cells(own) for zone, own in parts.items()]


def pooled_cells(parts: Sequence[Part]) -> Row:
    """Counts add up. Every other figure is that of the summed counts."""
    if len({(part.counting.types, part.counting.chosen) for part in parts}) > 1:
        parts = [_untyped(part) for part in parts]
    countings = [part.counting for part in parts]
    counting = replace(
        countings[0],
        clinical=all(each.clinical for each in countings),
        of_tumor=all(each.of_tumor for each in countings),
    )
    figures = _estimate(counting, parts)
    # A sample stands for its whole slide in rates, but its counts are of the cells that were seen.
    seen = _estimate(counting, [part._replace(share=1) for part in parts])
    counts = ("nuclei", "positive", "analyzed_area_mm2")
    figures |= {k: v for k, v in seen.items() if k in counts or k.startswith("grade_")}
    figures |= {k: v for k, v in seen.items() if k.endswith("_cells")}
    return {k: v for k, v in figures.items() if counting.types != (ANY,) or k not in TYPED}


def _estimate(counting: Counting, parts: Sequence[Part]) -> Row:
    counts = np.sum([np.rint(part.counts / part.share) for part in parts], axis=0).astype(np.int64)
    # Kish's rule: each member's variance enters with the square of its weight.
    variance = sum(p.counts[1].sum() * p.counting.design_effect / p.share**2 for p in parts)
    effect = float(variance / counts[1].sum()) if counts[1].any() else 1.0
    area = _sum(part.area and part.area / part.share for part in parts)
    return replace(counting, design_effect=effect).figures(counts, area)


def _part(member: Member) -> Part:
    record, figures = member.record, member.figures
    area = figures.get("analyzed_area_mm2", figures.get("tissue_area_mm2"))
    if "counting" not in record:
        return Part(*_from_figures(member), area)
    counts = record["counts"]
    own = counts["total"] if member.core is None else counts["pieces"][member.core]
    counting = Counting.from_json(record["counting"])
    return Part(counting, np.array(own), area, record.get("sampled_share", 1.0))


def _from_figures(member: Member) -> tuple[Counting, Array]:
    """A result from before cells had types kept its counts only as figures."""
    settings, figures = member.record["settings"], member.figures
    counts = np.zeros((2, 1, GRADES), np.int64)
    counts[1, 0, 1:] = [figures.get(f"grade_{grade}", 0) for grade in range(1, GRADES)]
    counts[1, 0, 0] = figures["nuclei"] - counts.sum()
    marker = marker_named(settings["marker"]) if "marker" in settings else None
    return Counting((ANY,), (ANY,), marker=marker, of_tumor=bool(settings["within"])), counts


def _untyped(part: Part) -> Part:
    counting = replace(part.counting, types=(ANY,), chosen=(ANY,), of_tumor=False)
    return part._replace(counting=counting, counts=part.counts.sum(axis=1, keepdims=True))


def _stained_share(members: Sequence[Member]) -> float | None:
    pairs = [(member.figures.get("stained_share"), _part(member)) for member in members]
    areas = [part.area and part.area / part.share for _, part in pairs]
    stained = _sum(a and share and share * a for (share, _), a in zip(pairs, areas, strict=True))
    return _ratio(stained, _sum(areas))


def _pooled_areas(rows: Sequence[Row]) -> Row:
    """Shares are of the summed mm², since pixels differ in size, or else of the pixels."""
    names = {
        k.removesuffix("_area_px"): None for row in rows for k in row if k.endswith("_area_px")
    }
    figures = {"analyzed_area_mm2": _sum(row["analyzed_area_mm2"] for row in rows)}
    unit = "px" if figures["analyzed_area_mm2"] is None else "mm2"
    whole = sum(row.get(f"{name}_area_{unit}", 0) for row in rows for name in names)
    for name in names:
        for key in (f"{name}_area_px", f"{name}_area_mm2"):
            figures[key] = _sum(row.get(key) for row in rows)
        figures[f"{name}_share"] = _ratio(figures[f"{name}_area_{unit}"], whole)
    return figures


def _sum(values: Iterable[float | None]) -> float | None:
    """Unknown if any one is."""
    known = list(values)
    return None if None in known else round(sum(filter(None, known)), 8)


def _ratio(part: float | None, whole: float | None) -> float | None:
    return round(part / whole, 6) if whole and part is not None else None

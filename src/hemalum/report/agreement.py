"""What `compare` writes: `agreement.csv`, the charts as SVG files, and a page."""

import re
from collections import Counter
from pathlib import Path
from typing import Any

from hemalum.core.errors import UsageError
from hemalum.io.ledger import read_ledger
from hemalum.io.results import CHECK, PAGE, STATE
from hemalum.io.tables import write_table
from hemalum.report.case_pictures import case_pictures
from hemalum.report.charts import Chart, bland_altman, scatter
from hemalum.report.figures import is_minor, label, shown
from hemalum.report.pages import write_page
from hemalum.review.records import reviewed_results
from hemalum.study.compare import COLUMNS, Comparison, Pairs
from hemalum.study.groups import named
from hemalum.study.members import Member, group_members, grouped_by

TABLES = ("agreement.csv", "pairs.csv", "unmatched.csv")
CHART_ENDINGS = ("-scatter.svg", "-bland-altman.svg")
MAX_FIGURES = 6  # with charts; two runs share dozens
WORST_CASES = 4
MAX_NAMES = 8  # on the terminal


def require_free(folder: Path, reference: Path) -> None:
    """Refuse to write over the reference, or over what another command wrote."""
    if reference.resolve() in {(folder / name).resolve() for name in TABLES}:
        raise UsageError(f"{reference} is an input, and this run would write over it")
    earlier = folder / TABLES[0]
    ours = earlier.is_file() and earlier.read_bytes().startswith(b"figure,n,")
    if (folder / STATE).exists() or (
        not ours and any((folder / name).exists() for name in (*TABLES, PAGE))
    ):
        raise UsageError(f"{folder} holds other results; choose another -o folder")


def write_comparison(folder: Path, comparison: Comparison) -> None:
    write_table(folder / TABLES[0], comparison.agreement.values(), COLUMNS)
    write_table(folder / TABLES[1], _pair_rows(comparison))
    unmatched = [{"name": name, "reason": reason} for name, reason in comparison.unmatched]
    write_table(folder / TABLES[2], unmatched, ("name", "reason"))
    for ending in CHART_ENDINGS:
        for outdated in (folder / "charts").glob(f"*{ending}"):
            outdated.unlink()
    sections = [(pairs, _charts(pairs)) for pairs in _featured(comparison)]
    for _, charts in sections:
        for chart in charts:
            write_page(folder / "charts" / f"{chart.name}.svg", "chart.svg", chart=chart)
    leading = sections[0][0]
    members = _members(comparison)
    write_page(
        folder / PAGE,
        "agreement.html",
        comparison=comparison,
        tables=TABLES,
        sections=sections,
        leading=leading,
        worst=[
            (index, case_pictures(comparison.results, members.get(str(leading.cases[index]), [])))
            for index in leading.worst(WORST_CASES)
        ],
        sentence=sentence,
        interval=interval,
        confusion=lambda pairs: Counter(zip(pairs.reference, pairs.found, strict=True)),
    )


def comparison_lines(comparison: Comparison) -> list[str]:
    """The result for a terminal."""
    lines = [f"{label(pairs.figure)}: {sentence(pairs)}" for pairs in _featured(comparison)]
    for reason in dict.fromkeys(reason for _, reason in comparison.unmatched):
        names = [name for name, why in comparison.unmatched if why == reason]
        lines.append(f"Left out, {reason}: {named(names, MAX_NAMES)}.")
    if comparison.other_columns:
        lines.append(f"Columns not compared: {named(comparison.other_columns, MAX_NAMES)}.")
    return lines + [f"{CHECK}: {check}" for check in comparison.checks]


def sentence(pairs: Pairs) -> str:
    row = pairs.row
    parts = [f"n = {row['n']}"]
    if row["bias"] is not None:
        parts.append(_bias(pairs))
    for key, name in (("icc", "ICC"), ("ccc", "concordance"), ("kappa", "weighted kappa")):
        parts += [f"{name} {interval(row, key)}"] if row[key] is not None else []
    if row["same_share"] is not None:
        parts.append(f"the same in {row['same_share']:.0%}")
    return ", ".join(parts) + "."


def _bias(pairs: Pairs) -> str:
    bias, low, high = (shown(pairs.row[k], pairs.figure) for k in ("bias", "loa_low", "loa_high"))
    return f"bias {bias}" + f" (limits {low} to {high})" * (pairs.row["loa_low"] is not None)


def interval(row: dict[str, Any], key: str) -> str:
    """A coefficient with its 95% interval, as far as they exist."""
    value, low, high = row[key], row[f"{key}_low"], row[f"{key}_high"]
    if value is None:
        return "–"
    return f"{value:.3f}" + ("" if None in (low, high) else f" ({low:.3f} to {high:.3f})")


def _featured(comparison: Comparison) -> list[Pairs]:
    major = [pairs for pairs in comparison.pairs if not is_minor(pairs.figure)]
    few = len(comparison.pairs) <= MAX_FIGURES
    return (comparison.pairs if few or not major else major)[:MAX_FIGURES]


def _charts(pairs: Pairs) -> list[Chart]:
    if pairs.scale:
        return []
    name, names = re.sub(r"\W", "_", pairs.figure), [str(case) for case in pairs.cases]
    values, row = (pairs.figure, names, pairs.found, pairs.reference), pairs.row
    note = f"n = {row['n']}" + (f", ICC {interval(row, 'icc')}" if row["icc"] is not None else "")
    limits = [row[key] for key in ("bias", "loa_low", "loa_high")]
    return [
        scatter(f"{name}-scatter", *values, note),
        bland_altman(f"{name}-bland-altman", *values, limits, _bias(pairs)),
    ]


def _pair_rows(comparison: Comparison) -> list[dict[str, Any]]:
    return [
        {"name": str(case), "figure": pairs.figure}
        | dict(zip(("found", "reference"), pairs.values(index), strict=True))
        | {"difference": pairs.differences[index]}
        for pairs in comparison.pairs
        for index, case in enumerate(pairs.cases)
    ]


def _members(comparison: Comparison) -> dict[str, list[Member]]:
    """The inputs or cores behind each case, by its name."""
    ledger = read_ledger(comparison.results)
    records = reviewed_results(ledger) if ledger else []
    if comparison.level == "groups":
        return group_members(records, grouped_by(comparison.results) or "group")
    members = [Member(record, {}) for record in records]
    if comparison.level == "pieces":
        members = [
            Member(record, {}, index)
            for record in records
            for index in range(len(record.get("pieces", ())))
        ]
    return {member.name: [member] for member in members}

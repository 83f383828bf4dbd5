"""`compare`: a results folder against a pathologist's table, or against another run."""

import os
import re
import statistics
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from hemalum.core.errors import HemalumError
from hemalum.core.marker import HER2_SCORES
from hemalum.io.ledger import read_ledger
from hemalum.io.summary import HEAD
from hemalum.io.tables import Table, is_blank, read_table
from hemalum.metrics import agreement
from hemalum.study.cases import KEYS, Case, Pairing, pair_cases
from hemalum.study.groups import named
from hemalum.study.members import grouped_by

# The ordered categories that a figure may have.
SCALES: dict[str, list[tuple[str, ...]]] = {
    "her2": [HER2_SCORES],
    "category": [("negative", "low positive", "positive"), ("low", "intermediate", "high")],
}
RANKED = ("allred",)  # numbers that are categories too
# Reported first, in this order.
LEADING = ("her2", "percent_positive", "h_score", "allred", "category", "hotspot_percent")
NO_FIGURES = (*HEAD, "counted", "her2_near", "percent_low", "percent_high")
COLUMNS = (
    *("figure", "n", "bias", "loa_low", "loa_high", "icc", "ccc", "kappa"),
    *(f"{name}_{end}" for name in ("bias", "icc", "ccc", "kappa") for end in ("low", "high")),
    "same_share",
)
FEW_CASES = 10  # below this, intervals are so wide that the figures mislead


@dataclass(frozen=True)
class Pairs:
    """One figure in the cases that both sides give it for. A category is its place in `scale`."""

    figure: str
    cases: list[Case]
    found: list[float]
    reference: list[float]
    scale: tuple[str, ...] = ()

    @cached_property
    def row(self) -> dict[str, Any]:
        """Its row of `agreement.csv`."""
        row: dict[str, Any] = dict.fromkeys(COLUMNS) | {"figure": self.figure, "n": len(self.cases)}
        both = self.found, self.reference
        measures: dict[str, Callable[..., agreement.Estimate]] = {}
        if not self.scale:
            _, row["loa_low"], row["loa_high"] = agreement.limits_of_agreement(*both)
            measures = {"bias": agreement.bias, "icc": agreement.icc, "ccc": agreement.concordance}
        if self.scale or self.figure in RANKED:
            measures["kappa"] = agreement.kappa
            row["same_share"] = self.differences.count(0) / len(self.cases)
        for name, measure in measures.items():
            row[name], row[f"{name}_low"], row[f"{name}_high"] = measure(*both)
        return {k: round(v, 6) + 0.0 if isinstance(v, float) else v for k, v in row.items()}

    @cached_property
    def differences(self) -> list[float]:
        return [round(a - b, 9) for a, b in zip(self.found, self.reference, strict=True)]

    def values(self, index: int) -> tuple[Any, Any]:
        """A case's found and reference values, as they are written."""
        found, reference = self.found[index], self.reference[index]
        if self.scale:
            return self.scale[int(found)], self.scale[int(reference)]
        return found, reference

    def worst(self, count: int) -> list[int]:
        """The cases that disagree most."""
        ranked = sorted(range(len(self.cases)), key=lambda n: -abs(self.differences[n]))
        return [n for n in ranked[:count] if self.differences[n]]


@dataclass(frozen=True)
class Comparison:
    """How results agree with a reference. Differences are results minus reference."""

    results: Path
    reference: Path
    #: What was paired: `inputs`, `groups` or `pieces`.
    level: str
    #: Each figure's values, case by case.
    pairs: list[Pairs]
    #: Each name that was left out, and why.
    unmatched: list[tuple[str, str]]
    #: The columns of a table that are no figure of the results.
    other_columns: list[str]
    #: Reasons for doubt, in plain words.
    checks: list[str]

    @property
    def agreement(self) -> dict[str, dict[str, Any]]:
        """The rows of `agreement.csv`, by figure."""
        return {pairs.figure: pairs.row for pairs in self.pairs}


def compare(results: str | os.PathLike[str], reference: str | os.PathLike[str]) -> Comparison:
    """Measure the agreement of a results folder with a reference.

    Parameters
    ----------
    results
        A command's `-o` folder.
    reference
        A second such folder, or a CSV table with `name` and some of the summary's columns. With
        `group`, or the column given to `--group`, it names groups, and with `core` cores.
    """
    results, reference = Path(results).expanduser(), Path(reference).expanduser()
    pairing = pair_cases(results, reference)
    ours, theirs = pairing.ours.table, pairing.theirs.table
    figures = _figures(results, pairing)
    if not any(any(ours.text(figure)) for figure in figures) and "cores" not in ours:
        raise HemalumError(f"{results} has no figures to compare")
    spelled = {_spelling(figure): figure for figure in figures}
    columns: dict[str, str] = {}
    for column in theirs.columns:
        if figure := column if column in figures else spelled.get(_spelling(column)):
            if figure in columns:
                raise HemalumError(f"{reference}: {columns[figure]} and {column} are one figure")
            columns[figure] = column
    if not columns:
        raise HemalumError(
            f"{reference} has no column to compare; name one as the results do: "
            + ", ".join(figure for figure in figures if any(ours.text(figure)))
        )
    pairs = [_pairs(pairing, figure, columns[figure]) for figure in figures if figure in columns]
    if not (filled := [each for each in pairs if each.cases]):
        hint = "; for an array, add a column core" if "cores" in ours else ""
        raise HemalumError(f"no case has {' or '.join(columns)} on both sides{hint}")
    checks = [check for each in filled for check in _unit_checks(each)]
    if not reference.is_dir():
        checks += [f"No case has {each.figure} on both sides." for each in pairs if not each.cases]
    if doubtful := _doubtful(pairing):
        checks.append(f"The results of these have a message: {named(doubtful)}.")
    if (most := max(len(each.cases) for each in filled)) < FEW_CASES:
        checks.append(f"Only {most} case{'s' * (most > 1)}: too few to rely on these figures.")
    known = {*KEYS, (grouped_by(results) or "").casefold(), *map(str.casefold, columns.values())}
    other = [] if reference.is_dir() else [c for c in theirs.columns if c.casefold() not in known]
    left_out = pairing.unmatched() + _without_values(pairing, filled, columns)
    return Comparison(results, reference, pairing.level, filled, left_out, other, checks)


def _without_values(
    pairing: Pairing, filled: Sequence[Pairs], figures: Iterable[str]
) -> list[tuple[str, str]]:
    """The cases that are on both sides, and yet in no figure."""
    ours, theirs = pairing.ours, pairing.theirs
    used = {case for pairs in filled for case in pairs.cases}
    found = [ours.table.text(figure) for figure in figures]
    reasons = "no value in the results", "no value in the reference"
    return [
        (str(ours.cases[a]), reasons[any(column[a] for column in found)])
        for a, b in pairing.rows
        if ours.cases[a] not in used and a not in ours.failed and b not in theirs.failed
    ]


def _doubtful(pairing: Pairing) -> list[str]:
    """The paired cases that hemalum flagged."""
    flags = pairing.ours.table.text("flag")
    return [str(pairing.ours.cases[row]) for row, _ in pairing.rows if flags[row]]


def _figures(results: Path, pairing: Pairing) -> list[str]:
    """The columns that hemalum measured, as against those that came from a list or a map."""
    ledger, ours = read_ledger(results), pairing.ours.table
    summary = read_table(results / "summary.csv", "name")
    listed = {key for entry in ledger.entries for key in entry.columns} if ledger else set()
    listed = {f"list_{key}" if f"list_{key}" in summary else key for key in listed}
    figures = [
        key
        for key in summary.columns
        if key in ours and key not in (*NO_FIGURES, *listed)
        if key in SCALES or all(re.fullmatch(r"[-+.,\deE]*", cell) for cell in ours.text(key))
    ]
    return sorted(figures, key=lambda key: (*LEADING, key).index(key))


def _spelling(heading: str) -> str:
    """A heading as people type it: `H-score`, `% positive` and `Percent positive (%)` all serve."""
    words = re.sub(r"\(%\)\s*$", "", heading.casefold()).replace("%", "percent").replace("²", "2")
    return re.sub(r"[\W_]", "", words).removesuffix("score")


def _pairs(pairing: Pairing, figure: str, column: str) -> Pairs:
    ours, theirs = pairing.ours, pairing.theirs
    rows = [(a, b) for a, b in pairing.rows if a not in ours.failed and b not in theirs.failed]
    given = set(ours.table.text(figure))
    scale = max(SCALES.get(figure, [()]), key=lambda scale: len(given & set(scale)))
    found = _values(ours.table, figure, [a for a, _ in rows], figure, scale)
    # With nothing to pair them with, the reference's cells need not be understood.
    rows = [pair for pair, value in zip(rows, found, strict=True) if value is not None]
    reference = _values(theirs.table, column, [b for _, b in rows], figure, scale)
    both = zip(rows, [value for value in found if value is not None], reference, strict=True)
    kept = [(ours.cases[a], x, y) for (a, _), x, y in both if y is not None]
    cases, xs, ys = map(list, zip(*kept, strict=True)) if kept else ([], [], [])
    return Pairs(figure, cases, xs, ys, scale)


def _values(
    table: Table, column: str, rows: Sequence[int], figure: str, scale: tuple[str, ...]
) -> Sequence[float | None]:
    """A column's numbers or categories in some rows."""
    cells = ["" if is_blank(cell) or cell in ("-", "–") else cell for cell in table.text(column)]
    if scale:
        return [table.category(row, column, cells[row], scale) for row in rows]
    place, wanted = table.columns.index(column), set(rows)
    plain = [list(row) for row in table.rows]
    for row, cell in enumerate(cells):
        plain[row][place] = cell.removesuffix("%").rstrip() if row in wanted else ""
    numbers = replace(table, rows=plain).numbers(column)
    values = []
    for row in rows:
        value = numbers[row]
        if value is not None and "percent" in figure and not 0 <= value <= 100:
            raise table.error(row, f"{column} is {cells[row]}, but must be 0 to 100")
        as_percent = figure.endswith("_share") and cells[row].endswith("%")
        values.append(value / 100 if value and as_percent else value)
    return values


def _unit_checks(pairs: Pairs) -> list[str]:
    """A spreadsheet keeps 25% as 0.25, and people write a share as 25."""
    most = max(pairs.reference)
    if "percent" in pairs.figure and 0 < most <= 1 and statistics.mean(pairs.found) > 5:
        return [f"The reference's {pairs.figure} is never above 1; it must run from 0 to 100."]
    if pairs.figure.endswith("_share") and most > 1:
        return [f"The reference's {pairs.figure} is above 1; write 25% or 0.25, and not 25."]
    return []

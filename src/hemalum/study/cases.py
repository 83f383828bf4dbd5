"""Pairing the rows of a results folder with those of a reference, by name."""

import os
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from hemalum.core.errors import HemalumError
from hemalum.io.claims import folded
from hemalum.io.tables import Table, read_grid, read_table
from hemalum.study.members import grouped_by

KEYS = ("name", "path", "group", "core", "piece")  # the columns that may name a row
_SUFFIX = re.compile(
    r"(\.ome)?(\.(svs|tiff?|qptiff|ndpi|mrxs|scn|bif|czi|dcm|zarr|png|jpe?g|bmp|webp))?$"
)


class Case(NamedTuple):
    """One row's identity: an input, a group, or a piece of an input."""

    name: str
    path: str = ""
    piece: str = ""

    def __str__(self) -> str:
        return f"{self.name} {self.piece}".strip()


@dataclass(frozen=True)
class Side:
    """One of the two tables, with each row's case."""

    table: Table
    cases: list[Case]

    @cached_property
    def failed(self) -> set[int]:
        statuses = enumerate(self.table.text("status"))
        return {row for row, status in statuses if status in ("failed", "missing")}


@dataclass(frozen=True)
class Pairing:
    level: str  # `inputs`, `groups` or `pieces`
    ours: Side
    theirs: Side
    rows: list[tuple[int, int]]

    def unmatched(self) -> list[tuple[str, str]]:
        """Each name that gives no pair, and why."""
        left_out = []
        for index, (side, word) in enumerate([(self.ours, "results"), (self.theirs, "reference")]):
            paired = {pair[index] for pair in self.rows}
            for row, case in enumerate(side.cases):
                if row in side.failed:
                    left_out.append((str(case), f"{side.table.text('status')[row]} in the {word}"))
                elif row not in paired and str(case):
                    left_out.append((str(case), f"only in the {word}"))
        return left_out


def pair_cases(results: Path, reference: Path) -> Pairing:
    """Pair inputs, groups or pieces: whichever the reference names most of."""
    if reference.is_dir():
        level = "pieces" if "cores" in _results(results, "inputs").table else "inputs"
        choices = [(level, _results(reference, level))]
    else:
        choices = _readings(reference, grouped_by(results))
    pairings = []
    for level, theirs in choices:
        if level == "inputs" or (results / f"{level}.csv").exists():
            ours = _results(results, level)
            pairings.append(Pairing(level, ours, theirs, _match(ours.cases, theirs.cases)))
    if not pairings:
        raise HemalumError(f"{reference} names {choices[0][0]}, but {results} has none")
    best = max(pairings, key=lambda pairing: len(pairing.rows))
    _refuse_repeats(best.theirs)
    if not best.rows:
        some, others = (", ".join(map(str, s.cases[:3])) for s in (best.ours, best.theirs))
        raise HemalumError(
            f"no name in {reference} ({others or 'it has no rows'}) is in {results} ({some})"
        )
    return best


def _results(folder: Path, level: str) -> Side:
    if not (folder / "summary.csv").is_file():
        raise HemalumError(f"{folder} is not a results folder: it has no summary.csv")
    file = "summary" if level == "inputs" else level
    key = "group" if level == "groups" else "name"
    table = read_table(folder / f"{file}.csv", key)
    paths = table.text("path") if level == "inputs" else [""] * len(table)
    pieces = table.text("piece") if level == "pieces" else [""] * len(table)
    return Side(table, list(map(Case, table.text(key), paths, pieces)))


def _readings(path: Path, group: str | None) -> list[tuple[str, Side]]:
    """What the rows of a user's table may stand for, the likeliest first."""
    words = {cell.casefold() for row in read_grid(path) for cell in row}
    keys = [*KEYS, group] if group else KEYS
    if not (key := next((key for key in keys if key.casefold() in words), None)):
        other = f", or {group} for the groups" if group else ""
        raise HemalumError(f"{path}: found no header row with the column name{other}")
    table = read_table(path, key)
    listed = [cell.replace("\\", "/") for cell in table.text("path")]
    files = [cell and os.path.abspath(path.parent / cell) for cell in listed]  # noqa: PTH100
    names = [name or file for name, file in zip(table.text("name"), listed, strict=True)]
    readings = []
    for column in ("piece", "core"):
        if column in table:
            readings.append(("pieces", list(map(Case, names, files, table.text(column)))))
    if any(names):
        readings.append(("inputs", list(map(Case, names, files))))
    for column in (group or "group", "group", "name"):
        if column in table:
            readings.append(("groups", list(map(Case, table.text(column)))))
    return [(level, Side(table, cases)) for level, cases in readings]


def _match(ours: Sequence[Case], theirs: Sequence[Case]) -> list[tuple[int, int]]:
    """By ever looser spellings. One that two rows of a table share pairs nothing."""
    if not any(case.name for case in theirs):  # the cores of the only array need no slide's name
        ours = [Case("", "", case.piece) for case in ours]
    spellings: list[Callable[[Case], str]] = [
        lambda case: case.path,
        lambda case: case.name,
        lambda case: folded(case.name),
        lambda case: _loose(case.path or case.name),
    ]
    pairs: dict[int, int] = {}
    for number, spell in enumerate(spellings):
        mine, other = (_unique(cases, spell, number > 0) for cases in (ours, theirs))
        taken = set(pairs.values())
        for key in mine.keys() & other.keys():
            if other[key] not in taken:
                pairs.setdefault(mine[key], other[key])
    return sorted(pairs.items())


def _unique(
    cases: Sequence[Case], spell: Callable[[Case], str], piece_suffices: bool
) -> dict[tuple[str, str], int]:
    keys = [(spell(case), _piece(case)) for case in cases]
    counts = Counter(keys)
    return {
        key: row
        for row, key in enumerate(keys)
        if counts[key] == 1 and (key[0] or (key[1] and piece_suffices))
    }


def _refuse_repeats(side: Side) -> None:
    seen = set()
    for row, case in enumerate(side.cases):
        if str(case) and case in seen:
            raise side.table.error(row, f"{case} is listed twice; keep one row for each")
        seen.add(case)


def _loose(name: str) -> str:
    """Without folder and file type, or the zeros that a spreadsheet takes off `007`."""
    stem = _SUFFIX.sub("", folded(name))
    if stem != folded(name):  # only a file has a folder; `1234/21` is a case number
        stem = re.split(r"[\\/]", stem)[-1]
    return (stem.lstrip("0") or "0") if stem.isdecimal() else stem


def _piece(case: Case) -> str:
    return re.sub(r"[ _-]|(?<!\d)0+(?=\d)", "", case.piece.casefold())

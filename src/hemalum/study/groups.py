"""`--group`: the rows of `groups.csv` and `group_zones.csv`."""

import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from hemalum.io.folder_tables import renamed
from hemalum.io.results import CHECK, Record
from hemalum.pipeline.job import Row
from hemalum.pipeline.score_checks import (
    MIN_NUCLEI,
    SEE_NEAR,
    TOO_FEW,
    clear_her2_scores,
    near_a_limit,
)
from hemalum.scoring.counting import TOO_LITTLE_TUMOR
from hemalum.study.members import Member, group_members
from hemalum.study.pooling import pooled_figures, pooled_zones

MAX_NAMES = 5  # in a message


@dataclass(frozen=True)
class Groups:
    column: str
    rows: list[Row]
    zones: list[Row]
    checks: list[str]  # of the grouping as a whole


def pool_groups(records: Sequence[Record], column: str) -> Groups:
    """Pool the results that share a value in a column of their list, or of an array's map."""
    groups = group_members(records, column)
    checks = []
    if alone := [member.name for member in groups.pop("", []) if member.status == "ok"]:
        checks.append(f"With no {column}, these are in no group: {named(alone)}.")
    spellings = Counter(map(_loosely, groups))
    if alike := [name for name in groups if spellings[_loosely(name)] > 1]:
        checks.append(f"These groups were kept apart, but are spelled alike: {named(alike)}.")
    rows = [_row(name, members) for name, members in groups.items()]
    ours = list({key: None for row in rows for key in row})
    shared = _shared_columns(list(groups.values()), column)
    rows = [
        {key: row.get(key) for key in ours} | renamed(columns, ours)
        for row, columns in zip(rows, shared, strict=True)
    ]
    zones = [
        {"group": name} | row
        for name, members in groups.items()
        for row in pooled_zones([member for member in members if member.status == "ok"])
    ]
    return Groups(column, rows, zones, checks)


def named(names: Sequence[str], most: int = MAX_NAMES) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" * (len(names) > most))


def _row(name: str, members: Sequence[Member]) -> Row:
    done = [member for member in members if member.status == "ok"]
    figures = pooled_figures(done) if done else {}
    checks = near_a_limit(figures) + _checks(members, done)
    row: Row = {"group": name, "members": len(done), "missing": len(members) - len(done)}
    row |= {"flag": CHECK if checks else "", "message": " ".join(checks)}
    for key, value in figures.items():
        row[key] = value
        if lead := _leading(figures).get(key):
            row |= _spread(lead, done)
    if reviewed := sum(bool(each.record["figures"].get("reviewed")) for each in done):
        row["reviewed_members"] = reviewed
    if "counted" in row:
        row["counted"] = _counted(done)
    return row


def _leading(figures: Row) -> dict[str, str]:
    """The figures whose spread between the members is given, by the column that it follows."""
    if "percent_positive" in figures:
        return {"percent_high": "percent_positive"}
    return {key: key for key in figures if key == "percent_tumor" or key.endswith("_share")}


def _spread(key: str, members: Sequence[Member]) -> Row:
    values = [value for member in members if (value := member.figures.get(key)) is not None]
    return {
        f"{key}_min": min(values, default=None),
        f"{key}_max": max(values, default=None),
        f"{key}_sd": round(statistics.stdev(values), 6) if len(values) > 1 else None,
    }


def _counted(members: Sequence[Member]) -> str:
    """The members' own words, each once. A blank field adds no cells, and so no words."""
    words = list({member.figures["counted"]: None for member in _with_cells(members) or members})
    return "; ".join(words[:2]) + "; and others" * (len(words) > 2)


def _with_cells(members: Sequence[Member]) -> list[Member]:
    return [member for member in members if member.figures.get("nuclei")]


def _checks(members: Sequence[Member], done: Sequence[Member]) -> list[str]:
    checks = []
    if failed := [member.name for member in members if member.status == "failed"]:
        checks.append(f"Left out, having failed: {named(failed)}.")
    elif not done:
        checks.append("All its cores are missing.")
    counted = _with_cells(done)
    widened = [each.name for each in counted if TOO_LITTLE_TUMOR in each.figures["counted"]]
    if widened:
        checks.append(f"With too little tumor, all nuclei of these are pooled: {named(widened)}.")
    cells = sum(member.figures["nuclei"] for member in counted)
    if any("positive" in member.figures for member in done) and cells < MIN_NUCLEI:
        checks.append(f"{TOO_FEW}: only {cells} were counted.")
    if len(scores := clear_her2_scores([each.figures for each in counted])) > 1:
        checks.append(f"Its members differ, from HER2 {min(scores)} to {max(scores)}.")
    doubts = {each.record["name"]: doubt for each in done if (doubt := _doubt(each.record))}
    if len(doubts) > 1:
        return [*checks, f"See the messages of {named(list(doubts))}."]
    return checks + [f"{name}: {doubt}" for name, doubt in doubts.items()]


def _doubt(record: Record) -> str:
    """A result's message, less what is judged anew for the pooled cells."""
    message = record["message"]
    anew = TOO_FEW, TOO_LITTLE_TUMOR, SEE_NEAR, *near_a_limit(record["figures"])
    for check in record["checks"]:
        if any(words in check for words in anew):
            message = message.replace(check, "")
    return " ".join(message.split())


def _shared_columns(groups: Sequence[Sequence[Member]], column: str) -> list[dict[str, str]]:
    """The other columns, such as a trial's arm, in which no group's members differ."""
    keys = {key: None for members in groups for member in members for key in member.columns}
    shared: list[dict[str, str]] = [{} for _ in groups]
    for key in keys:
        cells = [{each.columns.get(key, "") for each in members} - {""} for members in groups]
        if key.casefold() != column.casefold() and all(len(own) < 2 for own in cells):
            for row, own in zip(shared, cells, strict=True):
                row[key] = "".join(own)
    return shared


def _loosely(name: str) -> str:
    return "".join(name.casefold().split()).lstrip("0")

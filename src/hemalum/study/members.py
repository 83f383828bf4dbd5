"""Which slides, fields and cores make each group of `--group`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from hemalum.core.errors import UsageError
from hemalum.io.ledger import read_ledger
from hemalum.io.results import Record
from hemalum.io.tables import is_blank
from hemalum.pipeline.job import Row


@dataclass(frozen=True)
class Member:
    """An input, or with `core` that row of its pieces."""

    record: Record
    columns: Mapping[str, str]  # from the list, and from the array's map
    core: int | None = None

    @property
    def figures(self) -> Row:
        return self.record["figures"] if self.core is None else self.record["pieces"][self.core]

    @property
    def name(self) -> str:
        core = "" if self.core is None else f" {self.figures['piece']}"
        return self.record["name"] + core

    @property
    def status(self) -> str:
        """`ok`, `failed`, or for a core `missing`."""
        return self.record["status"] if self.core is None else self.figures.get("status", "ok")


def grouped_by(folder: Path) -> str | None:
    """The column that a results folder's groups come from."""
    ledger = read_ledger(folder)
    return ledger.options.get("group") if ledger else None


def require_column(column: str, tables: Sequence[Mapping[str, str]]) -> None:
    """Refuse a `--group` that no row of the lists or the map gives a value for."""
    if any(value_of(column, row) for row in tables):
        return
    known = ", ".join({name: None for row in tables for name in row if value_of(name, row)})
    raise UsageError(
        f"--group {column}: no input has a value in that column; "
        + (f"choose from {known}" if known else "give a CSV list, or a --tma-map, that has it")
    )


def group_members(records: Sequence[Record], column: str) -> dict[str, list[Member]]:
    """Each group's members, in the order of the inputs. Those with no group are under ``""``."""
    groups: dict[str, list[Member]] = {}
    for record in records:
        for member in _members(record):
            groups.setdefault(value_of(column, member.columns), []).append(member)
    return groups


def value_of(column: str, row: Mapping[str, str]) -> str:
    """A row's cell, under its heading in any letter case; empty where it is blank."""
    cells = (cell for name, cell in row.items() if name.casefold() == column.casefold())
    return next((cell for cell in cells if not is_blank(cell)), "")


def _members(record: Record) -> Iterator[Member]:
    if not (array := record.get("settings", {}).get("tma")):
        yield Member(record, record["columns"])
        return
    mapped = array["map"]["cores"] if array["map"] else {}
    for index, core in enumerate(record["pieces"]):
        own = mapped.get(core["piece"], {})
        listed = {key: cell for key, cell in record["columns"].items() if key not in own}
        yield Member(record, own | listed, index)

"""Writing a results folder's tables again, with the columns that users have added to them."""

import hashlib
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

from hemalum.io.files import write_bytes
from hemalum.io.ledger import TABLES, Entry, Ledger, WrittenTable
from hemalum.io.results import STATE
from hemalum.io.tables import csv_bytes, read_table


def write_folder_table(
    ledger: Ledger, name: str, rows: Sequence[dict[str, Any]], columns: Sequence[str] | None = None
) -> None:
    """Write one of the ledger's `TABLES`. With no rows and no columns, it is removed."""
    path = ledger.folder / name
    if not (rows or columns or path.exists()):
        return
    ours = list(columns or dict.fromkeys(column for row in rows for column in row))
    table = ledger.tables.setdefault(name, WrittenTable({}))
    if path.exists() and _digest(edited := path.read_bytes()) != table.digest:
        # Only added columns can be carried over, so other edits are kept here.
        write_bytes(ledger.folder / STATE / "edited" / f"{_digest(edited)}-{name}", edited)
        read = read_table(path, *TABLES[name][:2])
        known = {column.casefold() for column in table.ours or ours}
        table.added = [column for column in read.columns if column.casefold() not in known]
        edits = [{key.casefold(): cell for key, cell in row.items()} for row in read.records()]
        for place, row in zip(_places(edits, TABLES[name], table.keys), edits, strict=True):
            table.cells[place] = {column: row[column.casefold()] for column in table.added}
    shown = renamed({column: column for column in table.added}, ours, "user_")
    table.added = list(shown)
    table.cells = {
        place: {new: cells[old] for new, old in shown.items() if cells.get(old)}
        for place, cells in table.cells.items()
    }
    keys = _keys(ledger.entries)
    places = _places(rows, TABLES[name], keys)
    rows = [row | table.cells.get(place, {}) for place, row in zip(places, rows, strict=True)]
    data = csv_bytes(rows, [*ours, *table.added])
    # The cells are safe in the ledger before the file changes, whenever the run may be killed.
    table.digest = _digest(data)
    ledger.save()
    if not ours:
        path.unlink()
    elif not path.exists() or path.read_bytes() != data:
        write_bytes(path, data)
    table.keys, table.ours = keys, ours
    ledger.save()


def renamed(
    columns: dict[str, Any], ours: Collection[str], prefix: str = "list_"
) -> dict[str, Any]:
    """A user's columns, with `prefix` on any name that the product also uses."""
    taken = {name.casefold() for name in ours} if columns else ()
    result = {}
    for name, value in columns.items():
        unique = name
        while unique.casefold() in taken or (unique != name and unique in columns):
            unique = prefix + unique
        result[unique] = value
    return result


def _keys(entries: Sequence[Entry]) -> dict[str, str]:
    """Spreadsheets save the name `007` as `7` and `1-2` as a date, but leave a path alone."""
    rows = Counter(entry.path for entry in entries)
    keys = {entry.name.lstrip("0"): entry.key for entry in entries}
    keys |= {entry.name: entry.key for entry in entries}
    return keys | {entry.path: entry.key for entry in entries if rows[entry.path] == 1}


def _places(
    rows: Iterable[Mapping[str, Any]], columns: Sequence[str], keys: Mapping[str, str]
) -> Iterator[str]:
    """What each row is known by, however the table is sorted and the inputs are renamed."""
    seen: Counter[str] = Counter()
    for row in rows:
        cells = [str(row.get(column) or "").strip().lstrip("0") for column in columns]
        if columns[0] == "name":
            cells[0] = keys.get(row.get("path", "")) or keys.get(row["name"], "")
        seen[place := "/".join(cells)] += 1
        yield f"{place}/{seen[place]}"


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]

"""A results folder as a whole: its owner, its lock, and which input has which name."""

import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import filelock
import orjson

from hemalum.core.errors import HemalumError, UsageError
from hemalum.io.files import PARTIAL, write_bytes
from hemalum.io.results import FORMAT_VERSION, PAGE, STATE, to_json
from hemalum.io.tables import read_table

# Each table, and the columns that tell its rows apart. It always has the first two.
TABLES = {
    "summary.csv": ("name",),
    "pieces.csv": ("name", "piece"),
    "annotations.csv": ("name", "kind", "class", "annotation"),
    "zones.csv": ("name", "zone", "piece"),
    "groups.csv": ("group",),
    "group_zones.csv": ("group", "zone"),
}


@dataclass
class Entry:
    """What the folder knows of one input, whether or not it has results."""

    name: str
    path: str
    fingerprint: str | None = None  # of its file, by which it is known again after a move
    row: str = ""  # what tells it from other inputs of the same file
    request: str = ""  # digest of the settings last asked for
    columns: dict[str, str] = field(default_factory=dict)  # passed through from a list
    failure: str | None = None
    scene: int | None = None  # where the file holds several
    origin: str = ""  # the list or folder that named it
    labels: list[str] = field(default_factory=list)  # the files that `--within` folders gave it
    key: str = field(default_factory=lambda: secrets.token_hex(6))  # outlasts its name and path


@dataclass
class WrittenTable:
    """One of `TABLES` as it was last written, by which a user's additions are told apart."""

    keys: dict[str, str]  # `Entry.key` by the name or path that the table shows
    digest: str = ""
    ours: list[str] = field(default_factory=list)  # columns
    added: list[str] = field(default_factory=list)  # the user's columns
    cells: dict[str, dict[str, str]] = field(default_factory=dict)  # the user's, by row


@dataclass
class Ledger:
    folder: Path
    command: str
    entries: list[Entry]  # the rows of the tables
    columns: list[str] = field(default_factory=list)  # in the summary even if every input fails
    options: dict[str, Any] = field(default_factory=dict)  # of the tables; they redo no input
    dropped: list[Entry] = field(default_factory=list)  # no longer named; their files stay
    tables: dict[str, WrittenTable] = field(default_factory=dict)
    moves: dict[str, str] = field(default_factory=dict)  # names in the folder that are to change

    def save(self) -> None:
        """Write the ledger, and carry out its `moves`. After a kill, the next call ends them."""
        self._write()
        # All leave before any arrives, since two inputs may have swapped names.
        moving = self.folder / STATE / "moving"
        if self.moves:
            moving.mkdir(exist_ok=True)
            for old, new in self.moves.items():
                if (self.folder / old).exists():
                    (self.folder / old).rename(moving / new)
            self.moves = {}
            self._write()
        for path in list(moving.glob("*")):
            path.rename(self.folder / path.name)

    def _write(self) -> None:
        content = {each.name: getattr(self, each.name) for each in fields(self)[1:]}
        content = {"format": FORMAT_VERSION, "inputs": content.pop("entries"), **content}
        write_bytes(self.folder / STATE / "ledger.json", to_json(content))


def read_ledger(folder: Path) -> Ledger | None:
    """The ledger of a results folder, or None if the folder is not one."""
    path = folder / STATE / "ledger.json"
    if not path.exists():
        return None
    try:
        content = orjson.loads(path.read_bytes())
        if content.pop("format") <= FORMAT_VERSION:
            entries = [Entry(**entry) for entry in content.pop("inputs")]
            content["dropped"] = [Entry(**entry) for entry in content.get("dropped", ())]
            unknown = {name: {"keys": {e.name: e.key for e in entries}} for name in TABLES}
            tables = content.get("tables", unknown)
            content["tables"] = {name: WrittenTable(**table) for name, table in tables.items()}
            return Ledger(folder, entries=entries, **content)
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise UsageError(f"{path} is damaged; choose another -o folder") from error
    raise UsageError(f"{folder} was written by a newer hemalum; upgrade to use it")


@contextmanager
def hold(folder: Path, command: str) -> Iterator[Ledger]:
    """Take a results folder for one run. The lock ends with the process, however that ends."""
    for path in (folder / name for name in (*TABLES, PAGE)):
        if path.exists() and not (folder / STATE).is_dir():
            raise UsageError(f"{path} is not hemalum's; move it, or choose another -o folder")
    try:
        (folder / STATE).mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(folder / STATE / "lock").acquire(timeout=0)
    except filelock.Timeout as error:
        raise UsageError(f"{folder} is in use by another run") from error
    except OSError as error:
        raise UsageError(f"cannot write to {folder}: {error.strerror}") from error
    with lock:
        ledger = read_ledger(folder) or Ledger(folder, command, [])
        if ledger.command != command:
            if any((folder / e.name).exists() for e in (*ledger.entries, *ledger.dropped)):
                raise UsageError(
                    f"{folder} holds the results of `{ledger.command}`, not `{command}`; "
                    "choose another -o folder"
                )
            ledger = Ledger(folder, command, [], tables=ledger.tables)  # nothing came of that one
        _require_own_tables(folder)
        _sweep(ledger)
        try:
            ledger.save()
            yield ledger
        finally:
            shutil.rmtree(folder / STATE / "staging", ignore_errors=True)


def _require_own_tables(folder: Path) -> None:
    """Before any work is done, since what users have added to them must be read back."""
    for name, keys in TABLES.items():
        if (folder / name).exists():
            try:
                read_table(folder / name, *keys[:2])
            except HemalumError as error:
                raise UsageError(f"{error}; or move it, and it is written anew") from error


def _sweep(ledger: Ledger) -> None:
    """Remove what a killed run left half written."""
    shutil.rmtree(ledger.folder / STATE / "staging", ignore_errors=True)
    for name in (".", STATE, *(entry.name for entry in ledger.entries)):
        for partial in (ledger.folder / name).glob(f"{PARTIAL}*"):
            partial.unlink()

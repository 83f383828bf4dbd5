"""A results folder as a whole: its owner, its lock, and which input has which name."""

import hashlib
import os
import shutil
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import filelock
import orjson

from hemalum.core.errors import UsageError
from hemalum.io.files import PARTIAL, write_bytes
from hemalum.io.results import FORMAT_VERSION, PAGE, STATE, printable, stamps, to_json

# Each table, and how it begins when it is the product's own.
TABLES = {
    "summary.csv": b"name,path,status,",
    "pieces.csv": b"name,piece,",
    "annotations.csv": b"name,kind,",
    "zones.csv": b"name,zone,",
    "groups.csv": b"group,members,",
    "group_zones.csv": b"group,zone,",
}
MAX_NAME_BYTES = 200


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


@dataclass
class Ledger:
    folder: Path
    command: str
    entries: list[Entry]
    columns: list[str] = field(default_factory=list)  # in the summary even if every input fails
    options: dict[str, Any] = field(default_factory=dict)  # of the tables; they redo no input

    def claim(self, inputs: Sequence[tuple[Path, str]], beside: Iterable[str]) -> list[Entry]:
        """An entry for each input: the one it had, or a new one under a name that nothing has.

        An input is a path and an `Entry.row`, since a list may name a slide once for each region.
        It owns its name with the endings in `beside` too.
        """
        endings = ("", *beside)
        earlier = self._by_path({printable(path): path for path, _ in inputs})
        taken = {_folded(path.name) for path in self.folder.iterdir()} | {*TABLES, PAGE}
        taken |= {_folded(entry.name) + ending for entry in self.entries for ending in endings}
        asked = {(printable(path), row) for path, row in inputs}
        tries: Counter[str] = Counter()
        claimed = []
        for path, row in inputs:
            text = printable(path)
            # The same row, or else one that was edited: no other input of this run has it.
            free = [e for e in earlier[text] if e.row == row]
            free += [e for e in earlier[text] if (text, e.row) not in asked]
            if free:
                earlier[text].remove(entry := free[0])
            else:
                name = stem = _stem(path)
                while any(_folded(name) + ending in taken for ending in endings):
                    tries[stem] += 1
                    name = f"{stem}-{tries[stem] + 1}"
                taken |= {_folded(name) + ending for ending in endings}
                self.entries.append(entry := Entry(name, text))
            entry.path, entry.row = text, row
            entry.fingerprint = entry.fingerprint or _fingerprint(path)
            claimed.append(entry)
        return claimed

    def _by_path(self, asked: dict[str, Path]) -> dict[str, list[Entry]]:
        """Entries by path, or by the new path of a file that has moved. Typos are dropped."""
        others = stamps({entry.path for entry in self.entries} - asked.keys())
        gone = {path for path, stamp in others.items() if stamp is None}
        self.entries = [e for e in self.entries if e.path not in gone or e.fingerprint]
        found, moved = defaultdict(list), defaultdict(list)
        for entry in self.entries:
            if entry.path in gone:
                moved[Path(entry.path).name, entry.fingerprint].append(entry)
            else:
                found[entry.path].append(entry)
        for text, path in asked.items():
            if moved and not found[text]:
                found[text] = moved.pop((Path(text).name, _fingerprint(path)), [])
        return found

    def save(self) -> None:
        inputs = [asdict(entry) for entry in self.entries]
        content = {"format": FORMAT_VERSION, "command": self.command, "inputs": inputs}
        content |= {"columns": self.columns, "options": self.options}
        write_bytes(self.folder / STATE / "ledger.json", to_json(content))


def read_ledger(folder: Path) -> Ledger | None:
    """The ledger of a results folder, or None if the folder is not one."""
    path = folder / STATE / "ledger.json"
    if not path.exists():
        return None
    try:
        content = orjson.loads(path.read_bytes())
        if content["format"] <= FORMAT_VERSION:
            entries = [Entry(**entry) for entry in content["inputs"]]
            extras = {key: content[key] for key in ("columns", "options") if key in content}
            return Ledger(folder, content["command"], entries, **extras)
    except (ValueError, LookupError, TypeError) as error:
        raise UsageError(f"{path} is damaged; choose another -o folder") from error
    raise UsageError(f"{folder} was written by a newer hemalum; upgrade to use it")


@contextmanager
def hold(folder: Path, command: str) -> Iterator[Ledger]:
    """Take a results folder for one run. The lock ends with the process, however that ends."""
    ours = (folder / STATE).is_dir()
    for name in (*TABLES, PAGE):
        path = folder / name
        if path.exists() and not (ours and path.read_bytes().startswith(TABLES.get(name, b""))):
            raise UsageError(f"{path} is not as hemalum wrote it; move it, or choose another -o")
    try:
        (folder / STATE).mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(folder / STATE / "lock").acquire(timeout=0)
    except filelock.Timeout as error:
        raise UsageError(f"{folder} is in use by another run") from error
    except OSError as error:
        raise UsageError(f"cannot write to {folder}: {error.strerror}") from error
    with lock:
        ledger = read_ledger(folder) or Ledger(folder, command, [])
        if ledger.command != command and not any(
            (folder / e.name).exists() for e in ledger.entries
        ):
            ledger = Ledger(folder, command, [])  # nothing came of the other command
        if ledger.command != command:
            raise UsageError(
                f"{folder} holds the results of `{ledger.command}`, not `{command}`; "
                "choose another -o folder"
            )
        _sweep(ledger)
        try:
            yield ledger
        finally:
            shutil.rmtree(folder / STATE / "staging", ignore_errors=True)


def _sweep(ledger: Ledger) -> None:
    """Remove what a killed run left half written."""
    shutil.rmtree(ledger.folder / STATE / "staging", ignore_errors=True)
    for name in (".", STATE, *(entry.name for entry in ledger.entries)):
        for partial in (ledger.folder / name).glob(f"{PARTIAL}*"):
            partial.unlink()


def _fingerprint(path: Path) -> str | None:
    """A digest of a file's size and a few parts. Cameras give many files one name and size."""
    try:
        with path.open("rb") as file:
            size = file.seek(0, os.SEEK_END)
            digest = hashlib.sha256(str(size).encode())
            for eighth in range(8):
                file.seek(size * eighth // 8)
                digest.update(file.read(8192))
    except (OSError, ValueError):
        return None
    return digest.hexdigest()


def _stem(path: Path) -> str:
    stem = printable(path.stem).replace("\\", "_").encode()[:MAX_NAME_BYTES].decode(errors="ignore")
    return stem.lstrip(".") or "input"


def _folded(name: str) -> str:
    # Names that differ only in case or in how accents are stored collide on macOS and Windows.
    return unicodedata.normalize("NFC", name).casefold()

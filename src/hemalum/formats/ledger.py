"""A results folder as a whole: its owner, its lock, and which input has which name."""

import shutil
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path

import filelock
import orjson

from hemalum.errors import UsageError
from hemalum.formats.files import PARTIAL, write_bytes
from hemalum.formats.results import FORMAT_VERSION, PAGE, STATE, printable, to_json

TABLES = ("summary.csv", "pieces.csv", "annotations.csv")
MAX_NAME_BYTES = 200


@dataclass
class Entry:
    """What the folder knows of one input, whether or not it has results."""

    name: str
    path: str
    request: str = ""  # digest of the settings last asked for
    columns: dict[str, str] = field(default_factory=dict)  # passed through from a list
    failure: str | None = None


@dataclass
class Ledger:
    folder: Path
    command: str
    entries: list[Entry]

    def claim(self, paths: Iterable[Path], beside: Iterable[str]) -> list[Entry]:
        """An entry for each path: the one it had, or a new one under a name that nothing has.

        An input owns its name with the endings in `beside` too.
        """
        endings = ("", *beside)
        known: dict[str, list[Entry]] = {}
        for entry in self.entries:
            known.setdefault(entry.path, []).append(entry)
        taken = {_folded(path.name) for path in self.folder.iterdir()} | {*TABLES, PAGE}
        taken |= {_folded(entry.name) + ending for entry in self.entries for ending in endings}
        tries: Counter[str] = Counter()
        claimed = []
        for path in paths:
            if known.get(printable(path)):  # a list may name a slide once for each region
                claimed.append(known[printable(path)].pop(0))
                continue
            name = stem = _stem(path)
            while any(_folded(name) + ending in taken for ending in endings):
                tries[stem] += 1
                name = f"{stem}-{tries[stem] + 1}"
            taken |= {_folded(name) + ending for ending in endings}
            self.entries.append(Entry(name, printable(path)))
            claimed.append(self.entries[-1])
        return claimed

    def save(self) -> None:
        inputs = [asdict(entry) for entry in self.entries]
        content = {"format": FORMAT_VERSION, "command": self.command, "inputs": inputs}
        write_bytes(self.folder / STATE / "ledger.json", to_json(content))


def read_ledger(folder: Path) -> Ledger | None:
    """The ledger of a results folder, or None if the folder is not one."""
    path = folder / STATE / "ledger.json"
    if not path.exists():
        return None
    try:
        content = orjson.loads(path.read_bytes())
        if content["format"] <= FORMAT_VERSION:
            return Ledger(folder, content["command"], [Entry(**e) for e in content["inputs"]])
    except (ValueError, LookupError, TypeError) as error:
        raise UsageError(f"{path} is damaged; choose another -o folder") from error
    raise UsageError(f"{folder} was written by a newer hemalum; upgrade to use it")


@contextmanager
def hold(folder: Path, command: str) -> Iterator[Ledger]:
    """Take a results folder for one run. The lock ends with the process, however that ends."""
    if not (folder / STATE).is_dir():
        for name in (*TABLES, PAGE):
            if (folder / name).exists():
                raise UsageError(f"{folder} already holds a {name}; choose another -o folder")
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


def _stem(path: Path) -> str:
    stem = printable(path.stem).replace("\\", "_").encode()[:MAX_NAME_BYTES].decode(errors="ignore")
    return stem.lstrip(".") or "input"


def _folded(name: str) -> str:
    # Names that differ only in case or in how accents are stored collide on macOS and Windows.
    return unicodedata.normalize("NFC", name).casefold()

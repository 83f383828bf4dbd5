"""A results folder as a whole: its owner, its lock, and which input has which name."""

import shutil
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path

import filelock
import orjson

from hemalum.errors import UsageError
from hemalum.formats.files import PARTIAL, write_bytes
from hemalum.formats.results import FORMAT_VERSION, PAGE, STATE, printable, stamps, to_json

# Each table, and how it begins when it is the product's own.
TABLES = {
    "summary.csv": b"name,path,status,",
    "pieces.csv": b"name,piece,",
    "annotations.csv": b"name,kind,",
}
MAX_NAME_BYTES = 200


@dataclass
class Entry:
    """What the folder knows of one input, whether or not it has results."""

    name: str
    path: str
    size: int | None = None  # of its file, by which it is known again after a move
    request: str = ""  # digest of the settings last asked for
    columns: dict[str, str] = field(default_factory=dict)  # passed through from a list
    failure: str | None = None


@dataclass
class Ledger:
    folder: Path
    command: str
    entries: list[Entry]

    def claim(self, paths: Sequence[Path], beside: Iterable[str]) -> list[Entry]:
        """An entry for each path: the one it had, or a new one under a name that nothing has.

        An input owns its name with the endings in `beside` too.
        """
        endings = ("", *beside)
        found = stamps(paths)
        sizes = {path: stamp[0] if stamp else None for path, stamp in found.items()}
        known, moved = self._sort_out(sizes)
        taken = {_folded(path.name) for path in self.folder.iterdir()} | {*TABLES, PAGE}
        taken |= {_folded(entry.name) + ending for entry in self.entries for ending in endings}
        tries: Counter[str] = Counter()
        claimed = []
        for path in paths:
            text = printable(path)
            # A list may name a slide once for each region.
            earlier = known.get(text) or moved.get((Path(text).name, sizes[text]))
            if not earlier:
                name = stem = _stem(path)
                while any(_folded(name) + ending in taken for ending in endings):
                    tries[stem] += 1
                    name = f"{stem}-{tries[stem] + 1}"
                taken |= {_folded(name) + ending for ending in endings}
                earlier = [Entry(name, text)]
                self.entries += earlier
            entry = earlier.pop(0)
            entry.path, entry.size = text, sizes[text] or entry.size
            claimed.append(entry)
        return claimed

    def _sort_out(
        self, asked: Collection[str]
    ) -> tuple[dict[str, list[Entry]], dict[tuple[str, int | None], list[Entry]]]:
        """Entries by path, and those whose file is gone by its name and size. Typos are dropped."""
        gone = {entry.path for entry in self.entries if entry.path not in asked}
        gone = {path for path, stamp in stamps(gone).items() if stamp is None}
        self.entries = [e for e in self.entries if e.path not in gone or e.size is not None]
        known, moved = defaultdict(list), defaultdict(list)
        for entry in self.entries:
            known[entry.path].append(entry)
            if entry.path in gone:
                moved[Path(entry.path).name, entry.size].append(entry)
        return known, moved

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


def _stem(path: Path) -> str:
    stem = printable(path.stem).replace("\\", "_").encode()[:MAX_NAME_BYTES].decode(errors="ignore")
    return stem.lstrip(".") or "input"


def _folded(name: str) -> str:
    # Names that differ only in case or in how accents are stored collide on macOS and Windows.
    return unicodedata.normalize("NFC", name).casefold()

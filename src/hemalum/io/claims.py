"""Which of a results folder's entries each input of a run is, after edits, moves and renames."""

import os
import re
import unicodedata
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import NamedTuple

from hemalum.io.ledger import TABLES, Entry, Ledger
from hemalum.io.results import PAGE, fingerprint, printable

MAX_NAME_BYTES = 200


class Claim(NamedTuple):
    """One input of a run. The fields are those of `Entry`."""

    path: Path
    row: str = ""
    scene: int | None = None
    origin: Path | None = None


def claim(ledger: Ledger, claims: Sequence[Claim], beside: Sequence[str] = ()) -> list[Entry]:
    """An entry for each input: the one it had, or a new one. `Ledger.save` makes it so.

    Entries that these inputs supersede are dropped. An entry owns its name in the folder, with the
    endings in `beside` too.
    """
    with ThreadPoolExecutor(16) as pool:  # on a network drive this is all waiting
        prints = pool.map(fingerprint, (each.path for each in claims))
    asked = [
        Entry("", printable(path), content, row, scene=scene, origin=printable(origin or ""))
        for (path, row, scene, origin), content in zip(claims, prints, strict=True)
    ]
    earlier = _match(asked, [*ledger.entries, *ledger.dropped])
    # A list or folder that has itself moved is named by its new place.
    origins = {new.origin for new in asked} | set(filter(_gone, {e.origin for e in earlier if e}))
    for new, old in zip(asked, earlier, strict=True):
        if old:
            new.key, new.name, new.origin = old.key, old.name, new.origin or old.origin
            new.fingerprint = new.fingerprint or old.fingerprint
    renamed = {
        new.key
        for new, old in zip(asked, earlier, strict=True)
        if not old or _stem(old) != _stem(new) or not _is_named_for_its_file(new)
    }
    _enter(ledger, asked, origins - {""})
    _name(ledger, [entry for entry in asked if entry.key in renamed], ("", *beside))
    return asked


def _match(asked: Sequence[Entry], known: Sequence[Entry]) -> list[Entry | None]:
    """Content counts for more than a path, so that results and notes follow a renamed slide."""
    found: list[Entry | None] = [None] * len(asked)
    taken: set[str] = set()
    prints = {new.path: new.fingerprint for new in asked}

    @cache
    def content_at(path: str) -> str | None:
        return prints[path] if path in prints else fingerprint(Path(path))

    def pair(key: Callable[[Entry], Hashable], among: Sequence[Entry]) -> None:
        # A list may name a slide once for each region. Rows that are as they were go first.
        for row in (lambda entry: entry.row, lambda _: ""):
            free = defaultdict[Hashable, deque[Entry]](deque)
            for old in (old for old in among if old.key not in taken):
                free[key(old), old.scene, row(old)].append(old)
            for index, new in enumerate(asked):
                if not found[index] and (same := free[key(new), new.scene, row(new)]):
                    found[index] = old = same.popleft()
                    taken.add(old.key)

    pair(lambda entry: (entry.path, entry.fingerprint), known)
    sought = {new.fingerprint for new, old in zip(asked, found, strict=True) if not old} - {None}
    moved = [e for e in known if e.fingerprint in sought and content_at(e.path) != e.fingerprint]
    pair(lambda entry: (Path(entry.path).name, entry.fingerprint), moved)
    pair(lambda entry: entry.fingerprint, moved)
    pair(lambda entry: entry.path, known)
    return found


def _enter(ledger: Ledger, asked: Sequence[Entry], origins: set[str]) -> None:
    """Put this run's entries in its order. A slide, list or folder has only the rows it has now."""
    keys, paths = {new.key for new in asked}, {new.path for new in asked}
    ledger.dropped = [entry for entry in ledger.dropped if entry.key not in keys]
    waiting, entries = deque(asked), []
    for entry in ledger.entries:
        in_folder = not origins.isdisjoint(map(str, Path(entry.path).parents))
        if entry.key in keys:
            entries.append(waiting.popleft())
        elif not entry.fingerprint and _gone(entry.path):
            continue  # a typo
        elif entry.path in paths or entry.origin in origins or (in_folder and _gone(entry.path)):
            entry.origin = ""
            ledger.dropped.insert(0, entry)
        else:
            entries.append(entry)
    ledger.entries = [*entries, *waiting]


def _name(ledger: Ledger, unnamed: Sequence[Entry], endings: Sequence[str]) -> None:
    """Give each entry a name that nothing else has. A dropped entry makes way."""

    def owned(entries: Sequence[Entry]) -> set[str]:
        return {folded(entry.name + end) for entry in entries if entry.name for end in endings}

    def give(entry: Entry, stem: str) -> None:
        name = stem
        while any(folded(name + ending) in taken for ending in endings):
            tries[stem] += 1
            name = f"{stem}-{tries[stem] + 1}"
        if entry.name not in ("", name):
            ledger.moves |= {entry.name + ending: name + ending for ending in endings}
        entry.name = name
        taken.update(owned([entry]))

    tries: Counter[str] = Counter()
    taken = {folded(path.name) for path in ledger.folder.iterdir()} | owned(ledger.entries)
    taken = taken - owned(unnamed) - owned(ledger.dropped) | {*TABLES, PAGE}
    for entry in unnamed:
        give(entry, _stem(entry))
    displaced = [entry for entry in ledger.dropped if owned([entry]) & taken]
    taken |= owned(ledger.dropped)
    for entry in displaced:
        give(entry, f"{entry.name}-dropped")


def _is_named_for_its_file(entry: Entry) -> bool:
    return bool(re.fullmatch(re.escape(_stem(entry)) + r"(-\d+)?", entry.name))


def _gone(path: str) -> bool:
    return not os.path.exists(path)  # noqa: PTH110 (Path.exists raises where access is denied)


def _stem(entry: Entry) -> str:
    stem = Path(entry.path).stem.replace("\\", "_").encode()[:MAX_NAME_BYTES]
    # Windows drops a dot or a space from the end of a name.
    name = stem.decode(errors="ignore").strip(". ") or "input"
    return f"{name}-scene-{entry.scene}" if entry.scene else name


def folded(name: str) -> str:
    # Names that differ only in case or in how accents are stored collide on macOS and Windows.
    return unicodedata.normalize("NFC", name).casefold()

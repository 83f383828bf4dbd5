"""One input's results: `DIR/<name>/result.json` and the files that it lists."""

import hashlib
import os
import secrets
import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import orjson

from hemalum.core.errors import HemalumError
from hemalum.slides.discovery import is_zarr

FORMAT_VERSION = 1
STATE = ".hemalum"  # the results folder's own bookkeeping
RECORD = "result.json"
PAGE = "report.html"
METHODS = "methods.md"
CHECK = "check"  # the word for a result that needs checking, in the terminal, tables and pages

Record: TypeAlias = dict[str, Any]


def printable(path: str | os.PathLike[str]) -> str:
    """A path as valid text, even if its bytes are not."""
    return os.fsencode(path).decode(errors="backslashreplace")


def stamps(paths: Iterable[str | os.PathLike[str]]) -> dict[str, list[int] | None]:
    """Each file's size and time of change, by which a changed file is noticed."""
    found: dict[str, list[int] | None] = {}
    for path in paths:
        try:
            parts = [file.stat() for file in _parts(Path(path))]
            size, changed = sum(p.st_size for p in parts), max(p.st_mtime_ns for p in parts)
            found[printable(path)] = [size, changed]
        except (OSError, ValueError):
            found[printable(path)] = None
    return found


def fingerprint(path: Path) -> str | None:
    """A digest of a slide's size and a few parts. Cameras give many files one name and size."""
    digest = hashlib.sha256()
    try:
        parts = _parts(path)
        for part in parts[:: 1 + len(parts) // 16]:
            with part.open("rb") as file:
                size = file.seek(0, os.SEEK_END)
                digest.update(str(size).encode())
                for eighth in range(8):
                    file.seek(size * eighth // 8)
                    digest.update(file.read(8192))
    except (OSError, ValueError):
        return None
    return digest.hexdigest() if parts else None


def _parts(path: Path) -> list[Path]:
    """A file, or the files of a slide that is a folder."""
    if path.is_file():
        return [path]
    return sorted(filter(Path.is_file, path.rglob("*"))) if is_zarr(path) else []


def to_json(value: Any) -> bytes:
    return orjson.dumps(value, option=orjson.OPT_INDENT_2 | orjson.OPT_SERIALIZE_NUMPY) + b"\n"


def read_record(folder: Path) -> Record | None:
    """The record in an input's folder, or None if it has no whole one."""
    try:
        record = orjson.loads((folder / RECORD).read_bytes())
        version = int(record["format"])
    except (OSError, ValueError, LookupError, TypeError):
        return None
    if version > FORMAT_VERSION:
        raise HemalumError(f"{folder / RECORD}: written by a newer hemalum; upgrade to open it")
    return record if record.keys() >= {"request", "sources", "files", "figures"} else None


def is_current(folder: Path, request: str) -> bool:
    """Whether a folder holds all that was requested, from files that have not changed since."""
    record = read_record(folder)
    return (
        record is not None
        and record["request"] == request
        and stamps(record["sources"]) == record["sources"]
        and all((folder / name).is_file() for name in record["files"])
    )


@contextmanager
def staging(folder: Path) -> Iterator[Path]:
    """A hidden stand-in for `folder`, on the same disk, that is removed afterwards."""
    root = folder.parent / STATE / "staging" / secrets.token_hex(4)
    (root / folder.name).mkdir(parents=True)
    try:
        yield root / folder.name
    finally:
        shutil.rmtree(root, ignore_errors=True)


def publish(staged: Path, folder: Path, record: Record, protected: Collection[Path]) -> None:
    """Move staged files into place, the record last, so that a record vouches for its files.

    Files that users added to the folder stay. Nothing in `protected` is replaced or removed.
    """
    files = sorted(filter(Path.is_file, staged.parent.rglob("[!.]*")))
    names = [Path(os.path.relpath(path, staged)).as_posix() for path in files]
    earlier = read_record(folder)
    outdated = {*(earlier["files"] if earlier else ()), PAGE} - set(names)
    folder.mkdir(exist_ok=True)
    # Beside the folder only what has its name is its own, which a renamed input's record is not.
    own = str(folder.resolve())
    outdated = {
        n for n in outdated if str((folder / n).resolve()).startswith((f"{own}{os.sep}", f"{own}."))
    }
    for name in (*names, *outdated):
        if (folder / name).resolve() in protected:
            raise HemalumError(f"{folder / name} is an input of this run; choose another -o folder")
    (staged / RECORD).write_bytes(to_json({"format": FORMAT_VERSION, **record, "files": names}))
    for path in (*files, staged / RECORD):
        with path.open("rb+") as written:
            os.fsync(written.fileno())
    for name in (*outdated, RECORD):
        (folder / name).unlink(missing_ok=True)
    for name in (*names, RECORD):
        (folder / name).parent.mkdir(exist_ok=True)
        (staged / name).replace(folder / name)

"""One input's results: `DIR/<name>/result.json` and the files that it lists."""

import os
import secrets
import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import orjson

from hemalum.core.errors import HemalumError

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
            status = Path(path).stat()
            found[printable(path)] = [status.st_size, status.st_mtime_ns]
        except (OSError, ValueError):
            found[printable(path)] = None
    return found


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
    root = folder.parent / STATE / "staging" / secrets.token_hex(8)
    (root / folder.name).mkdir(parents=True)
    try:
        yield root / folder.name
    finally:
        shutil.rmtree(root, ignore_errors=True)


def publish(staged: Path, folder: Path, record: Record, protected: Collection[Path]) -> None:
    """Move staged files into place, the record last, so that a record vouches for its files.

    Files that users added to the folder stay. Nothing in `protected` is replaced or removed.
    """
    files = sorted(path for path in staged.parent.rglob("*") if path.is_file())
    names = [Path(os.path.relpath(path, staged)).as_posix() for path in files]
    earlier = read_record(folder)
    outdated = {*(earlier["files"] if earlier else ()), PAGE} - set(names)
    folder.mkdir(exist_ok=True)
    outdated = {
        n for n in outdated if (folder / n).resolve().is_relative_to(folder.parent.resolve())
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

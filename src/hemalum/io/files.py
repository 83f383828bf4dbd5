"""Files that appear whole or not at all."""

import errno
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PARTIAL = ".partial-"
DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS)
WINDOWS_PATH = 259  # characters, unless long paths are switched on


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a hidden name beside `path`, and move it into place only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{PARTIAL}{secrets.token_hex(4)}{''.join(path.suffixes[-2:])}")
    try:
        yield partial
        with partial.open("rb+") as written:
            os.fsync(written.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_bytes(path: Path, data: bytes) -> None:
    """Replace `path` with `data` in one step."""
    with atomic(path) as partial:
        partial.write_bytes(data)


def explained(error: OSError) -> str:
    """What the system refused, in words that tell a user what to do."""
    name = error.filename2 or error.filename
    if error.errno in DISK_ERRORS:
        return f"cannot write {name or 'the results'}: {error.strerror}"
    if not name:
        return error.strerror or str(error)
    path = Path(os.fsdecode(name))
    if isinstance(error, PermissionError):
        if os.path.isfile(path) and os.access(path.parent, os.W_OK):  # noqa: PTH113
            return f"{path} is open in another program, or protected; close it and run again"
        return f"no permission to use {path.parent if path.name.startswith(PARTIAL) else path}"
    if error.errno in (errno.ENOENT, errno.ENAMETOOLONG) and len(str(path)) > WINDOWS_PATH - 12:
        return (
            f"{path}: {error.strerror}; on Windows a path this long needs long paths switched on, "
            "or else choose a shorter folder"
        )
    return f"{path}: {error.strerror}"

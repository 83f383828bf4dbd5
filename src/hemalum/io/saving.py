"""A folder that a result is saved into from Python belongs to that result's input."""

import hashlib
import os
from pathlib import Path

import orjson

from hemalum.core.errors import UsageError
from hemalum.io.files import write_bytes
from hemalum.io.results import fingerprint, printable, read_record, to_json
from hemalum.slides.reader import Slide

OWNER = ".hemalum-input.json"
_RESULTS = ("nuclei.*", "components.*", "regions.*")


def take_folder(folder: str | os.PathLike[str], slide: Slide) -> Path:
    """Mark a folder as holding this slide's result. One that holds another's is refused."""
    folder = Path(folder)
    if slide.location:
        path, content = printable(os.path.realpath(slide.location)), fingerprint(slide.location)
    else:
        path, content = None, hashlib.sha256(slide.read(slide.bounds()).data).hexdigest()
    owner = read_record(folder)
    if not owner and (folder / OWNER).is_file():
        owner = orjson.loads((folder / OWNER).read_bytes())
    if owner and any(file for pattern in _RESULTS for file in folder.glob(pattern)):
        same = owner.get("fingerprint") == content or (path and owner["path"] == path)
        if not same or owner.get("scene") != slide.scene:
            other = owner["path"] or "another array"
            other += f", scene {owner['scene']}" if owner.get("scene") else ""
            raise UsageError(f"{folder} holds the result of {other}; save to another folder")
    write_bytes(
        folder / OWNER, to_json({"path": path, "fingerprint": content, "scene": slide.scene})
    )
    return folder

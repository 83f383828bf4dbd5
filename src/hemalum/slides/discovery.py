"""Which files in a folder are slides, and which files make up one slide."""

import json
import os
import re
import struct
from contextlib import suppress
from pathlib import Path

from hemalum.slides.formats import PHOTOS, SUFFIXES

_ASSOCIATED = re.compile(r"\W*(label|macro|overview|thumbnail|preview)( image)?\W*", re.IGNORECASE)
# What scanners save beside a slide. Its label can show a patient's name.
_SIDECAR = re.compile(r"(.+?)[ ._-]+(?:label|macro|overview|preview|thumb(?:nail)?)", re.I)
_SYSTEM_FOLDERS = ("__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found")
_DICOM_HEADER_BYTES = 1 << 18
# The tag (0020,000E) in explicit little-endian form, as whole-slide DICOM always has it.
_SERIES_UID_TAG = b"\x20\x00\x0e\x00UI"
_STUDY_UID_TAG = b"\x20\x00\x0d\x00UI"


def find_slides(folder: Path) -> list[Path]:
    """Every image and slide under `folder`, in natural order, one path for each.

    Hidden files, notes and the results of earlier runs are passed over. A DICOM series is named by
    its largest file, and a MIRAX slide by its `.mrxs` file, also when its data folder is given. A
    folder that may not be opened is listed itself, so that it fails in plain sight.
    """
    folder = Path(folder)
    if not folder.is_dir():
        return []
    if (index := _mirax_index(folder)) is not None:
        return [index]
    if is_zarr(folder):
        return [folder]
    slides: list[Path] = []
    seen = set()
    walk = os.walk(folder, onerror=lambda e: slides.append(Path(e.filename)), followlinks=True)
    for root, folders, names in walk:
        here = Path(root)
        if here.resolve() in seen:
            folders.clear()
            continue
        seen.add(here.resolve())
        folders[:] = sorted(name for name in folders if _may_hold_slides(here / name))
        slides += [here / name for name in folders if is_zarr(here / name)]
        folders[:] = [name for name in folders if not is_zarr(here / name)]
        slides += _slides_among([here / name for name in names if not _is_hidden(name)])
    return sorted(slides, key=_natural)


def slide_files(path: Path) -> tuple[Path, ...]:
    """All the files that the slide at `path` is made of, itself first."""
    others: list[Path] = []
    if path.suffix.lower() == ".mrxs":
        others = [file for file in path.with_suffix("").glob("*") if not _is_hidden(file.name)]
    elif path.suffix.lower() in (".vms", ".vmu"):
        others = _hamamatsu_parts(path)
    elif series := _dicom_series(path):
        others = [file for file in path.parent.iterdir() if _dicom_series(file) == series]
    return (path, *sorted(file for file in others if file != path and file.is_file()))


def is_zarr(path: Path) -> bool:
    """Whether this is the folder of a Zarr group, as an OME-Zarr slide is."""
    marks = (".zgroup", "zarr.json", *([""] if path.suffix.lower() == ".zarr" else []))
    return any(os.access(path / name, os.F_OK) for name in marks)


def is_associated(name: str) -> bool:
    """Whether an image of this name is a photograph of the slide, which can name a patient."""
    return bool(_ASSOCIATED.fullmatch(name))


def _slides_among(files: list[Path]) -> list[Path]:
    slides, parts = [], set()
    series: dict[bytes, list[Path]] = {}
    for file in files:
        suffix = file.suffix.lower()
        # Archives name DICOM files by their UID, with no suffix.
        maybe_dicom = suffix in (".dcm", ".dicom", "") or suffix[1:].isdigit()
        if maybe_dicom and (uid := _dicom_series(file)):
            series.setdefault(uid, []).append(file)
        elif suffix in SUFFIXES:
            slides.append(file)
            if suffix in (".vms", ".vmu"):
                parts.update(_hamamatsu_parts(file))
    slides += [max(sorted(group), key=lambda f: f.stat().st_size) for group in series.values()]
    scans = {name for s in slides if s.suffix.lower() not in PHOTOS for name in (s.stem, s.name)}
    parts.update(s for s in slides if (side := _SIDECAR.fullmatch(s.stem)) and side[1] in scans)
    return [slide for slide in slides if slide not in parts]


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "~$"))


def _may_hold_slides(folder: Path) -> bool:
    if _is_hidden(folder.name) or folder.name in _SYSTEM_FOLDERS:
        return False
    return not _is_result(folder) and _mirax_index(folder) is None


def _is_result(folder: Path) -> bool:
    """Whether hemalum made the folder, and did not just put results among a user's slides."""
    if _head(folder / "result.json", 64).startswith(b'{\n  "format": '):
        return True
    if not os.access(folder / ".hemalum", os.F_OK):
        return False
    # How the ledger's entry for an input inside this folder would begin.
    entry = json.dumps({"path": f"{folder.resolve()}{os.sep}"}, ensure_ascii=False)[1:-2]
    return os.fsencode(entry) not in _head(folder / ".hemalum/ledger.json", -1)


def _head(path: Path, size: int) -> bytes:
    """The first bytes of a file; none if there is no file that may be read."""
    with suppress(OSError):
        if path.is_file():  # opening a pipe would wait forever
            with path.open("rb") as file:
                return file.read(size)
    return b""


def _mirax_index(folder: Path) -> Path | None:
    """The `.mrxs` file whose data this folder holds."""
    if not os.access(folder / "Slidedat.ini", os.F_OK):
        return None
    folder = folder.absolute()
    candidates = (folder.parent / f"{folder.name}{suffix}" for suffix in (".mrxs", ".MRXS"))
    return next((index for index in candidates if index.exists()), None)


def _hamamatsu_parts(index: Path) -> list[Path]:
    text = index.read_text(encoding="utf-8", errors="replace")
    names = re.findall(r"^(?:\w*File[^=]*|MacroImage)=(.+?)\s*$", text, re.MULTILINE)
    return [index.parent / name for name in names]


def _dicom_series(path: Path) -> bytes | None:
    """The series UID of a DICOM file; None for any other file."""
    if _is_hidden(path.name) or _head(path, 132)[128:] != b"DICM":
        return None
    header = _head(path, _DICOM_HEADER_BYTES)
    # References to other series carry the same tag; the file's own comes right after its study's.
    for study in re.finditer(re.escape(_STUDY_UID_TAG) + b"(..)", header, re.DOTALL):
        at = study.end() + struct.unpack("<H", study[1])[0]
        if header[at : at + 6] == _SERIES_UID_TAG:
            return header[at + 8 : at + 8 + int.from_bytes(header[at + 6 : at + 8], "little")]
    return None


def _natural(path: Path) -> tuple[list[str | int], Path]:
    pieces = re.split(r"(\d+)", path.as_posix().casefold())
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)], path

"""Adding to a dataset, new or old, without losing anything that it holds."""

import hashlib
import shutil
import threading
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import filelock

from hemalum.core.errors import HemalumError, UsageError
from hemalum.io import annotations, masks
from hemalum.io.annotations.read import class_key
from hemalum.io.dataset_paths import identify, path_cell, shared_end
from hemalum.io.datasets import (
    Sample,
    files_by_stem,
    match,
    read_dataset,
    stem,
    with_scene,
    without_scene,
)
from hemalum.io.files import atomic
from hemalum.io.results import printable
from hemalum.io.tables import read_table, write_table
from hemalum.slides.discovery import find_slides

ORIGINALS = "originals"  # files from other programs, as they were before their first edit
MAX_NAME_BYTES = 200


class Place(NamedTuple):
    """An image's name in a dataset, which it may not have entered yet."""

    name: str
    source: Path
    mpp: float | None
    scene: int | None = None


class DatasetWriter:
    """The one writer of a dataset. See `hold_dataset`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._lock = threading.Lock()
        self._index = folder / "index.csv"
        started = self._index.is_file() or find_slides(folder / "images")
        samples = read_dataset(folder, missing_ok=True).samples if started else ()
        self._samples = {sample.name: sample for sample in samples}
        # The scenes of one file share the start of their names.
        self._files = {without_scene(sample.name, sample.scene): sample for sample in samples}
        self._by_path = {sample.image.resolve(): name for name, sample in self._files.items()}
        ids = read_table(self._index, "id").text("id") if self._index.is_file() else []
        stems = map(stem, find_slides(folder / "images"))
        self._taken = {class_key(name) for name in (*self._files, *ids, *stems)}
        self._namesakes: dict[str, dict[str, Path]] = defaultdict(dict)
        for name, sample in self._files.items():
            self._namesakes[class_key(stem(sample.image))][name] = sample.image

    def place(self, source: Path, mpp: float | None, scene: int | None = None) -> Place:
        """The name that an image has here, or a new one. Nothing is written."""
        namesakes = self._namesakes[class_key(stem(source))]
        name = self._by_path.get(source.resolve()) or identify(source, namesakes)
        if name is None:
            name = next(name for name in _names(source) if class_key(name) not in self._taken)
            self._taken.add(class_key(name))
            self._by_path[source.resolve()] = name
        if (sample := self._files.get(name)) is None:
            return Place(with_scene(name, scene), source, mpp, scene)
        if not sample.image.exists():  # it has moved to `source`, and no other file can be it now
            namesakes[name] = source
        if mpp and sample.mpp and abs(mpp / sample.mpp - 1) > 1e-3:
            raise UsageError(
                f"{self._index} gives {sample.name} pixels of {sample.mpp:g} µm, not {mpp:g}; "
                "correct one of the two"
            )
        return Place(with_scene(name, scene), source, sample.mpp or mpp, scene)

    def image_of(self, place: Place) -> Path:
        """The file that commands open for this image."""
        known = self._samples.get(place.name)
        return known.image if known and known.image.exists() else place.source

    def lists(self, place: Place) -> bool:
        """Whether commands that read the dataset find this image, with this pixel size."""
        known = self._samples.get(place.name)
        return bool(known and known.mpp == place.mpp and known.image.exists())

    def likeness(self, source: Path) -> int:
        """How many names end both an image's path and a listed one. Place the most alike first."""
        namesakes = self._namesakes[class_key(stem(source))].values()
        return max((shared_end(path, source) for path in namesakes), default=0)

    def files(self) -> list[Path]:
        """Those that training reads, but for the images."""
        folders = [self.folder / part for part in ("annotations", "points", "masks", "colors")]
        labels = [path for folder in folders for path in sorted(folder.glob("[!.]*"))]
        return [self._index, self.folder / "classes.csv", *labels]

    def holds(self, *parts: str) -> bool:
        """Whether any image has a file in one of some parts, such as `points`."""
        return any(map(self._listing, parts))

    def colors_of(self, place: Place) -> Path:
        """Where an image's example pixels and clusters are, or will be."""
        return self.folder / "colors" / f"{place.name}.json"

    def file_of(self, place: Place, part: str) -> Path | None:
        """An image's file in `annotations`, `points`, `areas` or `masks`."""
        return self._match(self._listing(part), place)

    def files_of(self, places: Mapping[str, Place], part: str) -> dict[str, Path]:
        """The same for many images. Those with no file, or with two, are left out."""
        listing = self._listing(part)
        found: dict[str, Path] = {}
        for key, place in places.items():
            with suppress(HemalumError):
                found |= {key: path} if (path := self._match(listing, place)) else {}
        return found

    def enter(self, place: Place, *, copy: bool) -> None:
        """List an image in `index.csv`, by its path or as a `copy` in `images`."""
        with self._lock:
            if self.lists(place):
                return
            rows, columns = self._rows()
            image = self.image_of(place)
            row = next((r for r in rows if _names_image(r["id"], place.name)), None)
            if row is None:
                rows.append(row := {"id": place.name})
                # A copy under another name would no longer be found by its source's.
                if copy and place.name == stem(image):
                    image = self.folder / "images" / f"{place.name}{image.suffix}"
                    with atomic(image) as partial:
                        shutil.copyfile(place.source, partial)
            if image.parent != self.folder / "images":
                row["path"] = path_cell(self.folder, image)
                if printable(row["path"]) != row["path"]:
                    raise HemalumError("the slide's path is not valid text; rename it")
            row |= {"mpp": place.mpp} | ({"scene": place.scene} if place.scene else {})
            columns = list(dict.fromkeys([*columns, *row]))
            write_table(self._index, rows, columns)
            self._samples[place.name] = Sample(place.name, image, place.name, place.mpp)

    def class_names(self) -> list[str]:
        """Those of `classes.csv`, which is never written: only its author knows its numbers."""
        path = self.folder / "classes.csv"
        return list(masks.read_classes(path).values()) if path.is_file() else []

    def keep_original(self, path: Path) -> Path:
        """Copy a file to `originals`, under a name that its content decides."""
        digest = hashlib.sha256(path.read_bytes()).hexdigest()[:8]
        kept = self.folder / ORIGINALS / path.relative_to(self.folder)
        kept = kept.with_name(f"{kept.stem}-{digest}{kept.suffix}")
        with atomic(kept) as partial:
            shutil.copyfile(path, partial)
        return kept

    def _listing(self, part: str) -> dict[str, list[Path]]:
        suffixes = masks.SUFFIXES if part == "masks" else annotations.SUFFIXES
        return files_by_stem(self.folder / part, suffixes)

    def _match(self, listing: dict[str, list[Path]], place: Place) -> Path | None:
        return match(listing, place.name, with_scene(self.image_of(place).name, place.scene))

    def _rows(self) -> tuple[list[dict[str, Any]], list[str]]:
        if not self._index.is_file():
            return [{"id": name} for name in self._samples], ["id"]
        table = read_table(self._index, "id")
        columns = [
            c.lower() if c.lower() in ("id", "path", "mpp", "scene") else c for c in table.columns
        ]
        rows: list[dict[str, Any]] = [dict(zip(columns, r, strict=True)) for r in table.rows]
        if table.separator != "," or table.lines[:1] != [2]:  # a spreadsheet's, and now rewritten
            self.keep_original(self._index)
            for column in columns:
                if column.lower() in ("mpp", "pathologist_percent_positive"):
                    for row, number in zip(rows, table.numbers(column), strict=True):
                        row[column] = number
        return rows, columns


@contextmanager
def hold_dataset(folder: Path) -> Iterator[DatasetWriter]:
    """Take a dataset for editing. The lock ends with the process, however that ends."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(folder / ".annotate.lock").acquire(timeout=0)
    except filelock.Timeout as error:
        raise UsageError(f"{folder} is open in another `hemalum annotate`") from error
    except OSError as error:
        raise UsageError(f"cannot write to {folder}: {error.strerror}") from error
    with lock:
        yield DatasetWriter(folder)


def _names(source: Path) -> Iterator[str]:
    # A table trims its cells, and a file that starts with a dot or a tilde is passed over.
    text = "".join(c if c.isprintable() and c != "\\" else "_" for c in printable(stem(source)))
    name = text.encode()[:MAX_NAME_BYTES].decode(errors="ignore").lstrip(".~' ").rstrip() or "image"
    yield name
    yield from (f"{name}-{number}" for number in count(2))


def _names_image(cell: str, name: str) -> bool:
    return cell.casefold() == name.casefold() or (
        Path(cell).suffix.lower() in masks.SUFFIXES and stem(Path(cell)) == name
    )

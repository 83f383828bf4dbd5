"""A dataset: `images/`, their truth under the same stems, `index.csv` and `classes.csv`."""

import os
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path, PureWindowsPath

from hemalum.core.errors import HemalumError, UsageError
from hemalum.core.marker import HER2_SCORES
from hemalum.io import annotations, masks
from hemalum.io.dataset_paths import identify, locate
from hemalum.io.tables import Table, read_table
from hemalum.slides.discovery import find_slides

AREAS = "areas"  # the folder of areas to score, which teach no model


@dataclass(frozen=True)
class Sample:
    """One image and the files of its truth."""

    name: str
    image: Path
    group: str  # the patient or slide; never split between training and testing
    mpp: float | None = None
    split: str = ""
    percent_positive: float | None = None  # a pathologist's figure
    mask: Path | None = None
    points: Path | None = None
    annotations: Path | None = None
    scene: int | None = None  # where its file holds several
    her2: int | None = None  # a pathologist's score, 0 to 3

    @property
    def labels(self) -> list[Path]:
        return [path for path in (self.mask, self.points, self.annotations) if path]


@dataclass(frozen=True)
class Dataset:
    folder: Path
    samples: tuple[Sample, ...]
    classes: dict[int, str]  # from classes.csv
    notes: tuple[str, ...] = ()  # what was left out, and why
    is_review: bool = False  # a results folder, whose samples' annotations are corrections

    @cached_property
    def has_areas(self) -> bool:
        return any(sample.mask or sample.annotations for sample in self.samples)

    def files(self) -> list[Path]:
        """Every file that the dataset is made of."""
        tables = [self.folder / "index.csv", self.folder / "classes.csv"]
        return tables + [path for s in self.samples for path in (s.image, *s.labels)]

    def for_training(self, split: str | None = None) -> "Dataset":
        """The rows of `split`; by default all but the test and validation rows, if that is any."""
        kept = [s for s in self.samples if not s.split.startswith(("test", "val"))]
        return self._rows(split, kept)

    def for_testing(self, split: str | None = None) -> "Dataset":
        """The rows of `split`; by default the test rows, or else validation rows, or else all."""
        test, validation = (
            [s for s in self.samples if s.split.startswith(word)] for word in ("test", "val")
        )
        return self._rows(split, test or validation)

    def keep(self, samples: Iterable[Sample], reason: str = "") -> "Dataset":
        """Some of the samples, with a note of the `reason` that the others were left out."""
        kept = tuple(samples)
        names = {sample.name for sample in kept}
        others = [sample.name for sample in self.samples if sample.name not in names]
        note = (_left_out(others, reason),) if others and reason else ()
        return replace(self, samples=kept, notes=self.notes + note)

    def _rows(self, split: str | None, default: list[Sample]) -> "Dataset":
        if split is None:
            kept = default or list(self.samples)
        else:
            wanted = split.casefold()
            kept = [s for s in self.samples if wanted == "all" or s.split.startswith(wanted)]
        if not kept:
            splits = ", ".join(sorted({s.split for s in self.samples if s.split} | {"all"}))
            raise UsageError(f"{self.folder}: no image is in the split {split!r}; choose {splits}")
        chosen = self.keep(kept, "in another split")
        names = {sample.name for sample in kept}
        shared = {s.group for s in kept} & {s.group for s in self.samples if s.name not in names}
        if shared:
            note = f"The group {min(shared)} is in two splits, which flatters the test."
            chosen = replace(chosen, notes=(*chosen.notes, note))
        return chosen


def read_dataset(
    folder: str | os.PathLike[str], *, mpp: float | None = None, missing_ok: bool = False
) -> Dataset:
    """List a dataset's files. `mpp` overrides the pixel sizes of `index.csv`.

    A `path` there that leads to no file is an error, unless `missing_ok`.
    """
    folder = Path(folder)
    if not (folder / "images").is_dir() and not (folder / "index.csv").is_file():
        raise UsageError(f"{folder}: not a dataset, which has a folder named images")
    images = by_stem(find_slides(folder / "images"))
    notes: list[str] = []
    if (folder / "index.csv").is_file():
        samples = _indexed(folder / "index.csv", images, notes, missing_ok)
    else:
        paths = [only(paths) for paths in images.values()]
        samples = [Sample(stem(path), path, stem(path)) for path in paths]
    if not samples:
        raise HemalumError(f"{folder}: the dataset has no images")
    mask, points, shapes = (
        files_by_stem(folder / name, suffixes)
        for name, suffixes in (
            ("masks", masks.SUFFIXES),
            ("points", annotations.SUFFIXES),
            ("annotations", annotations.SUFFIXES),
        )
    )
    samples = [
        replace(
            s,
            mpp=mpp or s.mpp,
            mask=labels_of(mask, s.name, s.image),
            points=labels_of(points, s.name, s.image),
            annotations=labels_of(shapes, s.name, s.image),
        )
        for s in samples
    ]
    table = folder / "classes.csv"
    classes = masks.read_classes(table) if table.is_file() else {}
    return Dataset(folder, tuple(samples), classes, tuple(notes))


class DatasetIndex:
    """What a folder's `index.csv`, if it has one, says of images that may lie anywhere."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._path = folder, folder / "index.csv"
        self._sizes: dict[str, float | None] = {}
        self._listed: dict[str, dict[str, str]] = {}  # `path` by `id`, by file name or else `id`
        if self._path.is_file():
            table = read_table(self._path, "id").without_total()
            names = map(without_scene, table.text("id"), table.text("scene"))
            for name, cell, mpp in zip(
                names, table.text("path"), table.positive_numbers("mpp"), strict=True
            ):
                self._listed.setdefault(PureWindowsPath(cell).name or name, {})[name] = cell
                self._sizes[_key(name)] = mpp

    def name_of(self, image: Path) -> str:
        """The stem of an image's labels. Where the index gives paths, stems may be ambiguous."""
        listed = self._listed.get(image.name, {}).items()
        namesakes = {name: locate(self._folder, cell) for name, cell in listed if cell}
        elsewhere = any(path.parent != self._folder / "images" for path in namesakes.values())
        if namesakes and stem(image) in self._listed:
            namesakes[stem(image)] = self._folder / "images" / image.name
        if name := identify(image, namesakes):
            return name
        if elsewhere:
            raise HemalumError(
                f"{self._path} lists another slide named {stem(image)}, but not {image}"
            )
        return stem(image)

    def mpp_of(self, image: Path) -> float | None:
        return self._sizes.get(_key(self.name_of(image))) or self._sizes.get(_key(image.name))


def with_scene(name: str, scene: int | str | None) -> str:
    """The stem of the labels of one scene of a file."""
    return f"{name}-scene-{scene}" if scene else name


def without_scene(name: str, scene: int | str | None) -> str:
    return name.removesuffix(with_scene("", scene))


def stem(path: Path) -> str:
    """A file's name without its suffix; `.ome.tif` and `.geojson.gz` are each one suffix."""
    inner = Path(path.stem)
    return (
        inner.stem if inner.suffix.lower() in (".ome", ".geojson", ".json", ".xml") else path.stem
    )


def by_stem(paths: Iterable[Path]) -> dict[str, list[Path]]:
    found: dict[str, list[Path]] = {}
    for path in paths:
        found.setdefault(_key(stem(path)), []).append(path)
    return found


def files_by_stem(folder: Path, suffixes: Sequence[str]) -> dict[str, list[Path]]:
    paths = sorted(folder.iterdir()) if folder.is_dir() else []
    return by_stem(p for p in paths if p.suffix.lower() in suffixes and p.name[0] not in ".~")


def match(files: dict[str, list[Path]], *names: str) -> Path | None:
    """The file for the first of `names` that has one."""
    return next((only(files[_key(name)]) for name in names if _key(name) in files), None)


def labels_of(files: dict[str, list[Path]], name: str, image: Path) -> Path | None:
    """The file for an image that goes by `name`. QuPath names its exports `a.svs.geojson`."""
    return match(files, name, image.name if name == stem(image) else name)


def only(paths: list[Path]) -> Path:
    if len(paths) > 1:
        raise HemalumError(f"{paths[0]} and {paths[1]} have the same stem; keep one, or rename one")
    return paths[0]


def _key(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _left_out(names: Sequence[str], reason: str) -> str:
    shown = ", ".join(names[:3]) + (", ..." if len(names) > 3 else "")
    return f"Left out {len(names)} image{'s' * (len(names) > 1)} {reason} ({shown})."


def _her2_scores(table: Table, notes: list[str]) -> list[int | None]:
    """A study's column of that name may hold something else, such as each patient's status."""
    cells = enumerate(table.text("her2"))
    try:
        return [table.category(row, "her2", cell, HER2_SCORES) for row, cell in cells]
    except HemalumError as error:
        notes.append(f"The column her2 was left out: {error}")
        return [None] * len(table)


def _indexed(
    path: Path, images: dict[str, list[Path]], notes: list[str], missing_ok: bool
) -> list[Sample]:
    table = read_table(path, "id").without_total()
    columns = zip(
        table.text("id", required=True),
        *(table.text(column) for column in ("path", "group", "split")),
        table.positive_numbers("mpp"),
        table.numbers("pathologist_percent_positive"),
        _her2_scores(table, notes),
        strict=True,
    )
    samples: dict[str, Sample] = {}
    groups: dict[str, str] = {}
    absent, scenes = [], table.positive_numbers("scene")
    for row, (name, given, group, split, mpp, percent, her2) in enumerate(columns):
        if percent is not None and not 0 <= percent <= 100:
            raise table.error(row, f"pathologist_percent_positive is {percent:g}, not 0 to 100")
        image = locate(path.parent, given) if given else match(images, name, stem(Path(name)))
        if image is None:
            absent.append(name)
            continue
        if not (missing_ok or image.exists()):
            raise table.error(row, f"there is no file {image}")
        if given and image != path.parent / given:
            notes.append(f"There is no file {given}, so {image} was taken for it.")
        name = name if given else stem(image)
        if _key(name) in samples:
            raise table.error(row, f"{name} is listed twice")
        scene = int(scenes[row] or 0) or None
        group = group or without_scene(name, scene)
        group = groups.setdefault(_key(group), group)  # `p1` is the patient `P1`
        samples[_key(name)] = Sample(
            name, image, group, mpp, split.casefold(), percent, scene=scene, her2=her2
        )
    listed = {sample.image for sample in samples.values()}
    unlisted = [stem(p) for paths in images.values() for p in paths if p not in listed]
    if unlisted and not samples:
        raise HemalumError(f"{path}: no id is the stem of a file in images, such as {unlisted[0]}")
    for names, reason in ((absent, "of index.csv with no file"), (unlisted, "not in index.csv")):
        notes += [_left_out(names, reason)] if names else []
    return list(samples.values())

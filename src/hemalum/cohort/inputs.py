"""From what a user names (files, folders, CSV lists) to a flat list of inputs."""

import math
import os
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from hemalum.core.errors import HemalumError, UsageError
from hemalum.io.tables import is_blank, read_table
from hemalum.slides.discovery import find_slides
from hemalum.slides.reader import count_scenes

# A workbook is taken for a list too, so that it is refused with the advice to save it as CSV.
LIST_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xls", ".ods")


@dataclass(frozen=True)
class Input:
    """One slide to process. `problem` is why it cannot be, where that is already known."""

    path: Path
    mpp: float | None = None
    within: tuple[str, ...] = ()  # all of them apply
    columns: dict[str, str] = field(default_factory=dict)
    problem: str | None = None
    scene: int | None = None  # where the file holds several
    origin: Path | None = field(default=None, compare=False, repr=False)  # its list or folder


def gather_inputs(
    paths: Sequence[str | os.PathLike[str]], *, mpp: float | None = None, within: Sequence[str] = ()
) -> list[Input]:
    """Expand folders and lists. A list's own `mpp` and `within` win over the options.

    A slide named twice in the same way is one input.
    """
    if mpp is not None and not 0 < mpp < math.inf:
        raise UsageError(f"--mpp is {mpp}, but must be a pixel size in µm, above 0")
    within = tuple(dict.fromkeys(str(absolute(spec)) for spec in within))
    for spec in within:
        if not Path(spec).exists():
            raise UsageError(f"--within {spec}: no such file or folder")
    found: dict[str, Input] = {}
    for path in map(absolute, paths):
        named = Input(path, mpp, within)
        listed = path.suffix.lower() in LIST_SUFFIXES and path.is_file()
        for item in _listed(named) if listed else _expanded(named):
            found.setdefault(repr(item), item)
    return list(found.values())


def with_scenes(inputs: Sequence[Input]) -> list[Input]:
    """An input for each scene of a file that holds several, or the one in its list's `scene`."""
    expanded = []
    for item in inputs:
        count = 1 if item.problem else count_scenes(item.path)
        columns = {key: cell for key, cell in item.columns.items() if key.casefold() != "scene"}
        chosen = "".join(item.columns[key] for key in item.columns.keys() - columns.keys())
        if count == 1:
            expanded.append(item)
        elif is_blank(chosen):
            expanded += [replace(item, scene=n + 1, columns=columns) for n in range(count)]
        elif chosen.isdecimal() and 1 <= int(chosen) <= count:
            expanded.append(replace(item, scene=int(chosen), columns=columns))
        else:
            problem = f"its row asks for scene {chosen!r}, but the file has scenes 1 to {count}"
            expanded.append(replace(item, problem=problem))
    return expanded


def absolute(path: str | os.PathLike[str]) -> Path:
    """One spelling for each file. A link keeps its own name, which names its results."""
    path = Path(os.path.expanduser(path))  # noqa: PTH111 (Path.expanduser raises on "~name.png")
    if path.name in ("", ".."):
        return path.resolve()
    return Path(os.path.realpath(path.parent)) / path.name


def _expanded(item: Input) -> Iterator[Input]:
    if not os.path.isdir(item.path):  # noqa: PTH112 (Path.is_dir raises where access is denied)
        yield item
        return
    slides = find_slides(item.path)
    if not slides:
        yield replace(item, problem="the folder holds no images or slides")
    for slide in slides:
        yield replace(item, path=slide, origin=item.origin or item.path)


def _listed(defaults: Input) -> Iterator[Input]:
    try:
        table = read_table(defaults.path, "path").without_total()
        paths, sizes = table.text("path", required=True), table.positive_numbers("mpp")
    except HemalumError as error:
        raise UsageError(str(error)) from error
    if not paths:
        raise UsageError(f"{defaults.path}: the list has no rows")
    columns = table.records(without=("path", "mpp", "within"))
    for path, size, within, extra in zip(paths, sizes, table.text("within"), columns, strict=True):
        region = defaults.within if is_blank(within) else (str(_beside(defaults.path, within)),)
        item = Input(_beside(defaults.path, path), size or defaults.mpp, region, extra)
        yield from _expanded(replace(item, origin=defaults.path))


def _beside(table: Path, cell: str) -> Path:
    # Lists typed on Windows separate folders with backslashes.
    typed = os.path.expanduser(cell.replace("\\", "/"))  # noqa: PTH111
    # Files that came from a Mac store an accent apart from its letter, and keyboards do not.
    spellings = (typed, *(unicodedata.normalize(form, typed) for form in ("NFC", "NFD")))
    paths = [table.parent / spelling for spelling in spellings]
    return absolute(next(filter(os.path.exists, paths), paths[0]))

"""The `path` column of a dataset's `index.csv`, which must outlast a move of its folders."""

import filecmp
from collections.abc import Mapping
from pathlib import Path, PureWindowsPath


def path_cell(folder: Path, image: Path) -> str:
    """An image's path from the dataset if one folder holds both, since they then move together."""
    folder = folder.resolve()
    for base, way_up in ((folder, ""), (folder.parent, "../")):
        if image.is_relative_to(base):
            return way_up + image.relative_to(base).as_posix()
    return str(image)


def locate(folder: Path, cell: str) -> Path:
    """The file that a cell names.

    If it is gone, the project is taken to have moved, and the longest end of the path that is found
    in a folder above the dataset is the file. If there is none, the result does not exist.
    """
    if (listed := folder / cell).exists():
        return listed
    parts, above = _parts(cell), folder.resolve().parents
    places = (root.joinpath(*parts[start:]) for start in range(len(parts)) for root in above)
    return next(filter(Path.is_file, places), folder / PureWindowsPath(cell).as_posix())


def identify(image: Path, listed: Mapping[str, Path]) -> str | None:
    """Which of some listed files with an image's name is that image, a copy, or its old place."""
    for name, path in listed.items():
        if path.resolve() == image.resolve():
            return name
    for name, path in listed.items():
        if path.is_file() and image.is_file() and filecmp.cmp(path, image, shallow=False):
            return name
    gone = {name: shared_end(path, image) for name, path in listed.items() if not path.exists()}
    closest = [name for name, shared in gone.items() if shared == max(gone.values())]
    # A file's name alone does not tell it from a namesake.
    return closest[0] if len(closest) == 1 and gone[closest[0]] > (len(listed) > 1) else None


def _parts(path: str | Path) -> tuple[str, ...]:
    """The names in a path from any system, without its root or leading steps up."""
    spelled = PureWindowsPath(path)
    return tuple(part for part in spelled.parts if part not in (spelled.anchor, ".."))


def shared_end(first: Path, second: Path) -> int:
    """How many names two paths end with alike."""
    pairs = list(zip(reversed(_parts(first)), reversed(_parts(second)), strict=False))
    return next((count for count, (a, b) in enumerate(pairs) if a != b), len(pairs))

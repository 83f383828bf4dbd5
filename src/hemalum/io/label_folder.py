"""A folder given to `--within`: which of its annotations or masks belongs to which slide."""

from functools import cache, cached_property
from pathlib import Path

from hemalum.core.errors import HemalumError
from hemalum.io import annotations, masks
from hemalum.io.datasets import (
    AREAS,
    DatasetIndex,
    by_stem,
    files_by_stem,
    labels_of,
    match,
    with_scene,
)

SUFFIXES = annotations.SUFFIXES + masks.SUFFIXES


class LabelFolder:
    """The folder as it is now. It is listed once, however many slides are looked up."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._files = cache(lambda folder: files_by_stem(folder, SUFFIXES))

    @cached_property
    def index(self) -> DatasetIndex:
        return DatasetIndex(self.path)

    def file_for(self, slide: Path, scene: int | None = None) -> Path:
        """The file with the slide's name, in the subfolder that is most like the slide's own."""
        name, above = self.index.name_of(slide), slide.absolute().parent.parts[1:]
        # A dataset keeps them one folder down. With areas to score, its other shapes only teach.
        root = self.path / AREAS if self._files(self.path / AREAS) else self.path
        mirrors = [root.joinpath(*above[start:]) for start in range(len(above))]
        mirrors = [] if (root / "images").is_dir() else mirrors
        for folder in filter(Path.is_dir, (root / "annotations", root / "masks", *mirrors, root)):
            files = self._files(folder)
            if folder.resolve() == slide.parent.resolve():  # an image is not its own mask
                (key,), files = by_stem([slide]), dict(files)
                files |= by_stem(file for file in files.pop(key, ()) if file.name != slide.name)
            if scene:  # each has its own coordinates
                names = (with_scene(each, scene) for each in (name, slide.stem))
                found = match(files, *names)
            else:
                found = labels_of(files, name, slide)
            if found:
                return found
        wanted = with_scene(name, scene)
        raise HemalumError(f"{self.path} holds no annotations or mask named {wanted}")

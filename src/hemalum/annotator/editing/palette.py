"""The classes that the page offers, with their keys and colors, kept in the dataset."""

import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Literal, TypeAlias

from pydantic import BaseModel

from hemalum.annotator.editing.labels import Color, Name, read_json
from hemalum.color.clusters import CLASSES
from hemalum.core.palette import NAMED, free_colors
from hemalum.io.annotations.read import class_key
from hemalum.io.annotations.shapes import FRAME
from hemalum.io.files import write_bytes

ListName: TypeAlias = Literal["regions", "nuclei", "components", "points", "examples"]

_COMPONENTS = ("nuclei", "eosinophilic", "lumen", "blood")
OFFERED = {
    "regions": ("Tumor", "Stroma", "Other", "Ignore*"),
    "nuclei": ("Nucleus", "Background"),
    "components": _COMPONENTS,
    "points": ("Positive", "Negative", "Stromal", "Immune"),
    "examples": _COMPONENTS,
    "clusters": CLASSES,
}
# The lists that show the classes of each part of an image's labels.
LISTS = {
    "annotations": ("regions", "nuclei", "components"),
    "points": ("points",),
    "examples": ("examples",),
}


class Classes(BaseModel):
    """A class's key is its place in a list, and its color is the same in every list."""

    lists: dict[str, list[str]] = {}
    colors: dict[str, Color] = {}  # by `class_key`


class Palette:
    """Thread-safe. A class keeps its key for good, and no two classes have one color.

    `used` has the classes in each part of the dataset's labels, with any color that their files
    give them. Those colors come first, then stored ones, then the reports'.
    """

    def __init__(self, path: Path, used: Mapping[str, Mapping[str, Color | None]]) -> None:
        self._path, self._lock = path, threading.RLock()
        self._stored = stored = read_json(path, Classes)
        # In a dataset that is new to the page, its own classes get the first keys.
        lists = {title: stored.lists.get(title, []).copy() for title in OFFERED}
        self.classes = Classes(lists=lists)
        own = [pair for classes in used.values() for pair in classes.items() if pair[1]]
        for name, color in (*own, *stored.colors.items()):
            self._offer_color(name, color)
        for part, classes in used.items():
            self._notice(part, classes)
        for title, names in OFFERED.items():
            for name in names:
                self._list(title, name)
        self._finish()

    def add(self, title: ListName, name: Name) -> str:
        """Add a class to a list. Returns its spelling there."""
        with self._lock:
            spelling = self._list(title, name)
            self._finish()
            return spelling

    def notice(self, part: str, classes: Mapping[str, Color | None]) -> None:
        """Add any of the classes of a part of the labels that are new."""
        with self._lock:
            self._notice(part, classes)
            self._finish()

    def _notice(self, part: str, classes: Mapping[str, Color | None]) -> None:
        titles = LISTS.get(part, ())
        listed = [name for t in titles for name in (*self.classes.lists[t], *OFFERED[t])]
        known = set(map(class_key, ("", FRAME, *listed)))
        for name, color in classes.items():
            self._offer_color(name, color)
            for title in titles if class_key(name) not in known else ():
                self._list(title, name)

    def _list(self, title: str, name: str) -> str:
        names = self.classes.lists[title]
        if (found := next((n for n in names if class_key(n) == class_key(name)), None)) is None:
            names.append(name)
        return found or name

    def _offer_color(self, name: str, color: Color | None) -> None:
        if name and color and color not in self.classes.colors.values():
            self.classes.colors.setdefault(class_key(name), color)

    def _finish(self) -> None:
        """Color the classes that have no color yet, and save any change."""
        colors = self.classes.colors
        keys = [class_key(name) for names in self.classes.lists.values() for name in names]
        for key in keys:
            self._offer_color(key, NAMED.get(key))
        for key in keys:
            if key not in colors:
                colors[key] = next(free_colors({*colors.values(), *NAMED.values()}))
        if self.classes != self._stored:
            write_bytes(self._path, self.classes.model_dump_json(indent=1).encode())
            self._stored = self.classes.model_copy(deep=True)

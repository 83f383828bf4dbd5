"""The marker that a user means: by its name, or in a TOML file."""

import os
import tomllib
from dataclasses import replace
from pathlib import Path
from typing import Any

from hemalum.core.errors import UsageError
from hemalum.core.marker import Category, Marker, marker_named

MAX_BYTES = 2**16
_NUMBER = int, float
# Each key's types, those of its items if it is a list, and a value to show.
_KEYS: dict[str, tuple[tuple[type, ...], tuple[type, ...], str]] = {
    "name": ((str,), (), '"PD-L1"'),
    "compartment": ((str,), (), '"membrane"'),
    "cells": ((str,), (), '"tumor"'),
    "positive_cut": (_NUMBER, (), "0.2"),
    "grade_cuts": ((list,), _NUMBER, "[0.4, 0.6]"),
    "scores": ((list,), (str,), '["allred"]'),
    "categories": ((list,), (dict,), '[{name = "low", under = 1}, {name = "high"}]'),
    "lymphocytes": ((bool,), (), "true"),
}


def choose_marker(
    marker: str | os.PathLike[str] | None,
    compartment: str | None = None,
    positive_cut: float | None = None,
    grade_cuts: tuple[float, float] | None = None,
) -> Marker:
    """The marker of a name or a file, with the user's options. By default it is Ki-67."""
    if marker is None:
        marker = "ki67" if compartment in (None, "nucleus") else "marker"
    if isinstance(marker, str) and not marker.lower().endswith(".toml"):
        chosen = marker_named(marker, compartment)
    else:
        chosen = read_marker(Path(marker), compartment)
    cuts: dict[str, Any] = {"positive_cut": positive_cut, "grade_cuts": grade_cuts}
    return replace(chosen, **{key: cut for key, cut in cuts.items() if cut is not None})


def read_marker(path: Path, compartment: str | None = None) -> Marker:
    """A file has the fields of `Marker`. What it leaves out is as for its name alone."""
    try:
        fields = _fields(_read(path))
        name = fields.pop("name", path.stem)
        if not (own := fields.pop("compartment", compartment)):
            raise UsageError("it needs a compartment: nucleus, cytoplasm or membrane")
        return replace(marker_named(name, compartment or own), **fields)
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None


def _read(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_BYTES + 1)
        if len(raw) > MAX_BYTES:
            raise UsageError(f"too large for a marker's file, which has at most {MAX_BYTES} bytes")
        # Notepad may save either with a byte-order mark.
        return tomllib.loads(raw.decode("utf-16" if raw[:2] == b"\xff\xfe" else "utf-8-sig"))
    except OSError as error:
        raise UsageError(f"cannot be read ({error.strerror})") from None
    except UnicodeDecodeError:
        raise UsageError("not UTF-8 text, as TOML must be") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UsageError(f"not valid TOML: {error}") from None


def _fields(table: dict[str, Any]) -> dict[str, Any]:
    fields = {key.lower().replace("-", "_"): value for key, value in table.items()}
    for key, value in fields.items():
        if key not in _KEYS:
            raise UsageError(f"a marker has no key {key!r}; it has {', '.join(_KEYS)}")
        types, item_types, example = _KEYS[key]
        if type(value) not in types or any(type(v) not in item_types for v in item_types and value):
            raise UsageError(f"write {key} like this: {key} = {example}")
        if key == "categories":
            fields[key] = tuple(map(_category, value))
        elif key == "scores":
            fields[key] = tuple(word.lower() for word in value)
        elif key in ("compartment", "cells"):
            fields[key] = value.lower()
        elif item_types:
            fields[key] = tuple(value)
    return fields


def _category(table: dict[str, Any]) -> Category:
    match table:
        case {"name": str(name)} if len(table) == 1:
            return Category(name)
        case {"name": str(name), "under": int(end) | float(end)} if len(table) == 2:
            return Category(name, end, inclusive=False)
        case {"name": str(name), "up_to": int(end) | float(end)} if len(table) == 2:
            return Category(name, end)
    raise UsageError("a category has a name and, but for the last, a percentage under or up_to")

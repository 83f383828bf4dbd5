"""The model file: a ZIP of `model.json` and NumPy arrays. Loading it runs no code.

A model is a flat, frozen dataclass whose fields are arrays or JSON values, and whose
`__post_init__` raises `ValueError` for values that it cannot work with. A field whose name ends in
`graph` holds an ONNX graph.
"""

import dataclasses
import hashlib
import io
import math
import os
import pkgutil
import zipfile
import zlib
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from hemalum.core.arrays import Array
from hemalum.core.errors import HemalumError
from hemalum.io.files import write_bytes
from hemalum.models.onnx import screen

FORMAT_VERSION = 2
MAX_BYTES = 256 * 2**20  # packed or unpacked
SHIPPED = Path(__file__).parents[1] / "shipped"

# (kind, learner) -> class, imported only when a file names it.
LEARNERS = {
    ("components", "references"): "hemalum.color.segmentation:ComponentModel",
    ("survey", "networks"): "hemalum.models.survey.model:SurveyModel",
    ("color-classifier", "planes"): "hemalum.color.assignment:PlaneClassifier",
    ("color-target", "statistics"): "hemalum.color.target:Target",
    ("nuclei", "dictionary"): "hemalum.models.nuclei.dictionary:DictionaryModel",
    ("nuclei", "network"): "hemalum.models.nuclei.network:NetworkModel",
    ("membrane", "rays"): "hemalum.models.membrane:MembraneModel",
    ("regions", "context"): "hemalum.models.regions.context:ContextModel",
    ("regions", "dictionary"): "hemalum.models.regions.dictionary:RegionDictionary",
    ("regions", "cells"): "hemalum.models.regions.tumor:TumorRegions",
    ("cell-types", "neighbors"): "hemalum.models.cell_types.neighbors:NeighborModel",
    ("cell-types", "network"): "hemalum.models.cell_types.network:TypeNetwork",
}


def kind_of(model: Any) -> str:
    """The kind of job that a model serves, such as `nuclei`."""
    return _key(model)[0]


def model_hash(model: Any) -> str:
    """SHA-256 of a model's content, the same before and after saving."""
    return hashlib.sha256(_pack(model, zipfile.ZIP_STORED)).hexdigest()


def save_model(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a model at exactly `path`. The same model always gives the same bytes."""
    write_bytes(Path(path), _pack(model, zipfile.ZIP_DEFLATED))


def load_model(source: str | os.PathLike[str], *kinds: str) -> Any:
    """Open a model file, or a shipped model by name, and require it to be one of `kinds`."""
    shipped = _shipped_files().get(source) if isinstance(source, str) else None
    if not shipped and not Path(source).is_file():
        raise HemalumError(f"{source}: no such model file, and no shipped model has that name")
    try:
        return _shipped(shipped, kinds) if shipped else _unpack(Path(source), kinds)
    except HemalumError as error:
        raise HemalumError(f"{source}: {error}") from error
    except (
        *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError),
        *(LookupError, TypeError, ValueError, AttributeError),
    ) as error:
        raise HemalumError(f"{source}: damaged, or not a hemalum model ({error})") from error


@cache
def _shipped_files() -> dict[str, Path]:
    return {file.stem: file for file in SHIPPED.glob("*.model")}


@cache
def _shipped(path: Path, kinds: tuple[str, ...]) -> Any:
    """Loading takes longer than scoring a small field, and models never change once made."""
    return _unpack(path, kinds)


def _key(model: Any) -> tuple[str, str]:
    name = f"{type(model).__module__}:{type(model).__name__}"
    return {value: key for key, value in LEARNERS.items()}[name]


def _pack(model: Any, compression: int) -> bytes:
    kind, learner = _key(model)
    fields = {f.name: getattr(model, f.name) for f in dataclasses.fields(model) if f.init}
    arrays = {name: value for name, value in fields.items() if isinstance(value, np.ndarray)}
    values = {name: value for name, value in fields.items() if name not in arrays}
    header = {"format": FORMAT_VERSION, "kind": kind, "learner": learner, "fields": values}
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        text = orjson.dumps(header, option=orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_INDENT_2)
        archive.writestr(zipfile.ZipInfo("model.json"), text, compression)
        for name, array in arrays.items():
            data = io.BytesIO()
            np.save(data, np.asarray(array, order="C"), allow_pickle=False)
            archive.writestr(zipfile.ZipInfo(f"{name}.npy"), data.getvalue(), compression)
    return buffer.getvalue()


def _unpack(path: Path, kinds: tuple[str, ...]) -> Any:
    too_large = HemalumError(f"the model is larger than the limit of {MAX_BYTES >> 20} MB")
    if path.stat().st_size > MAX_BYTES:
        raise too_large
    with zipfile.ZipFile(path) as archive:
        entries = archive.infolist()
        if sum(entry.file_size for entry in entries) > MAX_BYTES:
            raise too_large
        if any(e.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for e in entries):
            raise ValueError("unknown compression")
        # Reading the declared size, not to the end, bounds an entry that lies about it.
        files = {entry.filename: archive.open(entry).read(entry.file_size) for entry in entries}
    header = orjson.loads(files.pop("model.json"))
    key = header["kind"], header["learner"]
    if header["format"] > FORMAT_VERSION or key not in LEARNERS:
        raise HemalumError("made by a newer hemalum; upgrade to open it")
    if kinds and header["kind"] not in kinds:
        raise HemalumError(f"a {header['kind']} model, but a {' or '.join(kinds)} model is needed")
    values = {name: _frozen(value) for name, value in header["fields"].items()}
    arrays = {name.removesuffix(".npy"): _array(data) for name, data in files.items()}
    if header["format"] == 1 and "meaning" in arrays:
        arrays["levels"] = arrays.pop("meaning")
    # Parsing needs a library that is slow to load, so the package's own graphs are taken on trust.
    for name, array in arrays.items() if path.parent != SHIPPED else ():
        if name.endswith("graph"):
            screen(array.tobytes())
    return pkgutil.resolve_name(LEARNERS[key])(**values, **arrays)


def _array(data: bytes) -> Array:
    stream = io.BytesIO(data)
    np.lib.format.read_magic(stream)
    shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
    if dtype.kind not in "biuf" or math.prod(shape) * dtype.itemsize > len(data):
        raise ValueError("an array's header does not match its data")
    array = np.load(io.BytesIO(data), allow_pickle=False)
    if not np.isfinite(array).all():
        raise ValueError("an array holds values that are not finite")
    return array


def _frozen(value: Any) -> Any:
    return tuple(_frozen(item) for item in value) if isinstance(value, list) else value

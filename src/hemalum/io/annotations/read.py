"""Choose the reader for a file, and place what it holds on a slide."""

import os
import struct
import unicodedata
import zipfile
import zlib
from functools import lru_cache
from pathlib import Path, PurePath

import numpy as np
import shapely
from defusedxml import ElementTree
from shapely.affinity import affine_transform

from hemalum.core.errors import HemalumError
from hemalum.io.annotations import markup, shapes
from hemalum.io.annotations.geojson import read_geojson
from hemalum.io.annotations.packed import unpack
from hemalum.io.annotations.shapes import Annotation
from hemalum.io.tables import read_table
from hemalum.slides.reader import Slide

MAX_BYTES = 256 * 2**20
SUFFIXES = (".geojson", ".json", ".gz", ".zip", ".xml", ".annotations", ".roi", ".csv", ".tsv")

_CLASS_COLUMNS = ("class", "classification", "label", "type")
_DAMAGE = (
    *(ValueError, LookupError, TypeError, AttributeError, RuntimeError, OverflowError, EOFError),
    *(ElementTree.ParseError, zipfile.BadZipFile, zlib.error, struct.error),
    shapely.errors.ShapelyError,
)


def read_annotations(
    path: str | os.PathLike[str], *, slide: Slide | None = None
) -> list[Annotation]:
    """Read GeoJSON, ImageScope, HALO, ASAP or Cell Counter XML, ImageJ ROIs or CSV points.

    Holes and negative regions are cut out, and outlines that cross themselves are repaired.

    Parameters
    ----------
    path
        The annotation file.
    slide
        The slide that they were drawn on. ASAP and ImageScope show some scanners' slides uncropped
        or turned, and their coordinates are then moved to the slide's own.
    """
    path = Path(path)
    if path.suffix.lower() not in SUFFIXES:
        raise HemalumError(f"{path}: annotations must end in one of {', '.join(SUFFIXES)}")
    try:
        if path.stat().st_size > MAX_BYTES:
            raise HemalumError(f"{path}: larger than the limit of {MAX_BYTES >> 20} MB")
        annotations = shapes.as_drawn(_read(path, slide))
    except HemalumError:
        raise
    except OSError as error:
        raise HemalumError(f"{path}: {error.strerror or error}") from error
    except _DAMAGE as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise HemalumError(f"{path}: damaged, or not an annotation file ({cause})") from error
    spellings: dict[str, str] = {}
    return [
        annotation._replace(
            class_name=spellings.setdefault(
                class_key(annotation.class_name),
                unicodedata.normalize("NFC", annotation.class_name.strip()),
            )
        )
        for annotation in annotations
        if not annotation.geometry.is_empty
    ]


def annotations_on(slide: Slide, path: str | os.PathLike[str]) -> list[Annotation]:
    """A slide's annotations in its own pixels. It is an error if they all miss the image."""
    annotations = read_annotations(path, slide=slide)
    if annotations:
        require_overlap([a.geometry for a in annotations], slide, f"{path}: the annotations")
    return annotations


def require_overlap(geometries: list[shapely.Geometry], slide: Slide, subject: str) -> None:
    frame = shapely.box(0, 0, slide.width, slide.height)
    beside = shapely.touches(geometries, frame) & (shapely.get_dimensions(geometries) == 2)
    if not (shapely.intersects(geometries, frame) & ~beside).any():
        left, top, right, bottom = shapely.total_bounds(geometries)
        raise HemalumError(
            f"{subject} miss the image: they span x {left:.0f} to {right:.0f} and y {top:.0f} to "
            f"{bottom:.0f}, and the image is {slide.width} x {slide.height} pixels"
        )


@lru_cache(1024)
def class_key(name: str) -> str:
    """What two spellings of one class share: `Tumor`, `tumor ` and `tumour` are the same."""
    folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", name).casefold())
    key = " ".join(folded.replace(":", ": ").split())
    key = key.rstrip(".").replace("tumour", "tumor")
    return {"stromal": "stroma", "immune cells": "immune"}.get(key, key)  # ours, and QuPath's


def _read(path: Path, slide: Slide | None) -> list[Annotation]:
    suffix = path.suffix.lower()
    if suffix in (".csv", ".tsv"):
        return _read_points(path)
    files = unpack(path, MAX_BYTES) if suffix in (".zip", ".gz") else [(path, path.read_bytes())]
    return [shape for name, data in files for shape in _parse(name, data, slide)]


def _parse(name: PurePath, data: bytes, slide: Slide | None) -> list[Annotation]:
    suffix = name.suffix.lower()
    if suffix == ".roi":
        from hemalum.io.annotations.imagej import read_roi

        return read_roi(data, name.stem)
    if suffix not in (".xml", ".annotations"):
        return read_geojson(data)
    root = ElementTree.fromstring(data.lstrip())
    match root.tag:
        case "Annotations":
            drawn = markup.read_imagescope(root)
            # ImageScope shows these a quarter turn round.
            if slide and slide.format == "leica" and suffix == ".xml":
                return _moved(drawn, [0, 1, -1, 0, 0, slide.height])
            return drawn
        case "CellCounter_Marker_File":
            return markup.read_cell_counter(root)
        case "ASAP_Annotations":
            left, top = slide.offset if slide else (0, 0)
            return _moved(markup.read_asap(root), [1, 0, 0, 1, -left, -top])
    raise ValueError(f"<{root.tag}> is not the XML of ImageScope, HALO, ASAP or Cell Counter")


def _moved(annotations: list[Annotation], matrix: list[float]) -> list[Annotation]:
    return [a._replace(geometry=affine_transform(a.geometry, matrix)) for a in annotations]


def _read_points(path: Path) -> list[Annotation]:
    table = read_table(path, "x", "y").without_total()
    xy = np.column_stack([table.required_numbers("x"), table.required_numbers("y")])
    rows: dict[str, list[int]] = {}
    spellings: dict[str, str] = {}
    column = next((name for name in _CLASS_COLUMNS if name in table), "class")
    for row, names in enumerate(zip(table.text("cell_type"), table.text(column), strict=True)):
        # As QuPath writes a class with a type and a stain: "Tumor: Positive".
        name = ": ".join(filter(None, names))
        rows.setdefault(spellings.setdefault(class_key(name), name), []).append(row)
    annotations = []
    for name, chosen in rows.items():
        if name.endswith("*") and "width" in table:  # a field, given by its top left corner
            sizes = np.array([table.numbers("width"), table.numbers("height")], float).T
            corners = np.stack([xy, xy + sizes], axis=1)[chosen]
            annotations += [Annotation(shapes.rectangle(pair), name) for pair in corners]
        else:
            annotations.append(Annotation(shapes.points(xy[chosen]), name))
    return annotations

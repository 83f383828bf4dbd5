"""What can be marked on an image. All lengths are in full-resolution pixels."""

from pathlib import Path
from typing import Annotated, Literal, NamedTuple, TypeAlias

import shapely
from pydantic import BaseModel, Field, StringConstraints, ValidationError

from hemalum.core.errors import HemalumError
from hemalum.io.marks import Mark

MARKED = ("annotations", "points")  # the parts of `Labels` that hold marks

Coordinate: TypeAlias = Annotated[float, Field(gt=-1e8, lt=1e8)]
Point: TypeAlias = tuple[Coordinate, Coordinate]
Level: TypeAlias = Annotated[int, Field(ge=0, le=255)]
Color: TypeAlias = tuple[Level, Level, Level]
Name: TypeAlias = Annotated[
    str,
    StringConstraints(strip_whitespace=True, min_length=1, max_length=200, pattern=r"^\P{Cc}+$"),
]
Marks: TypeAlias = tuple[Mark, ...]


class Example(BaseModel):
    """A class's example pixel. A larger weight shrinks the class."""

    name: Name
    at: Point
    rgb: Color
    weight: Annotated[float, Field(ge=0.01, le=100)] = 1


class Cluster(BaseModel):
    """A color cluster, and the class that it was given to."""

    rgb: Color
    name: Literal["lumen", "nuclei", "stroma", "cytoplasm"] | None = None


class Colors(BaseModel):
    examples: Annotated[list[Example], Field(max_length=32)] = []
    clusters: Annotated[list[Cluster], Field(max_length=32)] = []


class Labels(NamedTuple):
    """All that is marked on one image. Each part has a file, in the folder of its name."""

    annotations: Marks
    points: Marks
    colors: Colors

    def ignored(self) -> shapely.Geometry:
        """The area that `--within` subtracts: that of classes such as `Ignore*`."""
        shapes = [mark.shape for mark in self.annotations]
        return shapely.union_all([s.geometry for s in shapes if s.ignored and s.dimensions == 2])

    def having(self, part: str, marks: Marks) -> "Labels":
        return self._replace(points=marks) if part == "points" else self._replace(annotations=marks)


def read_colors(path: Path) -> Colors:
    try:
        return Colors.model_validate_json(path.read_bytes()) if path.is_file() else Colors()
    except ValidationError as error:
        raise HemalumError(f"{path}: damaged ({error.errors()[0]['msg']})") from error

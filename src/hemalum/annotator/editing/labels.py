"""What can be marked on an image. All lengths are in full-resolution pixels."""

import pathlib
from typing import Annotated, Literal, NamedTuple, TypeAlias, TypeVar

from pydantic import BaseModel, Field, StringConstraints, ValidationError
from shapely import Geometry

from hemalum.core.errors import HemalumError
from hemalum.io.annotations import Annotation
from hemalum.io.annotations.read import class_key
from hemalum.io.marks import Mark

MARKED = ("annotations", "points", "areas")  # the parts of `Labels` that hold marks
MAX_VERTICES = 50_000

Form = TypeVar("Form", bound=BaseModel)
Part: TypeAlias = Literal["annotations", "points", "areas"]
Coordinate: TypeAlias = Annotated[float, Field(gt=-1e8, lt=1e8)]
Point: TypeAlias = tuple[Coordinate, Coordinate]
Path: TypeAlias = Annotated[list[Point], Field(min_length=1, max_length=MAX_VERTICES)]
Radius: TypeAlias = Annotated[float, Field(gt=0, lt=1e6)]
Level: TypeAlias = Annotated[int, Field(ge=0, le=255)]
Color: TypeAlias = tuple[Level, Level, Level]
Name: TypeAlias = Annotated[
    str,
    StringConstraints(strip_whitespace=True, min_length=1, max_length=200, pattern=r"^\P{Cc}+$"),
]
Marks: TypeAlias = tuple[Mark, ...]


class Classed(BaseModel):
    """An edit that gives a class."""

    name: Name
    color: Color

    def mark(self, geometry: Geometry) -> Mark:
        return Mark(Annotation(geometry, self.name), self.color)

    def reclassed(self, mark: Mark) -> Mark:
        return mark.edited(shape=mark.shape._replace(class_name=self.name), color=self.color)

    def has(self, mark: Mark) -> bool:
        return class_key(mark.shape.class_name) == class_key(self.name)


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

    def classes(self) -> dict[str, dict[str, Color | None]]:
        return {part: {each.name: None for each in items if each.name} for part, items in self}


class Labels(NamedTuple):
    """All that is marked on one image. Each part has a file, in the folder of its name."""

    annotations: Marks = ()  # shapes and strokes that teach a model
    points: Marks = ()
    areas: Marks = ()  # where to score; they teach nothing
    colors: Colors = Colors()

    def classes(self) -> dict[str, dict[str, Color | None]]:
        """The classes in each part, with any color that their file gives them."""
        marked = {p: {m.shape.class_name: m.color for m in getattr(self, p)} for p in MARKED}
        return marked | self.colors.classes()

    def having(self, part: str, marks: Marks) -> "Labels":
        return self._replace(**{part: marks})  # type: ignore[arg-type]


def read_json(path: pathlib.Path, form: type[Form]) -> Form:
    """A file's content, or the defaults if there is no file yet."""
    try:
        return form.model_validate_json(path.read_bytes()) if path.is_file() else form()
    except ValidationError as error:
        raise HemalumError(f"{path}: damaged ({error.errors()[0]['msg']})") from error

"""Routes that show images and earlier results. Everything is asked for by id, never by path."""

from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Path, Request, Response

from hemalum.annotator import replies
from hemalum.annotator.editing.project import Project
from hemalum.annotator.editing.results import Result
from hemalum.annotator.editing.viewport import TILE
from hemalum.annotator.replies import reply
from hemalum.core.marker import MARKERS
from hemalum.io.corrections import CORRECTIONS
from hemalum.io.nucleus_index import CELL
from hemalum.io.results import printable

router = APIRouter(prefix="/api")

Index = Annotated[int, Path(ge=0, lt=10**8)]
Level = Annotated[int, Path(ge=0, le=24)]


async def _project(request: Request) -> Project:
    return request.app.state.project


OpenProject = Annotated[Project, Depends(_project)]


async def _key(project: OpenProject, image: str) -> str:
    if image not in project.entries:
        raise HTTPException(404, "no such image among the inputs")
    return image


Key = Annotated[str, Depends(_key)]


def _result(project: OpenProject, key: Key, run: Index) -> Result:
    if run >= len(results := project.results(key)):
        raise HTTPException(404, "no such results")
    return results[run]


Earlier = Annotated[Result, Depends(_result)]


@router.get("/session")
def session(project: OpenProject) -> Response:
    used = project.classes()
    images = [
        {
            "id": key,
            "name": entry.place.name,
            "classes": {p: list(names) for p, names in used[key].items()},
        }
        | {"path": printable(entry.place.source), "hasResults": bool(entry.results)}
        | {"hasCells": any(result.has_nuclei for result in entry.results)}
        | {"isReviewed": any((result.folder / CORRECTIONS).exists() for result in entry.results)}
        for key, entry in project.entries.items()
    ]
    sizes = {"tile": TILE, "cell": CELL}
    offered = {"palette": project.palette.classes.model_dump(), "markers": list(MARKERS)}
    return reply({"dataset": printable(project.writer.folder), "images": images} | offered | sizes)


@router.get("/images/{image}")
def describe(project: OpenProject, key: Key) -> Response:
    image = project.image(key)
    size = {"width": image.slide.width, "height": image.slide.height, "mpp": image.slide.mpp}
    return reply(size | {"isField": image.is_field})


@router.get("/images/{image}/tiles/{level}/{column}/{row}")
def tile(project: OpenProject, key: Key, level: Level, column: Index, row: Index) -> Response:
    return Response(project.image(key).tile(level, column, row), media_type="image/jpeg")


@router.get("/images/{image}/results")
def results(project: OpenProject, key: Key) -> Response:
    slide = project.image(key).slide
    return reply([replies.earlier(result, slide) for result in project.results(key)])


@router.get("/images/{image}/results/{run}/tiles/{kind}/{level}/{column}/{row}")
def layer_tile(result: Earlier, kind: str, level: Level, column: Index, row: Index) -> Response:
    if kind not in result.layers:
        raise HTTPException(404, "no such layer")
    return Response(result.tile(kind, level, column, row), media_type="image/png")


@router.get("/images/{image}/results/{run}/outlines/{column}/{row}")
def outlines(result: Earlier, column: Index, row: Annotated[int, Path(ge=0, lt=10**5)]) -> Response:
    return reply(result.outlines(column, row))


@router.get("/images/{image}/results/{run}/nuclei/{row}")
def nucleus(result: Earlier, row: Index) -> Response:
    if row >= len(result.nuclei.x):
        raise HTTPException(404, "no such nucleus")
    return reply(replies.measures(result, row))

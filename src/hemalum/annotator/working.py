"""Routes that label, train and score."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from pydantic import BaseModel, Field

from hemalum.annotator import replies
from hemalum.annotator.editing import colors, preview
from hemalum.annotator.editing.edits import Edit, Path
from hemalum.annotator.editing.labels import Cluster, Coordinate, Example, Point
from hemalum.annotator.editing.viewport import Viewport
from hemalum.annotator.replies import reply
from hemalum.annotator.tasks import Task, Tasks
from hemalum.annotator.viewing import Key, OpenProject
from hemalum.core.errors import HemalumError
from hemalum.io.annotations import shapes
from hemalum.pipeline.job import Progress, Run

router = APIRouter(prefix="/api")

Downsample = Annotated[float, Field(gt=0, lt=1e6)]


async def _tasks(request: Request) -> Tasks:
    return request.app.state.tasks


Queue = Annotated[Tasks, Depends(_tasks)]


async def _task(tasks: Queue, task: str) -> Task:
    if (found := tasks.get(task)) is None:
        raise HTTPException(404, "no such task")
    return found


Running = Annotated[Task, Depends(_task)]


class Change(BaseModel):
    revision: str
    edit: Edit


class Pick(BaseModel):
    at: Point
    downsample: Downsample


class ViewRequest(BaseModel):
    field: tuple[Coordinate, Coordinate, Coordinate, Coordinate, Downsample]

    @property
    def viewport(self) -> Viewport:
        return Viewport(*self.field)


class ByExamples(ViewRequest):
    examples: Annotated[list[Example], Field(min_length=1, max_length=32)]


class ByClusters(ViewRequest):
    clusters: Annotated[list[Cluster], Field(min_length=1, max_length=32)]


class ByModel(ViewRequest):
    model: str


class TrainRequest(BaseModel):
    kind: Literal["regions", "components", "nuclei", "cell-types", "color-classifier"]
    source: Literal["dataset", "examples", "clusters"]


class Region(BaseModel):
    path: Path
    marker: Literal["ki67", "er", "pr"]


@router.get("/images/{image}/labels")
def labels(project: OpenProject, key: Key) -> Response:
    return reply(replies.changes(None, project.labels(key).read()))


@router.post("/images/{image}/labels")
def edit(project: OpenProject, key: Key, change: Change) -> Response:
    return reply(replies.changes(*project.labels(key).edit(change.revision, change.edit)))


@router.post("/images/{image}/color")
def color(project: OpenProject, key: Key, pick: Pick) -> Response:
    return reply(project.image(key).color_at(*pick.at, pick.downsample))


@router.post("/images/{image}/preview/examples")
def preview_examples(project: OpenProject, key: Key, shown: ByExamples) -> Response:
    seen = colors.preview_examples(project.image(key), shown.viewport, shown.examples)
    return reply(replies.overlay(seen))


@router.post("/images/{image}/preview/clusters")
def preview_clusters(project: OpenProject, key: Key, shown: ByClusters) -> Response:
    seen = colors.preview_clusters(project.image(key), shown.viewport, shown.clusters)
    return reply(replies.overlay(seen))


@router.post("/images/{image}/clusters")
def clusters(project: OpenProject, key: Key, tasks: Queue) -> Response:
    def work(progress: Progress) -> Any:
        return [cluster.model_dump() for cluster in colors.find_clusters(project.image(key))]

    return reply(tasks.start(work))


@router.post("/images/{image}/detections")
def detections(project: OpenProject, key: Key, tasks: Queue, shown: ViewRequest) -> Response:
    return reply(tasks.start(lambda _: preview.starting_points(project.image(key), shown.viewport)))


@router.post("/images/{image}/prediction")
def prediction(project: OpenProject, key: Key, tasks: Queue, shown: ByModel) -> Response:
    def work(progress: Progress) -> Any:
        return replies.overlay(preview.predict(project.image(key), model, shown.viewport))

    model = project.models.get(shown.model)
    return reply(tasks.start(work))


@router.post("/images/{image}/score")
def score(project: OpenProject, key: Key, tasks: Queue, region: Region) -> Response:
    def work(progress: Progress) -> Any:
        run = Run(project.workers, progress)
        result = preview.score_region(project.image(key), area, region.marker, run)
        return replies.scored(result)

    area = shapes.area(region.path) - project.labels(key).read().labels.ignored()
    if area.is_empty:
        raise HemalumError("the region has no area outside ignored shapes")
    return reply(tasks.start(work))


@router.post("/models")
def train(project: OpenProject, tasks: Queue, wanted: TrainRequest) -> Response:
    def work(progress: Progress) -> Any:
        model, notes = project.train(wanted.kind, wanted.source, progress)
        return {"model": project.models.put(model), "notes": notes}

    return reply(tasks.start(work))


@router.post("/models/{model}/save")
def save(project: OpenProject, model: str) -> Response:
    trained = project.models.get(model)
    return reply(replies.saved(project.models.save(trained), trained))


@router.get("/tasks/{task}")
def state(running: Running) -> Response:
    return reply(running.state())


@router.delete("/tasks/{task}")
def cancel(running: Running) -> Response:
    running.cancelled = True
    return reply(running.state())

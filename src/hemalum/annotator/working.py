"""Routes that label, train and score."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from pydantic import BaseModel, Field

from hemalum.annotator import replies
from hemalum.annotator.editing import colors, preview
from hemalum.annotator.editing.edits import Edit, Path
from hemalum.annotator.editing.labels import Cluster, Coordinate, Example, Point
from hemalum.annotator.editing.sight import Sight
from hemalum.annotator.replies import reply
from hemalum.annotator.tasks import Task, Tasks
from hemalum.annotator.viewing import Key, Work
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


class Look(BaseModel):
    field: tuple[Coordinate, Coordinate, Coordinate, Coordinate, Downsample]

    @property
    def sight(self) -> Sight:
        return Sight(*self.field)


class ByExamples(Look):
    examples: Annotated[list[Example], Field(min_length=1, max_length=32)]


class ByClusters(Look):
    clusters: Annotated[list[Cluster], Field(min_length=1, max_length=32)]


class ByModel(Look):
    model: str


class Lesson(BaseModel):
    kind: Literal["regions", "components", "nuclei", "cell-types", "color-classifier"]
    source: Literal["dataset", "examples", "clusters"]


class Region(BaseModel):
    path: Path
    marker: Literal["ki67", "er", "pr"]


@router.get("/images/{image}/labels")
def labels(bench: Work, key: Key) -> Response:
    return reply(replies.changes(None, bench.sheet(key).read()))


@router.post("/images/{image}/labels")
def edit(bench: Work, key: Key, change: Change) -> Response:
    return reply(replies.changes(*bench.sheet(key).edit(change.revision, change.edit)))


@router.post("/images/{image}/color")
def color(bench: Work, key: Key, pick: Pick) -> Response:
    return reply(bench.image(key).color_at(*pick.at, pick.downsample))


@router.post("/images/{image}/preview/examples")
def preview_examples(bench: Work, key: Key, look: ByExamples) -> Response:
    seen = colors.preview_examples(bench.image(key), look.sight, look.examples)
    return reply(replies.overlay(seen))


@router.post("/images/{image}/preview/clusters")
def preview_clusters(bench: Work, key: Key, look: ByClusters) -> Response:
    seen = colors.preview_clusters(bench.image(key), look.sight, look.clusters)
    return reply(replies.overlay(seen))


@router.post("/images/{image}/clusters")
def clusters(bench: Work, key: Key, tasks: Queue) -> Response:
    def work(progress: Progress) -> Any:
        return [cluster.model_dump() for cluster in colors.find_clusters(bench.image(key))]

    return reply(tasks.start(work))


@router.post("/images/{image}/detections")
def detections(bench: Work, key: Key, tasks: Queue, look: Look) -> Response:
    return reply(tasks.start(lambda _: preview.starting_points(bench.image(key), look.sight)))


@router.post("/images/{image}/prediction")
def prediction(bench: Work, key: Key, tasks: Queue, look: ByModel) -> Response:
    def work(progress: Progress) -> Any:
        return replies.overlay(preview.predict(bench.image(key), model, look.sight))

    model = bench.models.get(look.model)
    return reply(tasks.start(work))


@router.post("/images/{image}/score")
def score(bench: Work, key: Key, tasks: Queue, region: Region) -> Response:
    def work(progress: Progress) -> Any:
        run = Run(bench.workers, progress)
        result = preview.score_region(bench.image(key), area, region.marker, run)
        return replies.scored(result)

    area = shapes.area(region.path) - bench.sheet(key).read().labels.ignored()
    if area.is_empty:
        raise HemalumError("the region has no area outside ignored shapes")
    return reply(tasks.start(work))


@router.post("/models")
def train(bench: Work, tasks: Queue, lesson: Lesson) -> Response:
    def work(progress: Progress) -> Any:
        model, notes = bench.train(lesson.kind, lesson.source, progress)
        return {"model": bench.models.put(model), "notes": notes}

    return reply(tasks.start(work))


@router.post("/models/{model}/save")
def save(bench: Work, model: str) -> Response:
    trained = bench.models.get(model)
    return reply(replies.saved(bench.models.save(trained), trained))


@router.get("/tasks/{task}")
def state(running: Running) -> Response:
    return reply(running.state())


@router.delete("/tasks/{task}")
def cancel(running: Running) -> Response:
    running.cancelled = True
    return reply(running.state())

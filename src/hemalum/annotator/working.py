"""Routes that label, train and score."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from pydantic import BaseModel, Field, StringConstraints

from hemalum.annotator import replies
from hemalum.annotator.editing import colors, preview
from hemalum.annotator.editing.commands import Command, uses_of
from hemalum.annotator.editing.edits import Edit
from hemalum.annotator.editing.image_labels import Revision
from hemalum.annotator.editing.labels import Cluster, Coordinate, Example, Labels, Name, Point
from hemalum.annotator.editing.model_store import Trained
from hemalum.annotator.editing.palette import ListName
from hemalum.annotator.editing.project import Project
from hemalum.annotator.editing.viewport import Viewport
from hemalum.annotator.replies import reply
from hemalum.annotator.tasks import Task, Tasks
from hemalum.annotator.viewing import Earlier, Index, Key, OpenProject
from hemalum.core.marker import MARKERS
from hemalum.pipeline.job import Progress, Run

router = APIRouter(prefix="/api")

Downsample = Annotated[float, Field(gt=0, lt=1e6)]
MarkerName = Annotated[str, StringConstraints(pattern=f"^({'|'.join(MARKERS)})$")]  # never a file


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


class ByMarker(ViewRequest):
    marker: MarkerName = "ki67"


class ByModel(ViewRequest):
    model: str


class SaveRequest(BaseModel):
    save: bool = False  # one step with training, so that no saved model lacks a label


class TrainRequest(SaveRequest):
    kind: Literal["regions", "components", "nuclei", "cell-types", "color-classifier"]
    source: Literal["dataset", "examples", "clusters"]


class ScoreRequest(BaseModel):
    marker: MarkerName
    cells: Name | None = None


class NewClass(BaseModel):
    list: ListName
    name: Name


def _labels_reply(project: Project, before: Labels | None, revision: Revision) -> Response:
    for part, classes in revision.labels.classes().items():
        project.palette.notice(part, classes)
    palette = project.palette.classes.model_dump()
    return reply(replies.changes(before, revision) | {"palette": palette})


@router.get("/images/{image}/labels")
def labels(project: OpenProject, key: Key) -> Response:
    return _labels_reply(project, None, project.labels(key).read())


@router.post("/images/{image}/labels")
def edit(project: OpenProject, key: Key, change: Change) -> Response:
    return _labels_reply(project, *project.labels(key).edit(change.revision, change.edit))


@router.post("/classes")
def add_class(project: OpenProject, new: NewClass) -> Response:
    name = project.palette.add(new.list, new.name)
    return reply({"name": name, "palette": project.palette.classes.model_dump()})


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
def detections(project: OpenProject, key: Key, tasks: Queue, shown: ByMarker) -> Response:
    def work(progress: Progress) -> Any:
        image, run = project.image(key), Run(project.workers, progress)
        counting = project.counting(key, shown.marker)
        return preview.starting_points(image, shown.viewport, counting, run)

    return reply(tasks.start(work))


@router.post("/images/{image}/prediction")
def prediction(project: OpenProject, key: Key, tasks: Queue, shown: ByModel) -> Response:
    def work(progress: Progress) -> Any:
        return replies.overlay(preview.predict(project.image(key), model, shown.viewport))

    model = project.models.get(shown.model)
    return reply(tasks.start(work))


@router.post("/images/{image}/score")
def score(project: OpenProject, key: Key, tasks: Queue, wanted: ScoreRequest) -> Response:
    """Score the image's areas, or the whole of it if it has none."""

    def work(progress: Progress) -> Any:
        within = project.writer.folder if project.labels(key).read().labels.areas else None
        command = project.counting(key, **wanted.model_dump()).given(within=within)
        result = command.run(project.image(key).slide, Run(project.workers, progress))
        return replies.scored(command, result) | {"command": project.line(key, command)}

    return reply(tasks.start(work))


@router.post("/models")
def train(project: OpenProject, tasks: Queue, wanted: TrainRequest) -> Response:
    def work(progress: Progress) -> Any:
        return _kept(project, project.train(wanted.kind, wanted.source, progress), wanted)

    return reply(tasks.start(work))


@router.post("/images/{image}/results/{run}/models")
def train_on_corrections(
    project: OpenProject, result: Earlier, tasks: Queue, wanted: SaveRequest
) -> Response:
    def work(progress: Progress) -> Any:
        return _kept(project, project.train_on_corrections(result.folder.parent, progress), wanted)

    return reply(tasks.start(work))


def _kept(project: Project, trained: Trained, wanted: SaveRequest) -> replies.Json:
    if wanted.save:
        project.models.save(trained.model)
    return {"model": trained.id, "notes": trained.notes}


def _uses(project: OpenProject, key: Key, model: str, marker: MarkerName = "ki67") -> list[Command]:
    trained = project.models.get(model)
    return uses_of(trained, project.models.file_of(trained), lambda: project.counting(key, marker))


Uses = Annotated[list[Command], Depends(_uses)]


@router.get("/images/{image}/models/{model}/commands")
def commands(project: OpenProject, key: Key, uses: Uses) -> Response:
    return reply([{"line": project.line(key, c), "hasFigures": c.has_figures} for c in uses])


@router.post("/images/{image}/models/{model}/commands/{number}")
def run(project: OpenProject, key: Key, tasks: Queue, uses: Uses, number: Index) -> Response:
    def work(progress: Progress) -> Any:
        result = uses[number].run(project.image(key).slide, Run(project.workers, progress))
        return replies.figures(uses[number], result)

    if number >= len(uses) or not uses[number].has_figures:
        raise HTTPException(404, "no such command")
    return reply(tasks.start(work))


@router.get("/tasks/{task}")
def state(running: Running) -> Response:
    return reply(running.state())


@router.delete("/tasks/{task}")
def cancel(running: Running) -> Response:
    running.cancelled = True
    return reply(running.state())

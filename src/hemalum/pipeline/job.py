"""What every command gives to the cohort runner, and gets from it."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any, Protocol, TypeAlias, TypeVar

import cv2
from threadpoolctl import ThreadpoolController

from hemalum.core.arrays import RGB
from hemalum.core.errors import UsageError
from hemalum.io.models import model_hash
from hemalum.io.results import printable
from hemalum.pipeline.tiles import available_cores, map_in_order
from hemalum.slides.reader import Slide

T = TypeVar("T")
R = TypeVar("R")

Row: TypeAlias = dict[str, Any]
# Takes the share of the input that is done and its area so far in mm². It may raise, to cancel.
Progress: TypeAlias = Callable[[float, float], None]


@dataclass(frozen=True)
class Run:
    """How one input's tiles are run: on how many cores (None is all), and who hears of it."""

    workers: int | None = None
    progress: Progress | None = None

    def __post_init__(self) -> None:
        if self.workers is not None and self.workers < 1:
            raise UsageError("workers must be at least 1")

    def map(self, function: Callable[[T], R], tiles: Sequence[T], area: float = 0) -> Iterator[R]:
        """Yield each tile's result in order. The tiles together cover `area` mm² of tissue."""
        workers = max(1, min(self.workers or available_cores(), len(tiles)))
        with _single_threaded_libraries():
            for done, result in enumerate(map_in_order(function, tiles, workers), 1):
                if self.progress:
                    self.progress(done / len(tiles), area * done / len(tiles))
                yield result

    def stage(self, start: float, end: float) -> "Run":
        """A run whose progress fills the part from `start` to `end` of the whole."""
        if (report := self.progress) is None:
            return self
        report(start, 0)
        return Run(self.workers, lambda share, area: report(start + share * (end - start), area))


@dataclass(frozen=True)
class Picture:
    """One picture for the report. An input's first picture is its thumbnail."""

    rgb: RGB
    caption: str
    legend: dict[str, tuple[int, int, int]] = field(default_factory=dict)
    downsample: float = 1  # how many of the slide's pixels make one of these, for the scale bar


@dataclass
class Outcome:
    """What a job found in one input, apart from the files it wrote."""

    figures: Row  # the job's columns of summary.csv; None where a figure does not exist
    checks: list[str] = field(default_factory=list)  # reasons for doubt, each a plain sentence
    details: Row = field(default_factory=dict)  # what the survey fixed, for result.json
    pictures: list[Picture] = field(default_factory=list)
    pieces: list[Row] = field(default_factory=list)  # figures for each separate piece or core
    annotations: list[Row] = field(default_factory=list)  # for each annotation and class
    zones: list[Row] = field(default_factory=list)  # for the tumor's core and margin
    estimated_mpp: float | None = None


@dataclass(frozen=True)
class Task:
    """One input's place to write. What is written there is published only if the job succeeds."""

    name: str
    folder: Path  # becomes DIR/<name>/; a file in `folder.parent` becomes DIR/<file>
    within: tuple[str, ...]  # each `--within`; all of them apply
    run: Run


class Job(Protocol):
    """A command with its options. It is pickled, to reach worker processes and clusters."""

    @property
    def command(self) -> str:
        """With the marker, as in `score --marker er`: a results folder belongs to one of these."""

    @property
    def beside(self) -> tuple[str, ...]:
        """Endings of the files written beside an input's folder, as `.png` in `DIR/<name>.png`."""

    @property
    def columns(self) -> tuple[str, ...]:
        """The figures that the summary has a column for even if every input fails."""

    def settings(self) -> Row:
        """Everything but the input that decides the result, as JSON values. A change redoes it.

        A model goes under `model` as `describe_model` gives it. Other files that the job
        reads, and must not write over, go under `reads` as a list of absolute paths.
        """

    def run(self, slide: Slide, task: Task) -> Outcome: ...


def describe_model(model: Any, name: str) -> Row:
    """A model as a job's settings name it. Its content decides a result, not where its file is."""
    return {"name": printable(Path(name).name), "sha256": model_hash(model)}


@contextmanager
def _single_threaded_libraries() -> Iterator[None]:
    # Tiles are the only parallelism. Pools inside BLAS and OpenCV would fight them for cores.
    before = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        with _thread_pools(len(sys.modules)).limit(limits=1):
            yield
    finally:
        cv2.setNumThreads(before)


@lru_cache(maxsize=1)
def _thread_pools(modules: int) -> ThreadpoolController:
    """Finding them takes as long as a small field does, and only an import can add one."""
    return ThreadpoolController()

"""The commands that the page shows. Each is printed and run from one set of options."""

import os
import shlex
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import hemalum
from hemalum.core.kinds import ResultKind
from hemalum.core.marker import MARKERS
from hemalum.io.annotations.read import class_key
from hemalum.io.dataset_writer import Place
from hemalum.io.models import kind_of
from hemalum.io.results import printable
from hemalum.learn.class_truth import OTHER
from hemalum.pipeline.job import Run
from hemalum.pipeline.within import DEFAULT_CLASS
from hemalum.slides.reader import Slide

FUNCTIONS = {
    ResultKind.SCORE: "score",
    ResultKind.NUCLEI: "find_nuclei",
    ResultKind.SEGMENT: "segment",
    ResultKind.REGIONS: "find_regions",
}
_FLAGS = {"classes": "class"}  # where the command's word is not the function's
_join: Callable[[list[str]], str] = subprocess.list2cmdline if os.name == "nt" else shlex.join


class Command(NamedTuple):
    """`options` are keywords of the command's function in Python; None leaves the default."""

    kind: ResultKind
    options: dict[str, Any]

    @property
    def has_figures(self) -> bool:
        return self.kind in FUNCTIONS

    def given(self, **options: Any) -> "Command":
        return self._replace(options=self.options | options)

    def line(self, place: Place, results: Path) -> str:
        """What to type, from any folder, to run it on an image into a folder under `results`."""
        words = ["hemalum", self.kind, printable(place.source)]
        for name, value in ({"mpp": place.mpp} | self.options).items():
            if value is not None:
                words.append(f"--{_FLAGS.get(name, name)}")
                words.append(printable(value) if isinstance(value, Path) else str(value))
        # A results folder belongs to one command and one marker.
        folder = "-".join(filter(None, (self.kind, self.options.get("marker"))))
        return _join([*words, "-o", printable(results / folder)])

    def run(self, slide: Slide, run: Run) -> Any:
        """The result of `line`. The slide was opened with the pixel size that is given there."""
        options = {name: value for name, value in self.options.items() if value is not None}
        function = getattr(hemalum, FUNCTIONS[self.kind])
        return function(slide, workers=run.workers, progress=run.progress, **options)


def uses_of(model: Any, path: Path, counting: Callable[[], Command]) -> list[Command]:
    """The commands that use a saved model. `counting` gives the image's `score` or `nuclei`."""
    match kind_of(model):
        case "components":
            return [Command(ResultKind.SEGMENT, {"model": path})]
        case "color-classifier":
            return [Command(ResultKind.NORMALIZE, {"method": "zarella", "model": path})]
        case "nuclei":
            return [counting().given(model=path)]
        case "cell-types":
            command = counting()
            marker = MARKERS.get(command.options.get("marker", ""))
            own = marker and ("immune" if marker.lymphocytes else marker.cells)
            counted = _counted_class(model, own or DEFAULT_CLASS)
            return [command.given(within=path, classes=counted)]
    within = counting().given(within=path, classes=_counted_class(model))
    return [Command(ResultKind.REGIONS, {"model": path}), within]


def _counted_class(model: Any, wanted: str = DEFAULT_CLASS) -> str | None:
    """The class to name: `wanted` if the model has it. None is the command's default."""
    ranks = {class_key(wanted): 0, DEFAULT_CLASS: 1}
    name = min(model.classes, key=lambda name: ranks.get(class_key(name), 2 + (name == OTHER)))
    return None if class_key(name) == DEFAULT_CLASS else name

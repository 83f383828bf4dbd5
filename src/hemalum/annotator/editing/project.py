"""The inputs, the dataset and the models of one `hemalum annotate`."""

import hashlib
import os
import threading
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from cachetools import LRUCache

from hemalum.annotator.editing.colors import classifier_from, components_from
from hemalum.annotator.editing.commands import Command
from hemalum.annotator.editing.image_labels import ImageLabels
from hemalum.annotator.editing.labels import MARKED, Color, Colors, read_json
from hemalum.annotator.editing.model_store import ModelStore, Trained
from hemalum.annotator.editing.open_image import OpenImage
from hemalum.annotator.editing.palette import Palette
from hemalum.annotator.editing.results import Result, find_results
from hemalum.cohort.inputs import Input, with_scenes
from hemalum.core.errors import HemalumError, UsageError
from hemalum.core.kinds import ResultKind
from hemalum.io.corrections import CORRECTIONS
from hemalum.io.dataset_writer import DatasetWriter, Place
from hemalum.io.datasets import Dataset, with_scene
from hemalum.io.ledger import read_ledger
from hemalum.io.marks import class_colors_in
from hemalum.io.results import RECORD, stamps
from hemalum.learn.corrected_types import corrected_dataset
from hemalum.learn.train import train
from hemalum.pipeline.context import SlideContext
from hemalum.pipeline.job import Progress
from hemalum.pipeline.nuclei import DEFAULT_MODEL, nucleus_model
from hemalum.slides.reader import open_slide

OPEN_IMAGES = 8
TAUGHT = ("annotations", "points", "masks")  # the parts of a dataset that `train` reads


class Entry(NamedTuple):
    place: Place
    problem: str | None
    results: list[Result]


class Project:
    """Thread-safe. Images are known by ids that last from one start to the next."""

    def __init__(
        self,
        inputs: Sequence[Input],
        writer: DatasetWriter,
        *,
        model: str | Path = DEFAULT_MODEL,
        results: Sequence[Path] = (),
        workers: int | None = None,
    ) -> None:
        self.writer, self.workers = writer, workers
        self._model = nucleus_model(model)
        self._model_name = None if model == DEFAULT_MODEL else model
        inputs = with_scenes(inputs)
        earlier = find_results(results, [item.path for item in inputs])
        self.entries = {
            key: Entry(place, item.problem, earlier.get((item.path, item.scene), []))
            for key, (item, place) in _placed(inputs, writer).items()
        }
        self._places = {key: entry.place for key, entry in self.entries.items()}
        self._lock = threading.RLock()
        self._images: LRUCache[str, OpenImage] = LRUCache(OPEN_IMAGES)
        self._labels: dict[str, ImageLabels] = {}
        self.models = ModelStore(writer.folder / "models")
        used: dict[str, dict[str, Color | None]] = defaultdict(dict)
        used["annotations"] = dict.fromkeys(writer.class_names())
        for parts in self.classes().values():
            for part, classes in parts.items():
                used[part] |= {n: c for n, c in classes.items() if not used[part].get(n)}
        self.palette = Palette(writer.folder / "palette.json", used)

    def image(self, key: str) -> OpenImage:
        """The least recently used image is let go, and closes when its last reader ends."""
        place, problem, _ = self.entries[key]
        if problem:
            raise HemalumError(problem)
        with self._lock:
            if key not in self._images:
                slide = open_slide(place.source, mpp=place.mpp, scene=place.scene)
                self._images[key] = OpenImage(slide, self._model, self.workers)
            return self._images[key]

    def labels(self, key: str) -> ImageLabels:
        with self._lock:
            if key not in self._labels:
                self._labels[key] = ImageLabels(
                    self.writer, self.entries[key].place, self.image(key).slide
                )
            return self._labels[key]

    def results(self, key: str) -> list[Result]:
        """An image's earlier results. One whose command has been run again is read again."""
        with self._lock:
            found = self.entries[key].results
            found[:] = [result.renewed() for result in found]
            return found.copy()

    def classes(self) -> dict[str, dict[str, dict[str, Color | None]]]:
        """For each input, `Labels.classes`, read without opening the image."""
        used: dict[str, Any] = {key: {} for key in self.entries}
        for part in MARKED:
            for key, path in self.writer.files_of(self._places, part).items():
                with suppress(HemalumError):  # it is told when that image is opened
                    used[key][part] = class_colors_in(path)
        for key in self.entries:
            with suppress(HemalumError):
                used[key] |= self._colors(key).classes()
        return used

    def counting(self, key: str, marker: str, **scoring: Any) -> Command:
        """What counts an image's nuclei: `score` with these options, or on H&E `nuclei`."""
        if self.image(key).detector().context.staining == "H&E":
            return Command(ResultKind.NUCLEI, {"model": self._model_name})
        return Command(ResultKind.SCORE, {"marker": marker, "model": self._model_name} | scoring)

    def line(self, key: str, command: Command) -> str:
        return command.line(self._places[key], self.writer.folder / "results")

    def train(self, kind: str, source: str, progress: Progress) -> Trained:
        """The model of the labels as they are now: `examples`, `clusters` or the `dataset`."""
        if source == "dataset":
            # Labels may have been put into the dataset by hand, for an image that it does not list.
            for key in (key for part in TAUGHT for key in self.writer.files_of(self._places, part)):
                self.writer.enter(self._places[key], copy=False)
        basis = kind, source, stamps(self.writer.files())
        return self.models.trained(basis, lambda: self._train(kind, source, progress))

    def train_on_corrections(self, folder: Path, progress: Progress) -> Trained:
        """Cell types, as `train cell-types` learns them from a results folder."""

        def learn() -> tuple[Any, Sequence[str]]:
            if (ledger := read_ledger(folder)) is None:
                raise HemalumError(f"{folder} no longer holds results")
            results = (result for entry in self.entries.values() for result in entry.results)
            images = {r.folder.name: r.image for r in results if r.folder.parent == folder}
            with self._lock:
                views = {self._places[k].source.resolve(): v.view for k, v in self._images.items()}
            return self._fit("cell-types", corrected_dataset(ledger, moved=images), views, progress)

        read = sorted(folder.glob(f"*/{CORRECTIONS}"))
        return self.models.trained(stamps([*read, *(p.with_name(RECORD) for p in read)]), learn)

    def _train(self, kind: str, source: str, progress: Progress) -> tuple[Any, Sequence[str]]:
        if source != "dataset":
            saved = {key: self._colors(key) for key in self.entries}
            marked = [(self.image(k), each) for k, each in saved.items() if getattr(each, source)]
            if kind == "color-classifier":
                return classifier_from(marked), ()
            return components_from(marked, source)
        parts = TAUGHT if kind in ("nuclei", "cell-types") else ("annotations", "masks")
        if not self.writer.holds(*parts):
            raise HemalumError("nothing is marked yet")
        return self._fit(kind, self.writer.folder, self._views(), progress)

    def _fit(
        self, kind: str, labels: Path | Dataset, views: dict[Path, SlideContext], progress: Progress
    ) -> tuple[Any, Sequence[str]]:
        training = train(
            kind, labels, hold_out=False, workers=self.workers, progress=progress, contexts=views
        )
        return training.model, training.notes

    def _colors(self, key: str) -> Colors:
        return read_json(self.writer.colors_of(self._places[key]), Colors)

    def _views(self) -> dict[Path, SlideContext]:
        """Open images cache their features, so labeled ones are opened while there is room."""
        for key in (key for part in TAUGHT for key in self.writer.files_of(self._places, part)):
            if key not in self._images and len(self._images) < OPEN_IMAGES:
                with suppress(HemalumError):  # training names the file
                    self.image(key)
        with self._lock:
            return {
                self.writer.image_of(self._places[key]).resolve(): image.view
                for key, image in self._images.items()
            }


def _placed(inputs: Sequence[Input], writer: DatasetWriter) -> dict[str, tuple[Input, Place]]:
    """Each input once, by id. A folder of inputs may hold the dataset's copies and masks."""
    items: dict[str, Input] = {}
    for item in inputs:
        key = hashlib.sha256(
            os.fsencode(with_scene(os.path.realpath(item.path), item.scene))
        ).hexdigest()[:16]
        if not item.path.is_relative_to(writer.folder / "masks"):
            items.setdefault(key, item)
    by_name: dict[str, tuple[str, Place]] = {}
    order = {
        k: (i.path.is_relative_to(writer.folder), -writer.likeness(i.path))
        for k, i in items.items()
    }
    for key in sorted(items, key=order.__getitem__):
        place = writer.place(items[key].path, items[key].mpp, items[key].scene)
        by_name.setdefault(place.name, (key, place))
    if not (places := dict(by_name.values())):
        raise UsageError("the inputs are the dataset's masks; name its images")
    return {key: (item, places[key]) for key, item in items.items() if key in places}

"""The inputs, the dataset and the models of one `hemalum annotate`."""

import hashlib
import os
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from cachetools import LRUCache

from hemalum.annotator.editing.colors import classifier_from, components_from
from hemalum.annotator.editing.image_labels import ImageLabels
from hemalum.annotator.editing.labels import MARKED, read_colors
from hemalum.annotator.editing.layers import Result, find_results
from hemalum.annotator.editing.model_store import ModelStore
from hemalum.annotator.editing.open_image import OpenImage
from hemalum.cohort.inputs import Input
from hemalum.core.errors import HemalumError, UsageError
from hemalum.io.annotations import read_annotations
from hemalum.io.dataset_writer import DatasetWriter, Place
from hemalum.learn.train import train
from hemalum.models.nuclei.model import NucleusModel
from hemalum.pipeline.context import SlideContext
from hemalum.pipeline.job import Progress
from hemalum.slides.reader import open_slide

OPEN_IMAGES = 8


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
        model: NucleusModel,
        *,
        results: Sequence[Path] = (),
        workers: int | None = None,
    ) -> None:
        self.writer, self.model, self.workers = writer, model, workers
        earlier = find_results(results, [item.path for item in inputs])
        self.entries = {
            key: Entry(place, item.problem, earlier.get(item.path, []))
            for key, (item, place) in _placed(inputs, writer).items()
        }
        self._places = {key: entry.place for key, entry in self.entries.items()}
        self._lock = threading.RLock()
        self._images: LRUCache[str, OpenImage] = LRUCache(OPEN_IMAGES)
        self._labels: dict[str, ImageLabels] = {}
        self.models = ModelStore(writer.folder / "models")

    def image(self, key: str) -> OpenImage:
        """The least recently used image is let go, and closes when its last reader ends."""
        place, problem, _ = self.entries[key]
        if problem:
            raise HemalumError(problem)
        with self._lock:
            if key not in self._images:
                slide = open_slide(place.source, mpp=place.mpp)
                self._images[key] = OpenImage(slide, self.model, self.workers)
            return self._images[key]

    def labels(self, key: str) -> ImageLabels:
        with self._lock:
            if key not in self._labels:
                self._labels[key] = ImageLabels(
                    self.writer, self.entries[key].place, self.image(key).slide
                )
            return self._labels[key]

    def classes(self) -> dict[str, dict[str, list[str]]]:
        """For each input, the classes in use in each part of its labels."""
        used: dict[str, dict[str, list[str]]] = {key: {} for key in self.entries}
        for part in MARKED:
            for key, path in self.writer.files_of(self._places, part).items():
                with suppress(HemalumError):  # it is told when that image is opened
                    used[key][part] = sorted({shape.class_name for shape in read_annotations(path)})
        for key, place in self._places.items():
            with suppress(HemalumError):
                for part, items in read_colors(self.writer.colors_of(place)):
                    used[key][part] = [each.name for each in items if each.name]
        return used

    def train(self, kind: str, source: str, progress: Progress) -> tuple[Any, Sequence[str]]:
        """A model and its notes, from `examples`, `clusters` or what `hemalum train` reads."""
        if source != "dataset":
            saved = {k: read_colors(self.writer.colors_of(p)) for k, p in self._places.items()}
            marked = [(self.image(k), each) for k, each in saved.items() if getattr(each, source)]
            if kind == "color-classifier":
                return classifier_from(marked), ()
            return components_from(marked, source), ()
        parts = MARKED if kind in ("nuclei", "cell-types") else ["annotations"]
        if not self.writer.holds("masks", *parts):
            raise HemalumError("nothing is marked yet")
        folder, views = self.writer.folder, self._views()
        training = train(
            kind, folder, hold_out=False, workers=self.workers, progress=progress, contexts=views
        )
        return training.model, training.notes

    def _views(self) -> dict[Path, SlideContext]:
        """Open images cache their features, so labeled ones are opened while there is room."""
        for key in (key for part in MARKED for key in self.writer.files_of(self._places, part)):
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
        key = hashlib.sha256(os.fsencode(os.path.realpath(item.path))).hexdigest()[:16]
        if not item.path.is_relative_to(writer.folder / "masks"):
            items.setdefault(key, item)
    by_name: dict[str, tuple[str, Place]] = {}
    for key in sorted(items, key=lambda key: items[key].path.is_relative_to(writer.folder)):
        place = writer.place(items[key].path, items[key].mpp)
        by_name.setdefault(place.name, (key, place))
    if not (places := dict(by_name.values())):
        raise UsageError("the inputs are the dataset's masks; name its images")
    return {key: (item, places[key]) for key, item in items.items() if key in places}

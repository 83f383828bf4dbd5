"""The inputs, the dataset and the models of one `hemalum annotate`."""

import hashlib
import os
import secrets
import threading
from collections import OrderedDict
from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from hemalum.errors import HemalumError, UsageError
from hemalum.formats.annotations import read_annotations
from hemalum.formats.dataset_writer import DatasetWriter, Place
from hemalum.formats.models import kind_of, save_model
from hemalum.jobs.annotate.colors import classifier_from, components_from
from hemalum.jobs.annotate.fields import OpenImage
from hemalum.jobs.annotate.layers import Result, find_results
from hemalum.jobs.annotate.sheet import Sheet, colors_file, read_colors
from hemalum.jobs.cohort.inputs import Input
from hemalum.jobs.job import Progress
from hemalum.jobs.region_map import View
from hemalum.jobs.train import train
from hemalum.nuclei.model import NucleusModel
from hemalum.slides.reader import open_slide

OPEN_IMAGES = 8
KEPT_MODELS = 16


class Entry(NamedTuple):
    place: Place
    problem: str | None
    results: list[Result]


class Trained(NamedTuple):
    id: str
    model: Any
    notes: Sequence[str]


class Bench:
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
        self._lock = threading.RLock()
        self._images: OrderedDict[str, OpenImage] = OrderedDict()
        self._sheets: dict[str, Sheet] = {}
        self._models: OrderedDict[str, Any] = OrderedDict()

    def image(self, key: str) -> OpenImage:
        """The least recently used image is let go, and closes when its last reader ends."""
        place, problem, _ = self.entries[key]
        if problem:
            raise HemalumError(problem)
        with self._lock:
            if key not in self._images:
                slide = open_slide(place.source, mpp=place.mpp)
                self._images[key] = OpenImage(slide, self.model, self.workers)
            self._images.move_to_end(key)
            if len(self._images) > OPEN_IMAGES:
                self._images.popitem(last=False)
            return self._images[key]

    def sheet(self, key: str) -> Sheet:
        with self._lock:
            if key not in self._sheets:
                self._sheets[key] = Sheet(
                    self.writer, self.entries[key].place, self.image(key).slide
                )
            return self._sheets[key]

    def classes(self) -> tuple[dict[str, list[str]], set[str]]:
        """The class names in each part of the inputs' labels, and the inputs that have any."""
        names: dict[str, set[str]] = {"annotations": set(), "points": set(), "examples": set()}
        names["annotations"].update(self.writer.class_names())
        marked = set()
        places = {key: entry.place for key, entry in self.entries.items()}
        for part in ("annotations", "points"):
            for key, path in self.writer.files_of(places, part).items():
                marked.add(key)
                with suppress(HemalumError):  # it is told when that image is opened
                    names[part] |= {shape.class_name for shape in read_annotations(path)}
        for key, place in places.items():
            with suppress(HemalumError):
                examples = read_colors(colors_file(self.writer, place)).examples
                names["examples"] |= {example.name for example in examples}
                marked |= {key} if examples else set()
        return {part: sorted(found - {""}) for part, found in names.items()}, marked

    def train(self, kind: str, source: str, progress: Progress) -> Trained:
        """Train on `examples`, `clusters`, or what `hemalum train` reads in the dataset."""
        notes: Sequence[str] = ()
        if source in ("examples", "clusters"):
            saved = {
                k: read_colors(colors_file(self.writer, e.place)) for k, e in self.entries.items()
            }
            marked = [
                (self.image(k), colors) for k, colors in saved.items() if getattr(colors, source)
            ]
            if kind == "color-classifier":
                model: Any = classifier_from(marked)
            else:
                model = components_from(marked, clusters=source == "clusters")
        else:
            if not self.writer.started:
                raise HemalumError("nothing is marked yet")
            folder, views = self.writer.folder, self._views()
            training = train(
                kind, folder, hold_out=False, workers=self.workers, progress=progress, views=views
            )
            model, notes = training.model, training.notes
        with self._lock:
            self._models[key := secrets.token_hex(8)] = model
            if len(self._models) > KEPT_MODELS:
                self._models.popitem(last=False)
        return Trained(key, model, notes)

    def _views(self) -> dict[Path, View]:
        """Open images remember their lessons, so labeled ones are opened while there is room."""
        places = {key: entry.place for key, entry in self.entries.items()}
        for key in self.writer.files_of(places, "annotations"):
            if key not in self._images and len(self._images) < OPEN_IMAGES:
                with suppress(HemalumError):  # training names the file
                    self.image(key)
        with self._lock:
            return {
                self.writer.image_of(places[k]).resolve(): i.view for k, i in self._images.items()
            }

    def trained(self, key: str) -> Any:
        with self._lock:
            if key not in self._models:
                raise HemalumError("that model is no longer in memory; train it again")
            self._models.move_to_end(key)
            return self._models[key]

    def save(self, key: str) -> Path:
        """Write a trained model into the dataset's `models`, over no earlier one."""
        model = self.trained(key)
        paths = (self.writer.folder / "models" / f"{kind_of(model)}-{n}.model" for n in count(1))
        with self._lock:
            path = next(path for path in paths if not path.exists())
            save_model(model, path)
        return path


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

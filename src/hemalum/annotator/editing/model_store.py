"""Models trained since the server started, and the files that they are saved as."""

import hashlib
import threading
from collections.abc import Callable, Sequence
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from cachetools import LRUCache

from hemalum.core.errors import HemalumError
from hemalum.io.models import kind_of, model_hash, save_model

KEPT = 16


class Trained(NamedTuple):
    id: str
    model: Any
    notes: Sequence[str]


class ModelStore:
    """Thread-safe. The least recently used model is let go."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._lock = threading.Lock()
        self._models: LRUCache[str, Trained] = LRUCache(KEPT)
        self._files: dict[str, Path] = {}  # by the hash of the model

    def trained(self, basis: object, train: Callable[[], tuple[Any, Sequence[str]]]) -> Trained:
        """The model of `basis`, which is all that decides it. It is trained if that is new."""
        key = hashlib.sha256(ascii(basis).encode()).hexdigest()[:16]
        with self._lock:
            found = self._models.get(key)
        found = found or Trained(key, *train())
        with self._lock:
            return self._models.setdefault(key, found)

    def get(self, key: str) -> Any:
        with self._lock:
            if key not in self._models:
                raise HemalumError("that model is no longer in memory; train it again")
            return self._models[key].model

    def save(self, model: Any) -> Path:
        """Write a model into the folder: once, and over no earlier one."""
        with self._lock:
            path = self._files.get(digest := model_hash(model))
            if path is None or not path.exists():
                paths = (self._folder / f"{kind_of(model)}-{n}.model" for n in count(1))
                path = next(p for p in paths if not p.exists() and p not in self._files.values())
                save_model(model, path)
                self._files[digest] = path
            return path

    def file_of(self, model: Any) -> Path:
        if (path := self._files.get(model_hash(model))) is None:
            raise HemalumError("save the model first")
        return path

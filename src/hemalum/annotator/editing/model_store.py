"""The models that were trained lately, and saving one."""

import secrets
import threading
from itertools import count
from pathlib import Path
from typing import Any

from cachetools import LRUCache

from hemalum.core.errors import HemalumError
from hemalum.io.models import kind_of, save_model

KEPT = 16


class ModelStore:
    """Thread-safe. The least recently used model is let go."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._lock = threading.Lock()
        self._models: LRUCache[str, Any] = LRUCache(KEPT)

    def put(self, model: Any) -> str:
        """Keep a model, and return its id."""
        with self._lock:
            self._models[key := secrets.token_hex(8)] = model
        return key

    def get(self, key: str) -> Any:
        with self._lock:
            if key not in self._models:
                raise HemalumError("that model is no longer in memory; train it again")
            return self._models[key]

    def save(self, model: Any) -> Path:
        """Write a model into the folder, over no earlier one."""
        paths = (self._folder / f"{kind_of(model)}-{n}.model" for n in count(1))
        with self._lock:
            path = next(path for path in paths if not path.exists())
            save_model(model, path)
        return path

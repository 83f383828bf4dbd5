"""Long work on its own threads, with progress, and a way to cancel it."""

import logging
import secrets
import threading
from collections.abc import Callable
from typing import Any

from hemalum.core.errors import HemalumError
from hemalum.pipeline.job import Progress

AT_ONCE = 3
KEPT = 32
PATIENCE = 0.3  # seconds that a question waits for the end, before it is told the progress


class _CancelledError(Exception):
    pass


class Task:
    def __init__(self, work: Callable[[Progress], Any], slots: threading.Semaphore) -> None:
        self.cancelled = False
        self.ended = threading.Event()
        self._state: dict[str, Any] = {"state": "running", "share": 0}
        # Not a daemon: one that is cut off inside a library at exit aborts the process.
        threading.Thread(target=self._run, args=(work, slots), daemon=False).start()

    def state(self) -> dict[str, Any]:
        if not self.cancelled:
            self.ended.wait(PATIENCE)
        return {"state": "cancelled"} if self.cancelled else self._state

    def _progress(self, share: float, area: float) -> None:
        if self.cancelled:
            raise _CancelledError
        self._state = {"state": "running", "share": share}

    def _run(self, work: Callable[[Progress], Any], slots: threading.Semaphore) -> None:
        try:
            with slots:
                self._progress(0, 0)
                self._state = {"state": "done", "result": work(self._progress)}
        except _CancelledError:
            pass
        except (HemalumError, OSError) as error:
            self._state = {"state": "failed", "detail": str(error)}
        except Exception as error:
            logging.getLogger(__name__).exception("a task failed")
            self._state = {
                "state": "failed",
                "detail": f"unexpected {type(error).__name__}: {error}",
            }
        self.ended.set()


class Tasks:
    """The latest tasks, by id. Work stops at its next report of progress after a cancel."""

    def __init__(self) -> None:
        self._tasks: dict[str, Task] = {}
        self._lock = threading.Lock()
        self._slots = threading.Semaphore(AT_ONCE)

    def start(self, work: Callable[[Progress], Any]) -> dict[str, str]:
        with self._lock:
            self._tasks[key := secrets.token_hex(8)] = Task(work, self._slots)
            ended = [old for old, task in self._tasks.items() if task.ended.is_set()]
            for old in ended[:-KEPT]:
                del self._tasks[old]
        return {"task": key}

    def get(self, key: str) -> Task | None:
        return self._tasks.get(key)

    def cancel_all(self) -> None:
        with self._lock:
            for task in self._tasks.values():
                task.cancelled = True

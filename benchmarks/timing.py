"""CPU time, wall time and peak memory of a process and all that it starts."""

import os
import subprocess
import tempfile
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil


class RunError(Exception):
    """A run that gives no figure."""


class Cost(NamedTuple):
    cpu: float  # seconds
    wall: float  # seconds
    memory: float  # GB
    output: str


def measure(command: Sequence[str | Path]) -> Cost:
    """Run a command to its end."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        process = psutil.Popen(command, stdout=output, stderr=errors, stdin=subprocess.DEVNULL)
        done, totals = threading.Event(), [0]

        def watch() -> None:
            # The kernel keeps the peak of the largest process only, so their sum is sampled.
            while not done.wait(0.2):
                with suppress(psutil.Error):
                    family = [process, *process.children(recursive=True)]
                    totals.append(sum(each.memory_info().rss for each in family))

        threading.Thread(target=watch, daemon=True).start()
        _, status, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - start
        done.set()
        output.seek(0)
        errors.seek(0)
        if status:
            raise RunError(f"{' '.join(map(str, command))} failed:\n{output.read()}{errors.read()}")
        largest = usage.ru_maxrss * (1 if psutil.MACOS else 1024)
        return Cost(
            usage.ru_utime + usage.ru_stime, wall, max(largest, *totals) / 1e9, output.read()
        )

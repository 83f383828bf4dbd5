"""On a machine's first run, a second process compiles the later kernels of finding nuclei."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numba.core import event


def compile_later_kernels() -> None:
    """Measure and write one nucleus, which leaves the machine code on disk."""
    from hemalum.io.nucleus_files import cell_text, published
    from hemalum.measure.nuclei import measure
    from hemalum.models.nuclei.model import NucleusMap

    labels = np.pad(np.ones((4, 4), np.int32), 2)
    plane, rgb = labels.astype(np.float32), np.zeros((8, 8, 3), np.uint8)
    tile = measure(labels, rgb, NucleusMap(plane, plane), (255, 255, 255), mpp=1)
    cells = tile.cells.with_columns(id=np.ones(1, int))
    cell_text(published(cells.with_category("type", cells.class_index, ["a"]), 1, with_dab=True))


class _Helper(event.Listener):
    started: subprocess.Popen | None = None

    def on_start(self, _: Any) -> None:
        quiet = subprocess.DEVNULL
        command = [sys.executable, "-P", "-m", __name__]
        self.started = self.started or subprocess.Popen(command, stdout=quiet, stderr=quiet)

    def on_end(self, _: Any) -> None:
        pass


@contextmanager
def help_to_compile() -> Iterator[None]:
    """Start that process if anything is compiled inside this block."""
    helper = _Helper()
    try:
        with event.install_listener("numba:compile", helper):
            yield
    finally:
        if helper.started:
            helper.started.kill()
            helper.started.wait()


if __name__ == "__main__":
    compile_later_kernels()

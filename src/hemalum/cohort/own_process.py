"""Settings for a process that runs nothing but hemalum. A user's own program is left as it is."""

import ctypes
import gc
import os
import sys

THREAD_VARIABLES = (
    *("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"),
    *("VECLIB_MAXIMUM_THREADS", "OPENCV_FOR_THREADS_NUM"),
)
_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8  # from glibc's malloc.h


def own_process() -> None:
    """Call this first. A worker process inherits the variables, so it may import before."""
    # `--workers` is the only parallelism; the libraries read these as they load.
    os.environ.update(dict.fromkeys(THREAD_VARIABLES, "1"))
    # Imports make a million lasting objects, and searching them for cycles takes half a second.
    gc.set_threshold(100_000)
    # glibc gives each tile's arrays back to the system, and the next tile pays to clear new pages.
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_TRIM_THRESHOLD, 512 << 20)
        mallopt(_MMAP_THRESHOLD, 32 << 20)
        mallopt(_ARENA_MAX, 1)

"""The command line. Modules here import the jobs only when one runs, so that help is instant."""

import gc
import os
import sys

THREAD_VARIABLES = (
    *("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"),
    *("VECLIB_MAXIMUM_THREADS", "OPENCV_FOR_THREADS_NUM"),
)


def main() -> None:
    """Run a command. Exit 1 if an input failed, 2 for a wrong call, and 130 on Ctrl-C."""
    # `--workers` is the only parallelism; the libraries read these as they load.
    os.environ.update(dict.fromkeys(THREAD_VARIABLES, "1"))
    # Imports make a million lasting objects, and searching them for cycles takes half a second.
    gc.set_threshold(100_000)
    from hemalum.cli.app import app
    from hemalum.cli.terminal import complain
    from hemalum.errors import HemalumError, UsageError

    try:
        app(prog_name="hemalum")
    except (HemalumError, OSError) as error:
        complain(str(error))
        sys.exit(2 if isinstance(error, UsageError) else 1)
    finally:
        gc.freeze()  # nor is there any point in collecting them on the way out

import os
import subprocess
import sys


def test_kernels_run_where_no_cache_can_be_written():
    code = (
        "import numpy as np; from hemalum.io.numbers import csv_rows;"
        "print(csv_rows([np.array([1.5])], [2]).decode(), end='')"
    )
    # This locator serves only notebook cells, so Numba finds no place for a file's cache.
    variables = os.environ | {"NUMBA_CACHE_LOCATOR_CLASSES": "IPythonCacheLocator"}
    assert subprocess.check_output([sys.executable, "-c", code], env=variables) == b"1.5\n"

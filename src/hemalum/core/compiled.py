"""The one way that hot loops are compiled."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])


def kernel(function: F) -> F:
    """Compile on first use, keep the machine code on disk, and run without the interpreter lock."""
    njit = partial(numba.njit, nogil=True, error_model="numpy", no_cfunc_wrapper=True)
    try:
        return cast(F, njit(cache=True)(function))
    except RuntimeError:  # A read-only container has no folder to keep it in.
        return cast(F, njit()(function))

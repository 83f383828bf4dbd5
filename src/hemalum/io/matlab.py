"""Color classifiers as MATLAB `.mat` files: the variable `classifier`, and perhaps `tree`."""

import math
import os
import zlib
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from hemalum.color.assignment import MAX_STACK, TREE, PlaneClassifier, TreeLike, as_classifier
from hemalum.core.errors import HemalumError
from hemalum.io.files import atomic

VARIABLES = ("classifier", "tree", "TREE")


def save_classifier(
    path: str | os.PathLike[str],
    classifier: ArrayLike | PlaneClassifier,
    *,
    tree: TreeLike | None = None,
) -> None:
    """Write a 3 x 4 classifier, or a stack of them, as a `.mat` file that MATLAB loads.

    A stack is stored 3 x 4 x K, and the tree as a cell array with classes counted from 0.
    """
    from scipy.io import savemat

    planes = as_classifier(classifier, tree)
    cells = np.empty((len(planes.tree), 2), object)
    for row, side in np.ndindex(cells.shape):
        cells[row, side] = np.array(planes.tree[row][side], np.float64)
    matrix = planes.matrix if planes.matrix.ndim == 2 else np.moveaxis(planes.matrix, 0, 2)
    with atomic(Path(path)) as partial, partial.open("wb") as file:
        savemat(file, {"classifier": matrix, "tree": cells})


def load_classifier(path: str | os.PathLike[str]) -> PlaneClassifier:
    """Read a classifier from a `.mat` file. One that stores no tree has the default tree.

    The result holds `matrix` and `tree`, and goes to `color_classify` as it is.
    """
    from scipy.io.matlab import MatReadError

    try:
        return _read(Path(path))
    except HemalumError as error:
        raise HemalumError(f"{path}: {error}") from error
    except FileNotFoundError as error:
        raise HemalumError(f"{path}: no such file") from error
    except NotImplementedError as error:
        raise HemalumError(f"{path}: a version 7.3 file; save it again with '-v7'") from error
    except (MatReadError, OSError, zlib.error, ValueError, TypeError, IndexError) as error:
        raise HemalumError(f"{path}: damaged, or not a MATLAB classifier ({error})") from error


def _read(path: Path) -> PlaneClassifier:
    from scipy.io import loadmat, whosmat

    with path.open("rb") as file:
        sizes = {name: math.prod(shape) for name, shape, _ in whosmat(file)}
        if "classifier" not in sizes:
            raise HemalumError(f"no variable 'classifier' among {', '.join(sizes) or 'none'}")
        if any(sizes.get(name, 0) > 12 * MAX_STACK for name in VARIABLES):
            raise HemalumError(f"too large for a stack of {MAX_STACK} classifiers")
        variables = loadmat(file, variable_names=VARIABLES)
    return as_classifier(
        variables["classifier"], variables.get("tree", variables.get("TREE", TREE))
    )

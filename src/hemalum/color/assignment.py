"""The color-assignment classifier and its normalization.

Zarella, Breen, Plagov and Garcia, "An optimized color transformation for the analysis of digital
images of hematoxylin & eosin stained slides", J Pathol Inform 2015, and its MATLAB functions.
Classes are 1 lumen, 2 nuclei, 3 stroma and 4 cytoplasm; trees count them from 0.
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from hemalum.color.clusters import CLASSES, checked_assignment, eight_bit
from hemalum.color.cylinder import from_cylinder, hsv_points, to_cylinder
from hemalum.color.discriminant import class_means
from hemalum.color.lookup import ColorTable, as_pixels
from hemalum.color.svm import separating_plane
from hemalum.core.arrays import RGB, Array
from hemalum.core.errors import HemalumError

Tree: TypeAlias = tuple[tuple[tuple[int, ...], tuple[int, ...]], ...]
TreeLike: TypeAlias = Sequence[Sequence[int | Sequence[int]]]

TREE: Tree = (((0,), (1, 2, 3)), ((1,), (2, 3)), ((2,), (3,)))
TARGET_HSV = np.array(
    [
        [0.84890, 0.01528, 0.98144],
        [0.69679, 0.54581, 0.69155],
        [0.81296, 0.27461, 0.86524],
        [0.75335, 0.35002, 0.81828],
    ]
)
BOX_SCALE = 3000  # MATLAB scales its kernel, which makes its box constraint of 1 about this
MIN_PIXELS = 10
MAX_STACK = 1000
BLOCK = 1 << 20  # pixels held as floats at a time


@dataclass(frozen=True)
class PlaneClassifier:
    """The planes of `train_classifier` (3 x 4, or a stack of K that vote), with their tree."""

    matrix: Array
    tree: Tree = TREE

    def __post_init__(self) -> None:
        object.__setattr__(self, "tree", checked_tree(self.tree))
        matrix, shape = np.asarray(self.matrix, np.float64), (len(self.tree), 4)
        if matrix.ndim == 3 and matrix.shape[:2] == shape:  # MATLAB stacks along the last axis
            matrix = np.moveaxis(matrix, 2, 0)
        if matrix.ndim not in (2, 3) or matrix.shape[-2:] != shape or not matrix.size:
            raise HemalumError(f"a classifier is {shape[0]} x 4, or a stack; not {matrix.shape}")
        if not np.isfinite(matrix).all() or (matrix.ndim == 3 and len(matrix) > MAX_STACK):
            raise HemalumError(f"a classifier holds finite numbers, in up to {MAX_STACK} matrices")
        object.__setattr__(self, "matrix", matrix)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.matrix, dtype, copy=copy)

    def classify(self, colors: RGB) -> Array:
        """The class, 1 to 4, of each of N x 3 colors. A tied vote goes to the first class."""
        x, y, z = to_cylinder(as_pixels(colors)).T
        votes = np.zeros((len(CLASSES), len(colors)), np.int16)
        for planes in self.matrix.reshape(-1, len(self.tree), 4):
            wins = np.ones(votes.shape, bool)  # a class wins by winning every split that it is in
            for (a, b, c, d), (first, second) in zip(planes, self.tree, strict=True):
                above = a * x + b * y + c * z > d
                wins[list(first)] &= above
                wins[list(second)] &= ~above
            used = list(_leaves(self.tree))
            votes[used] += wins[used]
        return (votes.argmax(axis=0) + 1).astype(np.uint8)


def checked_tree(tree: TreeLike) -> Tree:
    """A tree as rows of two tuples; each row after the first divides one side of an earlier row."""
    try:
        rows = tuple((_side(first), _side(second)) for first, second in tree)
        undivided = [set(_leaves(rows))]
        for first, second in rows:
            undivided.remove({*first, *second})
            undivided += [set(first), set(second)]
        if all(len(side) == 1 for side in undivided) and len(undivided) == len(_leaves(rows)):
            return rows
    except (TypeError, ValueError, IndexError):
        pass
    raise HemalumError("the tree must divide classes 0 to 3 in two at each row, down to one")


def train_classifier(
    rgb: RGB,
    idx: ArrayLike,
    lumen: ArrayLike,
    nuclei: ArrayLike,
    stroma: ArrayLike,
    cytoplasm: ArrayLike,
    *,
    tree: TreeLike = TREE,
    ksvm: float = 10_000,
    boxc: float = 0,
    maxiter: float = 1_000_000,
    fcn: str = "linear",
    order: int | None = None,
    sigma: float | str | None = None,
    seed: int = 0,
) -> Array:
    """Train a tree of linear SVMs on the clusters that were given to each class.

    Parameters
    ----------
    rgb, idx, lumen, nuclei, stroma, cytoplasm
        An image and what `colorassign_manual` returned for it. Unassigned clusters are left out.
    tree
        For each plane, the classes (from 0) above it and those below it.
    ksvm
        The most pixels of each class to train on, drawn at random.
    boxc
        The box constraint, as a power of ten from -6 to 6.
    maxiter
        The most steps of the solver; past them, training is an error. A few hundred suffice.
    fcn, order, sigma
        The kernel, with the settings of the polynomial and Gaussian ones. Only `linear` yields a
        plane, so the others are refused, and `order` and `sigma` change nothing.
    seed
        Of the random draw.

    Returns
    -------
    A 3 x 4 matrix. Row `a b c d` is the plane `ax + by + cz = d` in the HSV cylinder.
    """
    if str(fcn).lower() != "linear":
        raise HemalumError(f"the {fcn} kernel yields no plane; only the linear kernel does")
    if not (ksvm >= 1 and maxiter >= 1 and -6 <= boxc <= 6):
        raise HemalumError("ksvm and maxiter must be at least 1, and boxc from -6 to 6")
    splits, pixels = checked_tree(tree), as_pixels(eight_bit(rgb))
    clusters = _plane_of(rgb, idx, "idx")
    assigned = checked_assignment([lumen, nuclei, stroma, cytoplasm], int(clusters.max()))
    random, samples = np.random.default_rng(seed), {}
    for k in _leaves(splits):
        members = np.flatnonzero(np.isin(clusters, assigned[k]))
        if len(members) < MIN_PIXELS:
            raise HemalumError(
                f"too few pixels in the class {CLASSES[k]}: {len(members)}, of {MIN_PIXELS} needed"
            )
        drawn = random.choice(members, int(min(ksvm, len(members))), replace=False)
        samples[k] = to_cylinder(as_pixels(pixels[drawn]))
    planes = []
    for first, second in splits:
        points = np.concatenate([samples[k] for k in first + second])
        positive = np.arange(len(points)) < sum(len(samples[k]) for k in first)
        plane = separating_plane(points, positive, box=BOX_SCALE * 10**boxc, maxiter=maxiter)
        names = " against ".join(" and ".join(CLASSES[k] for k in s) for s in (first, second))
        if plane is None:
            raise HemalumError(f"the SVM of {names} did not converge within maxiter = {maxiter}")
        if len(np.unique(points @ plane[:3] > plane[3])) == 1:
            warnings.warn(f"no plane divides {names}; check their clusters", stacklevel=2)
        planes.append(plane)
    return np.array(planes)


def color_classify(
    rgb: RGB, classifier: ArrayLike | PlaneClassifier, *, tree: TreeLike | None = None
) -> Array:
    """Classify each pixel by the planes of `train_classifier`.

    Parameters
    ----------
    rgb
        An M x N x 3 image: 8-bit, or floats from 0 to 1.
    classifier
        A 3 x 4 matrix, a stack of them that vote (K x 3 x 4, or 3 x 4 x K), or what
        `load_classifier` returns.
    tree
        The tree that it was trained with, if not the default and not stored with it.

    Returns
    -------
    M x N uint8: 1 lumen, 2 nuclei, 3 stroma, 4 cytoplasm.
    """
    return ColorTable(as_classifier(classifier, tree).classify, channels=1)(eight_bit(rgb))


def color_normalize(rgb: RGB, target: ArrayLike | None, classes: ArrayLike) -> RGB:
    """Move each pixel in the HSV cylinder, so that the mean of its class lands on the target.

    Parameters
    ----------
    rgb
        An M x N x 3 image: 8-bit, or floats from 0 to 1.
    target
        The HSV color (each 0 to 1) of each class, 4 x 3; None for the published colors.
    classes
        M x N, from 1 to 4, as `color_classify` gives.

    Returns
    -------
    The 8-bit image. Only S and V are clipped.
    """
    goal = TARGET_HSV if target is None else np.asarray(target, np.float64)
    if goal.shape != (4, 3) or not ((goal >= 0) & (goal <= 1)).all():
        raise HemalumError("the target must be 4 x 3 HSV colors, each value from 0 to 1")
    pixels, numbers = as_pixels(eight_bit(rgb)), _plane_of(rgb, classes, "classes")
    if not np.isin(numbers, (1, 2, 3, 4)).all():
        raise HemalumError("classes must hold only 1, 2, 3 and 4")
    labels = numbers.astype(np.uint8) - 1
    blocks = [slice(start, start + BLOCK) for start in range(0, len(pixels), BLOCK)]
    totals, sums = np.zeros(4), np.zeros((4, 3))
    for block in blocks:
        ones = np.ones(len(labels[block]))
        counts, means = class_means(to_cylinder(pixels[block]), labels[block], ones, 4)
        totals, sums = totals + counts, sums + counts[:, None] * means
    shifts = hsv_points(goal) - sums / np.maximum(totals, 1)[:, None]
    moved = [from_cylinder(to_cylinder(pixels[b]) + shifts.take(labels[b], axis=0)) for b in blocks]
    return np.concatenate(moved).reshape(*np.shape(classes), 3)


def as_classifier(
    classifier: ArrayLike | PlaneClassifier, tree: TreeLike | None
) -> PlaneClassifier:
    """A matrix with the tree that is given, or else stored with it, or else the default."""
    if tree is None:
        tree = classifier.tree if isinstance(classifier, PlaneClassifier) else TREE
    return PlaneClassifier(np.asarray(classifier), checked_tree(tree))


def _side(classes: int | Sequence[int]) -> tuple[int, ...]:
    # Anything but 0, 1, 2 or 3, whole or as MATLAB's doubles, raises ValueError.
    return tuple(range(len(CLASSES)).index(k) for k in np.ravel(classes).tolist())


def _leaves(tree: Tree) -> tuple[int, ...]:
    return tree[0][0] + tree[0][1]


def _plane_of(rgb: RGB, values: ArrayLike, name: str) -> Array:
    if np.shape(values) != np.shape(rgb)[:2]:
        raise HemalumError(f"{name} is {np.shape(values)}, but the image is {np.shape(rgb)[:2]}")
    return np.ravel(values)

"""Paired dictionaries of image patches and label patches.

Dahl and Larsen, "Learning dictionaries of discriminative image patches", BMVC 2011.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from hemalum.core.arrays import Array
from hemalum.core.compiled import kernel
from hemalum.core.errors import HemalumError
from hemalum.models.patches.search import AtomSearch

UNLABELED = 255
MAX_SIZE, MAX_ATOMS = 33, 20_000
_BLOCK, _BAND = 512, 32_768  # patches projected and searched at once, to stay in the cache


class PatchDictionary(NamedTuple):
    """The intensity and the label dictionary, as float32.

    Attributes
    ----------
    basis
        (size x size x channels) x components: the axes along which patches are compared.
    mean
        The mean patch, flat.
    atoms
        m x components: the intensity atoms, less the mean, on those axes.
    labels
        m x size x size x classes: the class probabilities that go with each atom.
    """

    basis: Array
    mean: Array
    atoms: Array
    labels: Array

    def check(self, *, channels: int, n_classes: int) -> None:
        """Raise `ValueError` unless the arrays fit each other and these counts."""
        if not all(isinstance(a, np.ndarray) and a.dtype == np.float32 and a.size for a in self):
            raise ValueError("the dictionary is not made of float32 arrays")
        (count, components), size = self.atoms.shape, self.labels.shape[1]
        length = size * size * channels
        expected = (length, components), (length,), (count, size, size, n_classes)
        if (self.basis.shape, self.mean.shape, self.labels.shape) != expected or size % 2 == 0:
            raise ValueError("the dictionary's arrays do not fit together")
        if size > MAX_SIZE or count > MAX_ATOMS or components > length:
            raise ValueError(f"the limits are {MAX_ATOMS} atoms of {MAX_SIZE} x {MAX_SIZE} pixels")
        if self.labels.min() < 0 or not np.allclose(self.labels.sum(axis=3), 1, atol=0.01):
            raise ValueError("the label patches are not probabilities")


def learn_dictionary(
    images: Sequence[Array],
    labels: Sequence[Array],
    *,
    n_classes: int,
    size: int = 9,
    atoms: int = 1000,
    components: int = 16,
    patches: int = 200_000,
    rounds: int = 10,
    seed: int = 0,
) -> PatchDictionary:
    """Learn both dictionaries from full masks or scribbles.

    Parameters
    ----------
    images
        Height x width x channels each.
    labels
        For each image, classes from 0; 255 is unlabeled and carries no weight.
    size
        The side of a patch in pixels, odd.
    components
        Patches are compared on this many principal axes; `size * size * channels` is exact.
    patches
        The most training patches, drawn around labeled pixels and turned and flipped at random.
    """
    if size % 2 == 0:
        raise ValueError("the patch size must be odd")
    rng = np.random.default_rng(seed)
    values, known = _sample(images, labels, size, patches, rng)
    if known[known != UNLABELED].max() >= n_classes:
        raise HemalumError(f"a label is beyond the {n_classes} classes")
    mean = values.mean(axis=0, dtype=np.float64).astype(np.float32)
    values -= mean
    basis = np.linalg.eigh(values.T @ values)[1][:, ::-1][:, :components].astype(np.float32)
    points = values @ basis
    centers = points[rng.permutation(len(points))[:atoms]]
    for _ in range(rounds):
        nearest = AtomSearch(centers).nearest(points)
        centers, shares = _update(points, known, nearest, len(centers), n_classes)
    return PatchDictionary(basis, mean, centers, shares.reshape(-1, size, size, n_classes))


def class_probabilities(
    image: Array, dictionary: PatchDictionary, *, stride: int = 1, exact: bool = False
) -> Array:
    """The mean of the label patches of the nearest atoms: height x width x classes, float32.

    A patch is taken around every `stride`-th pixel of every `stride`-th row; the image is mirrored
    at its edges. `exact` compares each patch with every atom, not only with the likely ones.
    """
    size, n_classes = dictionary.labels.shape[2:]
    if not 1 <= stride <= size // 2 + 1:
        raise ValueError("the stride would leave pixels under no patch")
    (height, width), reach = image.shape[:2], size // 2
    windows = _windows(np.asarray(image, np.float32), size)[::stride, ::stride]
    search = AtomSearch(dictionary.atoms + dictionary.mean @ dictionary.basis, exact=exact)
    bands = _pieces(windows, _BAND)
    nearest = np.concatenate([search.nearest(_project(band, dictionary.basis)) for band in bands])
    total = np.zeros((height + 2 * reach, (width + 2 * reach) * n_classes), np.float32)
    stamps = np.array(dictionary.labels, order="C").reshape(-1, size, size * n_classes)
    _stamp(total, nearest.reshape(windows.shape[:2]), stamps, stride, stride * n_classes)
    down, across = (
        np.convolve(np.arange(n) % stride == 0, np.ones(size))[reach : reach + n].astype(np.float32)
        for n in (height, width)
    )
    total = total[reach : reach + height, reach * n_classes : (reach + width) * n_classes]
    total = total * np.repeat(1 / across, n_classes)
    total *= 1 / down[:, None]
    return total.reshape(height, width, n_classes)


def _windows(image: Array, size: int) -> Array:
    """A view of the patch around each pixel: height x width x size x size x channels."""
    padded = np.pad(image, [(size // 2,) * 2] * 2 + [(0, 0)], mode="symmetric")
    return sliding_window_view(padded, (size, size, image.shape[2]))[:, :, 0]


def _pieces(windows: Array, patches: int) -> list[Array]:
    rows = max(1, patches // windows.shape[1])
    return [windows[top : top + rows] for top in range(0, len(windows), rows)]


def _project(windows: Array, basis: Array) -> Array:
    blocks = _pieces(windows, _BLOCK)
    return np.concatenate([block.reshape(-1, len(basis)) @ basis for block in blocks])


def _sample(
    images: Sequence[Array], labels: Sequence[Array], size: int, most: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Flat image patches, and their label patches."""
    labeled = sum(np.count_nonzero(label != UNLABELED) for label in labels)
    if labeled == 0:
        raise HemalumError("no pixel is labeled, so there is nothing to learn from")
    values: list[Array] = []
    known: list[Array] = []
    for image, label in zip(images, labels, strict=True):
        spots = np.flatnonzero(label != UNLABELED)
        # Few labels are drawn several times, each time turned another way.
        count = int(np.ceil(len(spots) * min(8, most / labeled)))
        y, x = np.divmod(np.resize(rng.permutation(spots), count), label.shape[1])
        framed = np.pad(label.astype(np.uint8), size // 2, constant_values=UNLABELED)
        views = _windows(image, size), sliding_window_view(framed, (size, size))
        turns = rng.integers(8, size=count)
        for view, into in zip(views, (values, known), strict=True):
            for turn in range(8):
                block = np.rot90(view[y[turns == turn], x[turns == turn]], turn, axes=(1, 2))
                block = block[:, ::-1] if turn >= 4 else block
                into.append(block.reshape(-1, view[0, 0].size))
    return np.concatenate(values, dtype=np.float32), np.concatenate(known)


def _update(
    points: Array, known: Array, nearest: Array, count: int, n_classes: int
) -> tuple[Array, Array]:
    """Each atom becomes the mean of its patches, weighted by their agreement with its ideal."""
    votes = np.zeros((count, known.shape[1], n_classes), np.float32)
    _tally(votes, known, nearest, np.ones(len(points), np.float32))
    ideal = votes.argmax(axis=2).astype(np.uint8)
    agreement = (known == ideal[nearest]).sum(axis=1) / (known != UNLABELED).sum(axis=1)
    votes[:] = 0
    _tally(votes, known, nearest, agreement.astype(np.float32))
    weight = np.bincount(nearest, agreement, count)
    sums = np.transpose([np.bincount(nearest, agreement * axis, count) for axis in points.T])
    used = weight > 0
    votes = votes[used]
    # Where scribbles reached none of an atom's patches, its other pixels speak for it.
    votes += 0.01 * votes.sum(axis=1, keepdims=True) / votes.sum(axis=(1, 2), keepdims=True)
    centers = (sums[used] / weight[used, None]).astype(np.float32)
    return centers, votes / votes.sum(axis=2, keepdims=True)


@kernel
def _tally(votes: Array, known: Array, nearest: Array, weight: Array) -> None:
    for n in range(len(known)):
        for pixel in range(known.shape[1]):
            if known[n, pixel] != UNLABELED:
                votes[nearest[n], pixel, known[n, pixel]] += weight[n]


@kernel
def _stamp(total: Array, nearest: Array, stamps: Array, down: int, across: int) -> None:
    for i in range(nearest.shape[0]):
        for j in range(nearest.shape[1]):
            atom, left = np.uint64(nearest[i, j]), np.uint64(j * across)
            for row in range(stamps.shape[1]):
                y = np.uint64(i * down + row)
                for k in range(stamps.shape[2]):
                    total[y, left + np.uint64(k)] += stamps[atom, np.uint64(row), np.uint64(k)]

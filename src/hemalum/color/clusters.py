"""Color clusters, and the classes that a person gives them to (Zarella et al. 2015)."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from hemalum.color.cylinder import to_cylinder
from hemalum.color.lookup import ColorTable, as_pixels
from hemalum.core.arrays import RGB, Array
from hemalum.core.errors import HemalumError

Assignment: TypeAlias = Mapping[str, ArrayLike] | Sequence[ArrayLike]

CLASSES = ("lumen", "nuclei", "stroma", "cytoplasm")
SAMPLE = 30_000  # pixels that place the clusters
MAX_CLUSTERS = 100


def eight_bit(rgb: ArrayLike) -> RGB:
    """An image of the kinds that MATLAB's functions take, as 8-bit RGB. `imread` drops alpha."""
    image = np.asarray(rgb)
    if image.ndim != 3 or image.shape[2] not in (3, 4) or not image.size:
        raise HemalumError(f"an M x N x 3 RGB image is needed, not an array of {image.shape}")
    image = image[..., :3]
    if image.dtype == np.uint8:
        return image
    if image.dtype == np.uint16:
        return np.rint(image / np.float32(257)).astype(np.uint8)
    if image.dtype.kind != "f" or not 0 <= image.min() <= image.max() <= 1:
        raise HemalumError("the image must be uint8, uint16, or floats from 0 to 1")
    return np.rint(image * 255).astype(np.uint8)


def cluster_colors(rgb: RGB, *, nclust: int = 10, seed: int = 0) -> Array:
    """Cluster an image's colors by k-means in the HSV cylinder.

    Returns
    -------
    The M x N uint8 index image, from 1 (the brightest cluster) to `nclust` (the darkest). An image
    with fewer colors than that has fewer clusters. The same image and seed give the same numbers.
    """
    from scipy.cluster.vq import kmeans2, vq

    if not 1 <= nclust <= MAX_CLUSTERS:
        raise HemalumError(f"nclust must be from 1 to {MAX_CLUSTERS}, not {nclust}")
    image = eight_bit(rgb)
    pixels = as_pixels(image)
    drawn = np.random.default_rng(seed).choice(len(pixels), min(SAMPLE, len(pixels)), replace=False)
    points = to_cylinder(as_pixels(pixels[drawn]))
    clusters = min(int(nclust), len(np.unique(points, axis=0)))
    tries = [kmeans2(points, clusters, 30, minit="++", seed=seed + n)[0] for n in range(3)]
    means = min(tries, key=lambda means: np.square(vq(points, means)[1]).sum())
    means = means[np.argsort(-means[:, 2])]
    nearest = ColorTable(lambda new: vq(to_cylinder(new), means)[0].astype("u1") + 1, channels=1)
    return nearest(image)


def checked_assignment(assignment: Assignment, clusters: int) -> list[list[int]]:
    """The cluster numbers of lumen, nuclei, stroma and cytoplasm, from four lists or by name."""
    if isinstance(assignment, Mapping):
        if unknown := set(assignment) - set(CLASSES):
            raise HemalumError(f"no class is named {unknown.pop()!r}; use {', '.join(CLASSES)}")
        assignment = [assignment.get(name, ()) for name in CLASSES]
    if len(assignment) != len(CLASSES):
        raise HemalumError(f"give a list of cluster numbers for each of {', '.join(CLASSES)}")
    owners: dict[int, str] = {}
    for name, numbers in zip(CLASSES, assignment, strict=True):
        for number in np.ravel(numbers).tolist():
            if number not in range(1, clusters + 1):
                raise HemalumError(
                    f"{name} has cluster {number!r}, but clusters are counted from 1 to {clusters}"
                )
            if (owner := owners.setdefault(int(number), name)) != name:
                raise HemalumError(f"cluster {number} is given to two classes, {owner} and {name}")
    return [[number for number, owner in owners.items() if owner == name] for name in CLASSES]

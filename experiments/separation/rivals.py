"""The methods that the study compares with, and that the product does not use."""

from collections.abc import Sequence

import cv2
import numpy as np
from scipy import ndimage
from skimage.segmentation import watershed
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis

from hemalum.core.arrays import RGB, Array
from hemalum.models.nuclei.model import Mapper, NucleusMap
from hemalum.models.patches.dictionary import UNLABELED
from hemalum.nuclei.distance import grey_weighted_distance
from hemalum.nuclei.flood import flood
from hemalum.nuclei.merging import merge_tree
from hemalum.nuclei.separation import THRESHOLD

LEAST_OUTER_ANGLE = 90.0  # degrees
SEED_DEPTH = 0.3  # better than 0.4 or 0.5 on the network's map


def bayes_classifier(images: Sequence[RGB], labels: Sequence[Array]) -> Mapper:
    """Classify each pixel by its color alone, with a Gaussian for each class. 0 is background."""
    colors = np.concatenate([rgb.reshape(-1, 3) for rgb in images])
    classes = np.concatenate([label.ravel() for label in labels])
    known = classes != UNLABELED
    classifier = QuadraticDiscriminantAnalysis().fit(colors[known], classes[known])

    def mapper(rgb: RGB) -> NucleusMap:
        shares = classifier.predict_proba(rgb.reshape(-1, 3)).astype(np.float32)
        shares = shares.reshape(*rgb.shape[:2], -1)
        return NucleusMap(1 - shares[..., 0], 1 - shares[..., 0], shares[..., 1:])

    return mapper


def seeded_watershed(probability: Array, depth: Array) -> Array:
    """The usual way to separate a network's map: flood from wherever it is deep enough."""
    mask = probability > THRESHOLD
    seeds = cv2.connectedComponents((mask & (depth > SEED_DEPTH)).view(np.uint8))[1]
    return watershed(-depth, seeds, mask=mask)


def jung_kim(probability: Array) -> Array:
    """For each object, the watershed of the plain distance whose regions are most like ellipses.

    Jung and Kim, "Segmenting clustered nuclei using H-minima transform-based marker extraction and
    contour parameterization", IEEE Trans Biomed Eng 2010.
    """
    basins = flood(grey_weighted_distance(probability > THRESHOLD, np.ones_like(probability)))
    tree = merge_tree(basins, relative=False)
    objects = ndimage.label(basins.labels)[0]
    owner = np.zeros(len(basins.area), int)
    owner[basins.labels] = objects
    regions = np.arange(len(owner))
    for number, (rows, columns) in enumerate(ndimage.find_objects(objects), 1):
        joins = owner[tree.pairs[:, 0]] == number
        if joins.any():
            box = np.s_[rows.start - 1 : rows.stop + 1, columns.start - 1 : columns.stop + 1]
            members, parts = np.unique(basins.labels[box] * (objects[box] == number), False, True)
            pairs = np.searchsorted(members, tree.pairs[joins])
            regions[members] = members[_best_partition(parts, pairs, tree.depth[joins])]
    return basins.renumber(regions)


def _best_partition(parts: Array, pairs: Array, depth: Array) -> Array:
    """The region of each part. The whole object, which comes last, is never rejected."""
    regions = np.arange(parts.max() + 1)
    partitions = [regions] if depth[0] > 0 else []
    for (a, b), here, following in zip(pairs, depth, [*depth[1:], np.inf], strict=True):
        regions = np.where(regions == regions[b], regions[a], regions)
        partitions += [regions] if following > here else []
    scores = [distortion(partition[parts]) for partition in partitions]
    return partitions[int(np.argmin(scores))] if np.isfinite(scores).any() else regions


def distortion(labels: Array) -> float:
    """The mean ellipse residual, or infinity if a region has too little of the object's outline."""
    residuals = []
    for number in np.unique(labels)[1:]:
        y, x = np.nonzero(labels == number)
        offsets = np.column_stack([x - x.mean(), y - y.mean()])
        form = np.linalg.inv(4 * (offsets.T @ offsets / len(x) + np.eye(2) / 12))
        radii, angle = [], 0.0
        for step in np.array([(1, 0), (-1, 0), (0, 1), (0, -1)]):
            beyond = labels[y + step[1], x + step[0]]
            sides = offsets[beyond != number] + step / 2
            radii.append(np.sqrt(((sides @ form) * sides).sum(axis=1)))
            outer = offsets[beyond == 0] + step / 2
            angle += (2 * np.arctan2(outer @ step, 2 * (outer**2).sum(axis=1) - 0.25)).sum()
        if np.degrees(angle) < LEAST_OUTER_ANGLE:
            return np.inf
        residuals.append(np.abs(np.concatenate(radii) - 1).mean())
    return float(np.mean(residuals))

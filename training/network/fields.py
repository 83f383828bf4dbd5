"""Labeled fields, with everything that a crop needs worked out beforehand."""

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from scipy import ndimage

from hemalum.core.arrays import RGB, Array, Color
from hemalum.stains.density import optical_density
from training.sets import read_rows

# NuInsSeg was photographed under a dim lamp, and most of its fields show no glass.
DIMMEST_GLASS = 150.0
KEPT_MPP = 1 / 3  # Finer images are shrunk to this, which saves memory and aliasing.
GAP_WEIGHT = 4  # the extra loss on the line between two nuclei that touch
# Fields are kept as whole numbers, so that all sets fit in memory: value = stored * step + least.
STAIN_STEP = np.float32(1 / 2048)
TRUTH_STEP = np.array([1 / 255, 1 / 255, GAP_WEIGHT / 255, 0.06])
TRUTH_LEAST = np.array([0, 0, 1, -9.0])


class Labeled(NamedTuple):
    """An image, and a number on each of its nuclei."""

    mpp: float
    rgb: RGB
    labels: Array


class Field(NamedTuple):
    """One image. Planes are packed in fours, which OpenCV warps in one call."""

    mpp: float
    nuclei: int
    nearest: Array  # the label of the nearest nucleus
    stains: Array  # red, green and blue density, and hematoxylin; each averages 1 in nuclei
    truth: Array  # inside, depth, loss weight, distance from the rim in µm (negative outside)
    floor: Array  # the palest `stains`
    strength: float  # the mean density of its nuclei, by which `stains` was divided


def read_set(folder: Path) -> list[Labeled]:
    """Each image of a data set, with its mask."""
    images = {path.stem: path for path in (folder / "images").iterdir()}
    return [
        Labeled(
            float(row["mpp"]),
            np.asarray(cv2.imread(str(images[row["id"]]), cv2.IMREAD_COLOR_RGB)),
            np.asarray(cv2.imread(str(folder / "masks" / f"{row['id']}.png"), -1)),
        )
        for row in read_rows(folder / "index.csv")
    ]


def glass_of(rgb: RGB) -> Color:
    """The brightest color of a training image."""
    red, green, blue = np.maximum(np.percentile(rgb[::3, ::3], 99.5, axis=(0, 1)), DIMMEST_GLASS)
    return red, green, blue


def prepare(image: Labeled) -> Field:
    """Turn an image with at least one outlined nucleus into a `Field`."""
    mpp, rgb, labels = image.mpp, image.rgb, image.labels.astype(np.uint16)
    inside = labels > 0
    density = optical_density(rgb, glass_of(rgb))
    if mpp > KEPT_MPP:  # Resampling takes the camera's noise out of the others.
        density = cv2.GaussianBlur(density, (0, 0), 0.45)
    strength = float(density[inside].mean())
    density /= strength
    stains = np.dstack([density, _hematoxylin(density, inside)])
    outside, (rows, columns) = ndimage.distance_transform_edt(~inside, return_indices=True)
    nearest = labels[rows, columns]
    depth, rim = _depths(labels)
    rim = (rim - np.maximum(outside - 0.5, 0)) * mpp
    square = np.ones((3, 3), np.uint8)
    between = cv2.dilate(nearest, square) != cv2.erode(nearest, square)
    gap = cv2.GaussianBlur((between & (rim > -1.2)).astype(np.float32), (0, 0), 0.5 / mpp)
    truth = np.dstack([inside, depth, 1 + GAP_WEIGHT * gap / max(gap.max(), 1e-6), rim])
    truth = truth.astype(np.float32)
    floor = np.percentile(stains[::3, ::3], 2, axis=(0, 1)).astype(np.float32)
    shrink = min(mpp / KEPT_MPP, 1)
    stains, truth = (
        cv2.resize(planes, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA)
        for planes in (stains, truth)
    )
    nearest = cv2.resize(nearest, truth.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    stains = np.clip(np.rint(stains / STAIN_STEP), 0, 2**15 - 1).astype(np.int16)
    truth = np.clip(np.rint((truth - TRUTH_LEAST) / TRUTH_STEP), 0, 255).astype(np.uint8)
    return Field(mpp / shrink, len(np.unique(nearest)), nearest, stains, truth, floor, strength)


def _hematoxylin(density: Array, inside: Array) -> Array:
    """The mix of the three densities that best tells this image's nuclei from the rest."""
    pixels = density[::2, ::2].reshape(-1, 3).astype(np.float64)
    wanted = inside[::2, ::2].ravel()
    weights = np.where(wanted, 0.3 / max(wanted.sum(), 1), 0.7 / max((~wanted).sum(), 1))
    weighted = pixels.T * weights
    mix = np.linalg.solve(weighted @ pixels + 0.01 * np.eye(3), weighted @ wanted)
    stain = np.maximum(density @ mix.astype(np.float32), 0)
    return stain / max(float(stain[inside].mean()), 1e-3)


def _depths(labels: Array) -> tuple[Array, Array]:
    """Each pixel's distance to its nucleus's rim: scaled to 1 at the center, and in pixels."""
    scaled, plain = np.zeros((2, *labels.shape), np.float32)
    for number, box in enumerate(ndimage.find_objects(labels), 1):
        if box is None:
            continue
        mask = labels[box] == number
        padded = np.pad(mask, 1).astype(np.uint8)
        distance = cv2.distanceTransform(padded, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)[1:-1, 1:-1]
        distance = distance[mask] - 0.5
        plain[box][mask] = distance
        scaled[box][mask] = distance / distance.max()
    return scaled, plain

"""Small probability maps with known content."""

from types import SimpleNamespace

import cv2
import numpy as np
from hypothesis import strategies as st
from scipy.spatial import KDTree

from hemalum.models.nuclei.model import NucleusMap

GLASS = (245.0, 245.0, 245.0)
MODEL = SimpleNamespace(mpp=0.5, standard_area=30.0)
seeds = st.integers(0, 10_000)


def disks(shape, *circles):
    """A map that falls through one half at the rim of each (x, y, radius)."""
    y, x = np.indices(shape) + 0.5
    depth = np.max([r - np.hypot(x - cx, y - cy) for cx, cy, r in circles], axis=0)
    return np.clip(0.5 + depth / 3, 0, 1).astype(np.float32)


def clouds(seed, side=40, grain=2.0, cover=0.0):
    """Smooth noise: ragged clumps with holes, necks and specks."""
    noise = np.random.default_rng(seed).standard_normal((side, side)).astype(np.float32)
    smooth = cv2.GaussianBlur(noise, (0, 0), grain)
    return 1 / (1 + np.exp(-2 * smooth / smooth.std() - np.float32(cover)))


def sheet(side, seed=0):
    """Nuclei that all touch, with lines of uneven depth between them, and how many there are."""
    rng = np.random.default_rng(seed)
    centers = np.mgrid[6:side:12, 6:side:12].reshape(2, -1)
    y, x = np.clip(centers + rng.integers(-2, 3, centers.shape), 0, side - 1)
    pixels = np.indices((side, side)).reshape(2, -1).T
    away = KDTree(np.column_stack([y, x])).query(pixels, 2)[0].reshape(side, side, 2)
    depth = cv2.GaussianBlur(np.float32(1 - away[..., 0] / away[..., 1]), (0, 0), 0.8)
    weight = np.clip(depth * (0.8 + 0.4 * clouds(seed, side, 1.5)) + 0.1, 0, 1)
    return NucleusMap(np.minimum(0.6 + depth, 1), weight), len(x)


def same_partition(first, second):
    """Whether two label images differ only in their numbers."""
    pairs = np.unique(np.stack([first.ravel(), second.ravel()]), axis=1)
    alike = pairs.shape[1] == len(np.unique(first)) == len(np.unique(second))
    return alike and np.array_equal(first == 0, second == 0)

"""The grid of a tissue array: which tissue is which core.

Cores are found with a disk-shaped filter and not as connected pieces, since they break and touch.
Their centers are then sorted into rows and columns along the array's own tilted axes. Lines are
placed where the cores are, so uneven spacing and gaps between sectors do not add up.
"""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from hemalum.core.arrays import Array
from hemalum.core.errors import HemalumError
from hemalum.tissue.lattice import fit_lattice

_FILTER_RADIUS = 12  # pixels; the mask is shrunk until a core has this radius
# Shares of a whole core's area.
_ANCHOR = 0.35  # enough to show where a core's center is
_SHARED = 0.15  # a piece with this much in each of two places is two cores that touch
_DEBRIS = 0.05  # less than this at a place is no core


class Core(NamedTuple):
    """One place of the grid. Rows are lettered from the top, and columns numbered from the left."""

    name: str
    row: int  # from 0
    column: int
    x: float  # the center, in pixels of the label image; for a missing core, where it would be
    y: float
    present: bool


@dataclass(frozen=True)
class CoreGrid:
    """Every place of a tissue array, and the tissue at each."""

    shape: tuple[int, int]  # rows, columns
    cores: tuple[Core, ...]  # in reading order, missing ones too
    labels: Array  # 1 + the index in `cores`; 0 for glass and for tissue off the grid
    checks: tuple[str, ...]  # reasons to doubt the names, each a plain sentence


def core_name(row: int, column: int) -> str:
    """A1 for (0, 0). Rows after Z are AA, AB and so on."""
    letters, rest = "", row + 1
    while rest:
        rest, letter = divmod(rest - 1, 26)
        letters = chr(ord("A") + letter) + letters
    return f"{letters}{column + 1}"


def find_grid(pieces: Array, *, shape: tuple[int, int] | None = None) -> CoreGrid:
    """Name the cores of a tissue array by their places.

    Parameters
    ----------
    pieces
        A label image of the separate pieces of tissue, with 0 for glass.
    shape
        The rows and columns of the array's map, if there is one. It settles whether an empty line
        is a row, and whether a few cores at the edge are markers. A grid that cannot match it is
        an error, because every name could then be another patient's.
    """
    windows = {n: window for n, window in enumerate(ndimage.find_objects(pieces), 1) if window}
    masks = {number: pieces[window] == number for number, window in windows.items()}
    if not masks:
        raise HemalumError("no grid of cores was found: there is no tissue")
    areas, radii, depths = np.array([_measure(mask) for mask in masks.values()]).T
    # Weighing by area silences debris, and the cap keeps one large control from outvoting cores.
    weights = np.minimum(areas, np.sort(areas)[-min(3, len(areas))])
    radius = float(np.quantile(radii, 0.6, weights=weights, method="inverted_cdf"))
    core_sized = np.zeros(max(masks) + 1, np.uint8)
    core_sized[list(masks)] = 255 * (depths < 1.6 * radius)
    lattice = fit_lattice(_core_centers(core_sized[pieces], radius), shape)

    places = lattice.places.reshape(-1, 2)
    labels = np.zeros(pieces.shape, np.int32)
    tree, strays = KDTree(places), 0
    reach = max(1.3 * radius, 0.45 * lattice.spacing)  # a fragment this near belongs to a place
    for number, window in windows.items():
        corner = (window[1].start + 0.5, window[0].start + 0.5)
        points = np.argwhere(masks[number])[:, ::-1] + corner
        owners = _owners(points, places, tree, radius, reach)
        labels[window][masks[number]] = owners
        strays += bool(np.count_nonzero(owners == 0) > _ANCHOR * np.pi * radius**2)
    present = np.bincount(labels.ravel(), minlength=len(places) + 1) > _DEBRIS * np.pi * radius**2
    labels[~present[labels]] = 0

    rows, columns = lattice.places.shape[:2]
    cores = tuple(
        Core(core_name(row, column), row, column, x, y, found)
        for (row, column), (x, y), found in zip(
            np.ndindex(rows, columns), places.tolist(), present[1:].tolist(), strict=True
        )
    )
    checks = list(lattice.checks)
    if strays:
        checks.append(f"Tissue off the grid of cores was left out ({strays} of the pieces).")
    return CoreGrid((rows, columns), cores, labels, tuple(checks))


def _measure(mask: Array) -> tuple[float, float, float]:
    """A piece's area, the radius of the cores it is made of, and its greatest depth."""
    padded = np.pad(mask, 1).view(np.uint8)
    moments = cv2.moments(padded, binaryImage=True)
    spread = [[moments["mu20"], moments["mu11"]], [moments["mu11"], moments["mu02"]]]
    # Half the minor axis is the radius of one core, and also of a chain of them.
    radius = 2 * np.sqrt(max(np.linalg.eigvalsh(spread)[0] / moments["m00"], 0.25))
    distance = cv2.distanceTransform(padded, cv2.DIST_L2, 5)
    depth = float(distance.max())
    middles = cv2.connectedComponents((distance > 0.8 * depth).view(np.uint8))[0] - 1
    is_cluster = middles >= 3 and radius > 1.5 * depth
    return moments["m00"], depth if is_cluster else radius, depth


def _core_centers(mask: Array, radius: float) -> Array:
    """Where disks of `radius` best cover the mask (0 or 255), without overlapping much."""
    scale = min(1.0, _FILTER_RADIUS / radius)
    size = [max(1, round(side * scale)) for side in mask.shape[::-1]]
    small = cv2.resize(mask, size, interpolation=cv2.INTER_AREA).astype(np.float32) / 255
    reach = radius * scale
    steps = np.arange(-int(reach) - 1, int(reach) + 2)
    distance = np.hypot(steps, steps[:, None]) / reach
    # The slight dome centers the disk on a core that is smaller than it.
    disk = np.clip((1 - distance) * reach + 0.5, 0, 1) * (1 - 0.3 * distance**2)
    cover = cv2.filter2D(small, -1, disk / disk.sum(), borderType=cv2.BORDER_CONSTANT)
    peaks = np.argwhere((cover >= cv2.dilate(cover, np.ones((5, 5)))) & (cover > _ANCHOR))
    taken, centers = np.zeros(cover.shape, np.uint8), []
    for y, x in peaks[np.argsort(-cover[tuple(peaks.T)], kind="stable")].tolist():
        if not taken[y, x]:
            centers.append((x + 0.5, y + 0.5))
            cv2.circle(taken, (x, y), round(1.6 * reach), 1, cv2.FILLED)
    return np.array(centers).reshape(-1, 2) * mask.shape[::-1] / size


def _owners(points: Array, places: Array, tree: KDTree, radius: float, reach: float) -> Array:
    """For each pixel of one piece, 1 + the index of its place, or 0."""
    step = max(1, len(points) // 2000)
    distance, nearest = tree.query(points[::step])
    held = step * np.bincount(nearest[distance < radius], minlength=len(places))
    shared = np.flatnonzero(held > _SHARED * np.pi * radius**2)
    if np.median(distance) > reach:
        return np.zeros(len(points), np.int32)
    if len(shared) == 0 or (len(shared) == 1 and (distance > 1.5 * reach).mean() < 0.05):
        return np.full(len(points), np.bincount(nearest).argmax() + 1)
    # Cores that touch each other, or touch tissue that is no core.
    distance, nearest = KDTree(places[shared]).query(points, distance_upper_bound=reach)
    return np.append(shared + 1, 0)[nearest]

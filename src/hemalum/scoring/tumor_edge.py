"""Where the tumor is, and how far each place is from its edge, on a coarse grid of the tissue.

The edge is where tumor meets other tissue. Where it meets glass or the image's border it was cut,
and there is no margin.
"""

import cv2
import numpy as np

from hemalum.core.arrays import Array, Mask
from hemalum.core.raster import interpolated
from hemalum.tissue.morphology import fill_holes

STEP_MICRONS = 8.0  # about a nucleus
# A cell typed as tumor counts only in company, since stray ones are mostly mistakes: within a
# Gaussian window of this σ there must be this many, and they must be this share of all cells.
COMPANY_MICRONS, LEAST_COMPANY, LEAST_SHARE = 20.0, 3.0, 0.5
CLUSTER_MICRONS = 24.0  # tumor cells twice this far apart are one cluster
BED_MICRONS = 100.0  # clusters twice this far apart are one tumor, with the stroma between them
RIM_MICRONS = 40.0  # a strip this thin between tumor and glass is the tissue mask's own slack
MAX_ENCLOSED_MICRONS2 = 1e6  # larger tissue that the tumor surrounds has a margin of its own
LEAST_TUMOR_MICRONS2 = 2500.0  # about a dozen cells; pathologists draw no margin around less


def find_seeds(column: Array, row: Array, is_tumor: Mask, shape: tuple[int, ...]) -> Mask:
    """The squares with a tumor cell in company, from the cells' whole-numbered places."""
    place = row * shape[1] + column
    tumor, every = (_counts(chosen, shape) for chosen in (place[is_tumor], place))
    company = _nearby(tumor)
    return (tumor > 0) & (company >= LEAST_COMPANY) & (company >= LEAST_SHARE * _nearby(every))


def find_nests(seeds: Mask, tissue: Mask) -> Mask:
    """The tumor cells themselves. They are drawn tightly, or they would take in the stroma."""
    nests = _closed(seeds, STEP_MICRONS, tissue, grown=STEP_MICRONS / 2) & tissue
    return _without_specks(fill_holes(nests, LEAST_TUMOR_MICRONS2 / STEP_MICRONS**2))


def tumor_bed(seeds: Mask, tissue: Mask) -> Mask:
    """The nests with the stroma among them."""
    nests = _without_specks(_closed(seeds, CLUSTER_MICRONS, tissue, grown=STEP_MICRONS) & tissue)
    pad = int(BED_MICRONS / STEP_MICRONS) + 2  # or the border would close every gap that it cuts
    bed = _closed(np.pad(nests, pad), BED_MICRONS, np.True_)[pad:-pad, pad:-pad]
    bed = fill_holes(_closed(bed, RIM_MICRONS, tissue), MAX_ENCLOSED_MICRONS2 / STEP_MICRONS**2)
    return bed & tissue


def signed_distance(tumor: Mask, tissue: Mask) -> Array:
    """Each grid point's distance in µm to the edge, negative inside; infinite with no edge."""
    inside, other = tumor & tissue, tissue & ~tumor
    if not (inside.any() and other.any()):
        return np.full(tissue.shape, -np.inf if inside.any() else np.inf, np.float32)
    to_tumor, to_other = _distance_to(inside), _distance_to(other)
    return np.where(to_tumor < to_other, -to_other, to_tumor)


def interpolate(plane: Array, x: Array, y: Array) -> Array:
    """The values of a plane of distances at points, in steps from its top left corner."""
    if np.isinf(plane[0, 0]):
        return np.full(len(x), plane[0, 0])
    return interpolated(plane, x, y)


def _counts(places: Array, shape: tuple[int, ...]) -> Array:
    counts = np.zeros(shape, np.float32)
    np.add.at(counts.reshape(-1), places, np.float32(1))
    return counts


def _nearby(counts: Array) -> Array:
    """How many cells are near each place, with one at the place itself counting in full."""
    sigma = COMPANY_MICRONS / STEP_MICRONS
    return cv2.GaussianBlur(counts, (0, 0), sigma) * (2 * np.pi * sigma**2)


def _closed(mask: Mask, radius: float, tissue: Mask | np.bool_, grown: float = 0) -> Mask:
    """`mask` without the gaps into which no disc centered on `tissue` fits."""
    if not mask.any():
        return mask
    centers = tissue & (_distance_to(mask) > radius + grown)
    return _distance_to(centers) > radius if centers.any() else np.ones_like(mask)


def _without_specks(mask: Mask) -> Mask:
    _, labels, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
    kept = stats[:, cv2.CC_STAT_AREA] * STEP_MICRONS**2 >= LEAST_TUMOR_MICRONS2
    kept[0] = False
    return kept[np.asarray(labels, np.int32)]


def _distance_to(mask: Mask) -> Array:
    # The last digit of Intel's version depends on where the array lies, and so on the run.
    intel = cv2.ipp.useIPP()
    cv2.ipp.setUseIPP(False)
    steps: Array = cv2.distanceTransform((~mask).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    cv2.ipp.setUseIPP(intel)
    steps *= STEP_MICRONS
    return steps

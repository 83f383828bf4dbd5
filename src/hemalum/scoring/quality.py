"""Measures of whether an image can be trusted to give a count."""

from collections.abc import Sequence

import cv2
import numpy as np

from hemalum.core.arrays import Array, Color, Mask, Patch
from hemalum.core.cells import CellTable
from hemalum.scoring.call import GRAY, fit_call
from hemalum.stains.density import optical_density
from hemalum.stains.immunostain import Stains

MAX_BLUR_MICRONS = 0.65  # focused scans measure under 0.6; see `blur_widths`
MAX_BLURRED = 0.3  # of the sampled patches
MIN_FOCUS_PIXELS = 2000  # a few nuclei's worth of edges
MIN_CELLS = 5  # fewer are an accident
MIN_RINGED_SHARE = 0.02  # a negative slide has this much stray stain, as at its edges


def focus_checks(patches: Sequence[Patch], mpp: float, effect: str) -> list[str]:
    widths = blur_widths(patches, mpp)
    blurred = np.mean(widths > MAX_BLUR_MICRONS) if len(widths) else 0
    if blurred <= MAX_BLURRED:
        return []
    return [f"Out of focus: {blurred:.0%} of the sampled tissue is blurred, {effect}."]


def blur_widths(patches: Sequence[Patch], mpp: float) -> Array:
    """For each patch with enough tissue, the width (a Gaussian's sigma, µm) of its edges.

    Smoothing takes much from a sharp edge's slope and little from a blurred one's. The ratio does
    not depend on how strong the stain is.
    """
    fine, coarse = 0.4, 1.5  # µm; the finer smoothing keeps noise from passing for detail
    widths = []
    for rgb, tissue in patches:
        if np.count_nonzero(tissue) < MIN_FOCUS_PIXELS:
            continue
        gray = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY).astype(np.float32)
        sharp, smooth = (_slope_energy(gray, tissue, sigma / mpp) for sigma in (fine, coarse))
        if smooth > 0:
            # A step blurred by s has a slope whose energy goes as 1 / s.
            ratio = max(sharp / smooth, 1.01) ** 2
            widths.append(np.sqrt(max(0, (coarse**2 - ratio * fine**2) / (ratio - 1))))
    return np.array(widths)


def counterstain_contrast(sample: CellTable, positive: Mask, stains: Stains) -> float | None:
    """How much more counterstain the typical negative nucleus holds than its surround."""
    excess = (sample.density - sample.surround)[~positive]
    return float(np.median(stains.separate(excess)[:, 0])) if len(excess) >= MIN_CELLS else None


def blueness(patches: Sequence[Patch], glass: Color) -> float:
    """How much more red than blue light the bluest hundredth of the tissue absorbs."""
    colors = [cv2.blur(rgb, (4, 4))[::4, ::4][tissue[::4, ::4]] for rgb, tissue in patches]
    density = optical_density(np.concatenate(colors), glass)
    return float(np.percentile(density[:, 0] - density[:, 2], 99)) if len(density) else 0.0


def brown_is_outside(sample: CellTable, stains: Stains) -> bool:
    """Whether the chromogen around negative nuclei outweighs that in positive ones.

    Amounts are squared, so that a few strong nuclei in a faint haze are still a nuclear marker.
    """
    positive = fit_call(sample, stains)(sample)
    blue, around = stains.separate(sample.surround).T
    ringed = ~positive & (around > np.maximum(blue, GRAY))
    if ringed.sum() < max(MIN_CELLS, MIN_RINGED_SHARE * len(sample)):
        return False
    inside = stains.separate(sample.density)[:, 1]
    return bool(np.sum(around[ringed] ** 2) > np.sum(inside[positive] ** 2))


def _slope_energy(gray: Array, tissue: Mask, sigma: float) -> float:
    smooth = cv2.GaussianBlur(gray, (0, 0), sigma)
    across, down = np.diff(smooth, axis=1)[1:], np.diff(smooth, axis=0)[:, 1:]
    return cv2.mean(across**2 + down**2, tissue[1:, 1:].astype(np.uint8))[0]

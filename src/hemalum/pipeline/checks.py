"""Reasons to doubt a count, in plain words."""

import numpy as np

from hemalum.pipeline.cells import SlideCells
from hemalum.scoring import quality

MAX_BLUR_MICRONS = 0.65  # focused scans measure under 0.6; see `quality.blur_widths`


def detection_checks(cells: SlideCells) -> list[str]:
    """The stain, focus, the pixel size, and whether there were nuclei to find."""
    detector = cells.detector
    context = detector.context
    checks = detector.model.spec.stain_checks("nuclei", context.staining)
    checks += detector.types.spec.stain_checks("cell types", context.staining)
    checks += context.tissue.stain.checks()
    widths = quality.blur_widths(context.patches, detector.mpp * context.downsample)
    blurred = np.mean(widths > MAX_BLUR_MICRONS) if len(widths) else 0
    if blurred > 0.3:
        checks.append(
            f"Out of focus: {blurred:.0%} of the sampled tissue is blurred, "
            "so nuclei may be missed or merged."
        )
    if context.mpp is None and cells.store.count:
        checks.append(
            "The pixel size is unknown, and too few nuclei are clear enough to estimate it; "
            f"{detector.mpp} µm was assumed. Give it with --mpp."
        )
    if context.tissue.mask.any() and not cells.store.count:
        checks.append("Too few nuclei: none were found to count.")
    return checks

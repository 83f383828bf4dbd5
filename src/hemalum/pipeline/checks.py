"""Reasons to doubt a count, in plain words."""

from hemalum.pipeline.cells import SlideCells
from hemalum.scoring import quality


def detection_checks(cells: SlideCells) -> list[str]:
    """The stain, focus, the pixel size, and whether there were nuclei to find."""
    detector = cells.detector
    context = detector.context
    checks = detector.model.spec.stain_checks("nuclei", context.staining)
    checks += detector.types.spec.stain_checks("cell types", context.staining)
    checks += context.tissue.stain.checks()
    mpp = detector.mpp * context.downsample
    checks += quality.focus_checks(context.patches, mpp, "so nuclei may be missed or merged")
    if context.mpp is None and cells.store.count:
        checks.append(
            "The pixel size is unknown, and too few nuclei are clear enough to estimate it; "
            f"{detector.mpp} µm was assumed. Give it with --mpp."
        )
    if context.tissue.mask.any() and not cells.store.count:
        checks.append("Too few nuclei: none were found to count.")
    return checks

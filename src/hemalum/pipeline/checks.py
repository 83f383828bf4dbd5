"""Reasons to doubt a count or a score, in plain words."""

import numpy as np

from hemalum.models.nuclei.scale import COARSEST, FINEST
from hemalum.pipeline.cells import SlideCells
from hemalum.pipeline.job import Row
from hemalum.pipeline.pixel_size import estimated_mpp
from hemalum.scoring import quality
from hemalum.scoring.call import Call

MAX_BLUR_MICRONS = 0.65  # focused scans measure under 0.6; see `quality.blur_widths`
MAX_SIZE_RATIO = 1.7  # past the estimate's own error, and short of a mistaken objective
MIN_NUCLEI = 100  # below this, counting error alone can pass 10 points
MIN_CONTRAST = 0.05
MIN_BLUENESS = 0.02
PIECE_GAP = 20  # points of percent positive


def detection_checks(cells: SlideCells) -> list[str]:
    """Focus, the pixel size, and whether there were nuclei to find."""
    detector = cells.detector
    context, checks = detector.context, []
    widths = quality.blur_widths(context.patches, detector.mpp * context.downsample)
    blurred = np.mean(widths > MAX_BLUR_MICRONS) if len(widths) else 0
    if blurred > 0.3:
        checks.append(
            f"Out of focus: {blurred:.0%} of the sampled tissue is blurred, "
            "so nuclei may be missed or merged."
        )
    if stated := context.slide.mpp:
        seen = estimated_mpp(context.slide, context.tissue)
        # Outside its range, an estimate shows only on which side the size lies.
        sizes = np.clip([stated, seen or stated], FINEST, COARSEST)
        if sizes.max() / sizes.min() > MAX_SIZE_RATIO:
            checks.append(
                f"The size of the nuclei contradicts the pixel size of {stated:.3g} µm; "
                f"they suggest about {seen:.2g} µm. Check --mpp."
            )
    elif context.mpp is None and cells.store.count:
        checks.append(
            "The pixel size is unknown, and too few nuclei are clear enough to estimate it; "
            f"{detector.mpp} µm was assumed. Give it with --mpp."
        )
    if context.tissue.mask.any() and not cells.store.count:
        checks.append("Too few nuclei: none were found to count.")
    return checks


def score_checks(cells: SlideCells, call: Call, pieces: list[Row], *, pooled: bool) -> list[str]:
    """The number counted, the counterstain, where the brown lies, and whether pieces agree."""
    context, count = cells.detector.context, cells.store.count
    checks: list[str] = []
    if not count:
        return checks
    if count < MIN_NUCLEI:
        checks.append(f"Too few nuclei for a reliable score: only {count} were counted.")
    if context.staining == "unclear" and context.details()["stain_colors"]:
        checks.append("The colors are not typical of H-DAB; check that this is not a pale H&E.")
    sample = cells.detector.sample
    contrast = quality.counterstain_contrast(sample, call(sample))
    # Negatives that are too pale to find at all leave no contrast to measure.
    unseen = cells.tally.total[0] < count / 5 and (
        quality.blueness(context.patches, context.tissue.glass) < MIN_BLUENESS
    )
    if unseen or (contrast is not None and contrast < MIN_CONTRAST):
        checks.append(
            "The counterstain is too pale to count negative nuclei reliably, "
            "so percent positive may be too high."
        )
    if quality.brown_is_outside(sample):
        checks.append(
            "The brown lies mostly outside the nuclei, so the marker does not look nuclear. "
            "Only nuclear DAB was counted."
        )
    scored = [piece for piece in pieces if piece["nuclei"] >= MIN_NUCLEI]
    if pooled and scored:
        low = min(scored, key=lambda piece: piece["percent_high"])
        high = max(scored, key=lambda piece: piece["percent_low"])
        # A gap between the intervals, so that chance in small pieces raises no flag.
        gap, floor = high["percent_low"] - low["percent_high"], low["percent_high"]
        if gap > PIECE_GAP or (gap > 8 and gap > 2 * floor):
            checks.append(
                f"The pieces differ sharply, from {low['percent_positive']:.0f}% to "
                f"{high['percent_positive']:.0f}% positive; one may be a control or another "
                "patient's. See pieces.csv."
            )
    return checks

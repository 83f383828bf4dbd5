"""Reasons to doubt a score, in plain words."""

from hemalum.core.arrays import Array
from hemalum.pipeline.cells import SlideCells
from hemalum.pipeline.job import Row
from hemalum.scoring import quality
from hemalum.scoring.call import Call
from hemalum.scoring.counting import TOO_LITTLE_TUMOR, Counting

MIN_NUCLEI = 100  # below this, counting error alone can pass 10 points
TOO_FEW = "Too few nuclei for a reliable score"
MIN_CONTRAST = 0.05
MIN_BLUENESS = 0.02
PIECE_GAP = 20  # points of percent positive


def score_checks(cells: SlideCells, call: Call, pieces: list[Row], *, pooled: bool) -> list[str]:
    """The number counted, the counterstain, where the brown lies, and whether pieces agree."""
    context, counts = cells.context, cells.tally.total
    if not cells.store.count:
        return []
    checks = count_checks(cells.counting, counts, pieces, pooled=pooled)
    if context.staining == "unclear" and context.details()["stain_colors"]:
        checks.append("The colors are not typical of H-DAB; check that this is not a pale H&E.")
    sample = cells.detector.sample
    contrast = quality.counterstain_contrast(sample, call(sample), context.stains)
    # Negatives that are too pale to find at all leave no contrast to measure.
    unseen = counts[..., 0].sum() < counts.sum() / 5 and (
        quality.blueness(context.patches, context.tissue.glass) < MIN_BLUENESS
    )
    if unseen or (contrast is not None and contrast < MIN_CONTRAST):
        checks.append(
            "The counterstain is too pale to count negative nuclei reliably, "
            "so percent positive may be too high."
        )
    if not cells.counting.clinical:
        checks.append(
            "The brown lies mostly outside the nuclei, so the marker does not look nuclear. "
            "Only nuclear stain was counted, and there is no clinical score; see --compartment."
        )
    return checks


def count_checks(
    counting: Counting, counts: Array, pieces: list[Row], *, pooled: bool
) -> list[str]:
    """The checks that follow from the counts alone, and so from corrections to them."""
    checks = []
    if counting.widened(counts):
        where = "There is" if pooled else "Some cores have"
        checks.append(f"{where} {TOO_LITTLE_TUMOR}, so all nuclei were counted.")
    if (count := counts[1].sum()) < MIN_NUCLEI:
        checks.append(f"{TOO_FEW}: only {count} were counted.")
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

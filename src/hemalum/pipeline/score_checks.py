"""Reasons to doubt a score, in plain words."""

import numpy as np

from hemalum.core.arrays import Array
from hemalum.core.cells import CellTable
from hemalum.core.marker import Marker
from hemalum.pipeline.cells import SlideCells
from hemalum.pipeline.job import Row
from hemalum.scoring import quality
from hemalum.scoring.call import Call
from hemalum.scoring.counting import GRADES, TOO_LITTLE_TUMOR, Counting
from hemalum.scoring.her2 import her2_score, patterns

MIN_NUCLEI = 100  # below this, counting error alone can pass 10 points
TOO_FEW = "Too few nuclei for a reliable score"
SEE_NEAR = "see her2_near."
MIN_CONTRAST = 0.05
MIN_BLUENESS = 0.02
PIECE_GAP = 20  # points of percent positive
ANOTHER = "one may be a control or another patient's. See pieces.csv."
NOT_NUCLEAR = (
    "The brown lies mostly outside the nuclei, so the marker does not look nuclear. "
    "Only nuclear stain was counted, and there is no clinical score; see --compartment."
)
NUCLEAR = "The brown lies mostly in the nuclei, so this looks like a nuclear marker; see --marker."
MAX_MEMBRANE_MPP = 0.7
BATCH_GAINS = 0.85, 1.18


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
    marker = cells.counting.marker
    assert marker is not None
    if not cells.counting.clinical:
        checks.append(NOT_NUCLEAR if marker.compartment == "nucleus" else NUCLEAR)
    if marker.compartment == "membrane" and not marker.lymphocytes:
        checks += _coarse_pixels(cells.detector.mpp)
    if marker.is_her2 and pooled:
        checks += _near_a_cut(sample, marker, cells.counting)
    return checks


def _coarse_pixels(mpp: float) -> list[str]:
    thin = f"Pixels of {mpp:.2g} µm blur thin membranes into the cytoplasm, so the score is unsure."
    return [thin] * (mpp > MAX_MEMBRANE_MPP)


def _near_a_cut(sample: CellTable, marker: Marker, counting: Counting) -> list[str]:
    """Whether a batch that is a little paler or darker would get another HER2 score."""
    chosen = sample.select(counting.is_chosen[sample.type_index])
    paler, darker = (
        her2_score(np.bincount(patterns(chosen, marker, gain), minlength=GRADES).tolist())
        for gain in BATCH_GAINS
    )
    if paler == darker:
        return []
    return [
        "The membranes' intensity is near a boundary: the HER2 score would be "
        f"{paler} with a stain a little paler, and {darker} with one a little darker."
    ]


def near_a_limit(figures: Row) -> list[str]:
    """Whether a share of the cells lies near the limit of another HER2 score."""
    near = figures.get("her2_near")
    return [f"The HER2 score {figures['her2']} is near the boundary with {near}."] if near else []


def clear_her2_scores(rows: list[Row]) -> set[str]:
    """The HER2 scores of those rows that have enough cells, and lie near no other score."""
    scored = (row for row in rows if row.get("her2") and row["nuclei"] >= MIN_NUCLEI)
    return {row["her2"] for row in scored if not row["her2_near"]}


def _her2_checks(
    counting: Counting, counts: Array, pieces: list[Row], *, pooled: bool
) -> list[str]:
    checks, figures = [], counting.figures(counts, None)
    if not counting.of_tumor:
        checks.append(f"HER2 is defined on tumor cells, but {figures['counted']} were counted.")
    if not pooled:
        near = sum(bool(piece["her2_near"]) for piece in pieces)
        return checks + [f"{near} of the cores are near a boundary; {SEE_NEAR}"] * bool(near)
    checks += near_a_limit(figures)
    if len(clear := clear_her2_scores(pieces)) > 1:
        checks.append(f"The pieces differ, from HER2 {min(clear)} to {max(clear)}; {ANOTHER}")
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
    if counting.marker and counting.marker.is_her2:
        return checks + _her2_checks(counting, counts, pieces, pooled=pooled)
    scored = [piece for piece in pieces if piece["nuclei"] >= MIN_NUCLEI]
    if pooled and scored:
        low = min(scored, key=lambda piece: piece["percent_high"])
        high = max(scored, key=lambda piece: piece["percent_low"])
        # A gap between the intervals, so that chance in small pieces raises no flag.
        gap, floor = high["percent_low"] - low["percent_high"], low["percent_high"]
        if gap > PIECE_GAP or (gap > 8 and gap > 2 * floor):
            checks.append(
                f"The pieces differ sharply, from {low['percent_positive']:.0f}% to "
                f"{high['percent_positive']:.0f}% positive; {ANOTHER}"
            )
    return checks

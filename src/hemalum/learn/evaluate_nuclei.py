"""Evaluating nuclei, their positive call and their types."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from hemalum.core.arrays import Array, Box, Mask
from hemalum.core.cells import CellTable
from hemalum.core.errors import HemalumError
from hemalum.core.geometry import boxes_meeting, paint, rasterize
from hemalum.core.planes import UNLABELED
from hemalum.io.annotations.read import class_key
from hemalum.io.datasets import Sample
from hemalum.learn.cell_truth import CellTruth
from hemalum.learn.class_truth import OTHER
from hemalum.learn.finder import Finder, centers
from hemalum.learn.image_score import ImageScore, point_picture
from hemalum.learn.nucleus_truth import TILE, Marks, NucleusTruth
from hemalum.metrics.objects import count_overlaps, score_overlaps
from hemalum.metrics.pixels import accuracy, class_dice, confusion, ratio
from hemalum.metrics.points import MATCH_RADIUS, count_errors, match_points
from hemalum.models.cell_types.model import TUMOR, CellTypeModel
from hemalum.models.nuclei.model import NucleusModel
from hemalum.pipeline.context import SlideContext
from hemalum.pipeline.detection import Detector
from hemalum.pipeline.job import Picture, Row, Run
from hemalum.pipeline.score import positive_call
from hemalum.pipeline.tiles import grid
from hemalum.scoring.counting import enough_tumor

# What the public sets call the shipped model's types.
SYNONYMS = {
    **dict.fromkeys(["epithelial", "epithelium"], "tumor"),
    **dict.fromkeys(["lymphocyte", "lymphocytes"], "immune"),
}


def score_detection(
    sample: Sample, context: SlideContext, run: Run, model: NucleusModel
) -> ImageScore:
    truth = NucleusTruth(sample, context.slide)
    detector = Finder(context.slide, model, Run(run.workers))
    if truth.background and not (truth.plane or truth.points):
        return _score_strokes(truth, detector.around(truth.stroked, run), context.slide.bounds())
    nuclei = detector.around(truth.extent, run)
    figures: Row = {}
    if truth.has_objects:

        def count(box: Box) -> Array:
            known = truth.extent is None or rasterize(truth.extent, box)
            return count_overlaps(truth.objects(box) * known, nuclei.rasterize(box) * known)

        scores = score_overlaps(list(run.map(count, truth.tiles())))
        figures = {name: getattr(scores, name) for name in ("dice", "f1", "pq", "aji")}
    nuclei = nuclei.select(truth.covers(centers(nuclei)))
    marked = truth.has_objects or bool(sample.points or truth.points)
    if not marked and sample.percent_positive is None:
        raise HemalumError(f"{sample.labels[0]}: marks no single nuclei")
    tumor = nuclei.type_index == detector.types.classes.index(TUMOR)
    counted = tumor | ~enough_tumor(tumor.sum(), np.array(len(tumor)))  # as `score` does
    score = score_marks(sample, detector, truth.marks if marked else None, nuclei, counted)
    score.figures = figures | score.figures
    if marked:
        score.figures |= _error_kinds(truth, nuclei, context.slide.bounds())
    score.notes += truth.notes
    return score


def score_types(
    sample: Sample,
    context: SlideContext,
    run: Run,
    model: CellTypeModel,
    finder: NucleusModel,
    counted: Sequence[str],
    mask_classes: dict[int, str],
) -> ImageScore:
    """`counted` are the types that `--within` this model would count."""
    truth = CellTruth(sample, context.slide, mask_classes)
    detector = Finder(context.slide, finder, Run(run.workers), model)
    nuclei = detector.around(truth.extent, run)
    found = np.array(model.classes, object)[nuclei.type_index]
    names, seen = truth.types(nuclei, detector.mpp)
    own = {class_key(name): name for name in model.classes}
    known = {word: own[name] for word, name in SYNONYMS.items() if name in own}
    if TUMOR in own and not model.unmarked:
        known[class_key(OTHER)] = OTHER  # any type but tumor
    known |= own | {"": model.unmarked}
    marked = set(names) - {"", truth.rest}
    strange = sorted(name for name in set(names) if class_key(name) not in known)
    # A model of one type takes all others for the rest, but some mark must be of its type.
    if strange and (not model.unmarked or (marked and marked <= set(strange))):
        raise HemalumError(
            f"{sample.labels[0]}: the model has no type {strange[-1]!r}; "
            f"it has {', '.join(model.classes)}"
        )
    true = np.array([known.get(class_key(name), model.unmarked) for name in names], object)
    judged = seen & (true != "") & bool(sample.labels)

    any_other = (true == OTHER) & (OTHER not in model.classes) & (found != own.get(TUMOR))
    right = (true == found) | any_other

    marks = None
    if len(truth.marks.xy) and counted:
        types = (known.get(class_key(name)) for name in truth.mark_types(*truth.marks))
        marks = truth.marks.select(np.array([name in counted for name in types]))
    chosen = seen & np.isin(found, counted or model.classes)
    score = score_marks(sample, detector, marks, nuclei.select(chosen))
    score.figures["accuracy"] = ratio(right[judged].sum(), judged.sum())
    baseline = score_marks(sample, detector, marks, nuclei.select(seen)).figures
    for name in ("point_f1", "percent_error"):
        score.figures[f"{name}_all_nuclei"] = baseline.get(name)
    score.confusion = Counter(zip(true[judged], found[judged], strict=True))
    score.mask_numbers = set(truth.mask.places if truth.mask else ())
    score.notes += truth.notes
    return score


def score_marks(
    sample: Sample,
    detector: Detector,
    marks: Marks | None,
    nuclei: CellTable,
    counted: Mask | None = None,
) -> ImageScore:
    score = ImageScore({})
    figures, true_percent = score.figures, sample.percent_positive
    true = found = np.zeros(0, np.intp)
    if marks is not None:
        true, found = match_points(marks.xy, centers(nuclei), MATCH_RADIUS / detector.mpp)
        figures["point_f1"] = ratio(2 * len(true), len(marks.xy) + len(nuclei))
        figures["precision"] = ratio(len(true), len(nuclei))
        figures["recall"] = ratio(len(true), len(marks.xy))
        figures["true_nuclei"] = len(marks.xy)
        if marks.called.any():
            true_percent = _percent(marks.positive[marks.called])
            score.notes += [
                f"Marks of the class {name!r} are left out of the true percent positive."
                for name in sorted(set(marks.classes[~marks.called]))
            ]
        score.pictures = [point_picture(detector.context.slide, marks.xy, nuclei, (true, found))]
    else:
        picture = point_picture(detector.context.slide, np.zeros((0, 2)), nuclei, (true, found))
        score.pictures = [Picture(picture.rgb, "Found nuclei")]
    figures["found_nuclei"] = len(nuclei)
    if true_percent is None:
        return score
    positive = positive_call(detector)(nuclei)
    percent = _percent(positive if counted is None else positive[counted])
    figures["true_percent"], figures["percent_positive"] = true_percent, percent
    figures["percent_error"] = abs(percent - true_percent)
    if counted is not None:
        figures["percent_error_all_nuclei"] = abs(_percent(positive) - true_percent)
    if marks is not None and marks.called.any():
        both = marks.called[true]
        said, got = marks.positive[true][both], positive[found][both]
        figures["matched_percent_error"] = abs(_percent(got) - _percent(said))
        words = np.array(["negative", "positive"], object)
        score.confusion = Counter(zip(words[said * 1], words[got * 1], strict=True))
    return score


def _score_strokes(truth: NucleusTruth, nuclei: CellTable, bounds: Box) -> ImageScore:
    """Scribbles say nothing of whole nuclei, so only their own pixels are compared."""
    counts = np.zeros((2, 3), np.int64)
    shapes = truth.background + truth.nucleus_strokes + truth.points
    labels = [0] * len(truth.background) + [1] * (len(shapes) - len(truth.background))
    for box in boxes_meeting(grid(bounds, TILE), [truth.stroked]):
        true = np.full((box.height, box.width), UNLABELED, np.uint8)
        paint([shape.geometry for shape in shapes], labels, true, box)
        counts += confusion(true, nuclei.rasterize(box) > 0, 2)
    return ImageScore({"dice": class_dice(counts)[1], "accuracy": accuracy(counts)})


def _error_kinds(truth: NucleusTruth, nuclei: CellTable, bounds: Box) -> Row:
    x, y = np.floor(truth.marks.xy).astype(np.intp).T
    hits = np.zeros(len(x), np.int32)
    for box in truth.tiles():
        here = (x >= box.x) & (x < box.right) & (y >= box.y) & (y < box.bottom)
        if here.any():
            hits[here] = nuclei.rasterize(box)[y[here] - box.y, x[here] - box.x]
    points, offsets = nuclei.outlines
    on_edge = ((points < 1) | (points > np.array(bounds[2:]) - 1)).any(axis=1)
    cut = np.searchsorted(offsets, np.flatnonzero(on_edge), "right")
    errors = count_errors(hits, np.setdiff1d(np.arange(1, len(nuclei) + 1), cut))
    kinds = ("missing_object", "missing_annotation", "multiple_annotations")
    return {name: getattr(errors, name) for name in kinds} | {"error_rate": errors.rate}


def _percent(positive: Mask) -> float:
    return 100 * ratio(np.count_nonzero(positive), len(positive))

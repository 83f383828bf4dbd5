"""`evaluation.csv`, and the page that shows where a model is wrong."""

from pathlib import Path

import cv2

from hemalum.core.arrays import RGB
from hemalum.core.errors import UsageError
from hemalum.core.marker import HER2_SCORES
from hemalum.io.results import PAGE, STATE
from hemalum.io.tables import write_table
from hemalum.learn.evaluate import Evaluation, rank
from hemalum.report.pages import jpeg_address, write_page

MEANINGS = {
    "dice": "the overlap of true and found pixels; 1 is perfect",
    "accuracy": "the share of labeled pixels or nuclei that got their class",
    "f1": "how well outlines match one to one, with an overlap (IoU) above half; 1 is perfect",
    "pq": "F1 times the mean overlap of the matches",
    "aji": "the overlap, summed nucleus by nucleus",
    "point_f1": "how well centers match one to one; 1 is perfect",
    "precision": "the share of found nuclei that are true",
    "recall": "the share of true nuclei that were found",
    "percent_error": "the difference between true and found percent positive, in points",
    "matched_percent_error": "the same among matched nuclei: the positive call alone",
    "her2_error": "the steps between the true and the found HER2 score",
    "missing_object": "marks in no found nucleus",
    "missing_annotation": "found nuclei with no mark",
    "multiple_annotations": "found nuclei with several marks",
    "error_rate": "those three, as a share of the marks",
}


def require_own_folder(folder: Path) -> None:
    """Refuse a folder whose `report.html` belongs to another command."""
    if (folder / STATE).exists() or (folder / "summary.csv").exists():
        raise UsageError(f"{folder} holds the results of another command; choose another folder")


def write_evaluation(folder: Path, evaluation: Evaluation, model_name: str) -> None:
    columns = ["name", *evaluation.measures, "status", "message"]
    write_table(folder / "evaluation.csv", evaluation.rows, columns)
    pairs = [pair for pair, count in evaluation.confusion.items() if count]
    true_classes = sorted({true for true, _ in pairs})
    write_page(
        folder / PAGE,
        "evaluation.html",
        evaluation=evaluation,
        model_name=model_name,
        rows=sorted(evaluation.rows, key=rank),
        true_classes=true_classes,
        found_classes=list(dict.fromkeys(true_classes + sorted(found for _, found in pairs))),
        meanings={key: text for key, text in MEANINGS.items() if key in evaluation.measures},
        her2_scores=HER2_SCORES,
        address=_address,
    )


def _address(rgb: RGB) -> str:
    jpeg = cv2.imencode(".jpg", rgb[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 88])[1]
    return jpeg_address(jpeg.tobytes())

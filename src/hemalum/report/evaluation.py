"""`evaluation.csv`, and the page that shows where a model is wrong."""

import base64
from pathlib import Path

import cv2

from hemalum.arrays import RGB
from hemalum.errors import UsageError
from hemalum.formats.results import STATE
from hemalum.formats.tables import write_table
from hemalum.jobs.evaluate import Evaluation, merit
from hemalum.report.pages import write_page


def require_own_folder(folder: Path) -> None:
    """Refuse a folder whose `report.html` belongs to another command."""
    if (folder / STATE).exists() or (folder / "summary.csv").exists():
        raise UsageError(f"{folder} holds the results of another command; choose another folder")


def write_evaluation(folder: Path, evaluation: Evaluation, model_name: str) -> None:
    columns = ["name", *evaluation.measures, "status", "message"]
    write_table(folder / "evaluation.csv", evaluation.rows, columns)
    pairs = [pair for pair, count in evaluation.confusion.items() if count]
    write_page(
        folder / "report.html",
        "evaluation.html",
        evaluation=evaluation,
        model_name=model_name,
        rows=sorted(evaluation.rows, key=merit),
        true_classes=sorted({true for true, _ in pairs}),
        found_classes=sorted({true for true, _ in pairs})
        + sorted({f for _, f in pairs} - {t for t, _ in pairs}),
        address=_address,
    )


def _address(rgb: RGB) -> str:
    jpeg = cv2.imencode(".jpg", rgb[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 88])[1]
    return "data:image/jpeg;base64," + base64.b64encode(jpeg.tobytes()).decode()

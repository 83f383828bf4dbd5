"""What the jobs return, as the JSON that the page reads."""

import base64
import zlib
from typing import Any

import numpy as np
import orjson
from starlette.responses import Response

from hemalum.annotator.editing.commands import Command
from hemalum.annotator.editing.image_labels import Revision
from hemalum.annotator.editing.labels import MARKED, Labels, Marks
from hemalum.annotator.editing.preview import Detections, class_names
from hemalum.annotator.editing.results import Result, require_fit
from hemalum.annotator.editing.review import Reviewed
from hemalum.annotator.editing.review_edits import Corrections
from hemalum.annotator.editing.viewport import Raster
from hemalum.core.errors import HemalumError
from hemalum.core.kinds import ResultKind
from hemalum.core.palette import NAMED
from hemalum.io.corrections import CALLS, EXCLUDED
from hemalum.io.marks import Mark
from hemalum.io.nucleus_files import plain_classes
from hemalum.io.results import printable
from hemalum.pipeline.nuclei import NucleiResult
from hemalum.pipeline.score import ScoreResult
from hemalum.report.figures import (
    IN_HEADLINE,
    headline,
    in_words,
    is_array,
    is_minor,
    labeled,
    result_in_words,
)
from hemalum.review.cells import Corrector
from hemalum.review.recount import changed_rows
from hemalum.slides.reader import Slide

Json = dict[str, Any]

MAX_OUTLINES = 20_000  # of the scored areas; more are counted, but not drawn


def reply(value: Any) -> Response:
    content = orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS)
    return Response(content, media_type="application/json")


def changes(before: Labels | None, revision: Revision) -> Json:
    """The marks that went and came since `before`, or all of them."""
    sent: Json = {"revision": revision.name, "colors": revision.labels.colors.model_dump()}
    sent |= {"canUndo": revision.can_undo, "canRedo": revision.can_redo, "notes": revision.notes}
    sent["notice"] = revision.notice
    for part in MARKED:
        sent[part] = _differences(getattr(before, part, ()), getattr(revision.labels, part))
    return sent


def overlay(seen: Raster | Detections) -> Json:
    sent = {"box": [side * seen.downsample for side in seen.box], "names": seen.names}
    if isinstance(seen, Detections):
        outlines = [seen.nuclei.outline(row) for row in range(len(seen.nuclei))]
        return sent | {"classes": seen.class_index.tolist(), "outlines": outlines}
    packed = zlib.compress(np.ascontiguousarray(seen.labels).data, 1)
    return sent | {"size": seen.box[2:], "labels": base64.b64encode(packed).decode()}


def earlier(result: Result, slide: Slide) -> Json:
    record, folder = result.record, printable(result.folder)
    sent = {"command": record["command"], "folder": folder, "mpp": record["mpp"]}
    sent["marker"] = record["settings"].get("marker")
    try:
        require_fit(result, slide)
        now = result.reviewed()
        layers = [
            {"kind": kind, "legend": [list(entry) for entry in layer.legend]}
            for kind, layer in result.layers.items()
        ]
    except HemalumError as error:
        return sent | {"headline": printable(str(error)), "checks": [], "layers": []}
    record = now.record if now else record
    sent |= {"headline": headline(record), "checks": record["checks"], "layers": layers}
    if now:
        sent |= {"revision": now.revision, "isSettled": now.is_published}
    return sent | {"hotspot": record.get("hotspot")}


def measures(result: Result, row: int) -> Json:
    _, measured = result.nuclei.describe(row)
    place = {"x": round(float(result.nuclei.x[row])), "y": round(float(result.nuclei.y[row]))}
    if now := result.reviewed():
        measured |= {"grade": now.cells.grade[row]} if "grade" in measured else {}
        measured["counted"] = "yes" if now.cells.counted[row] else "no"
    whole = {key: int(measured[key]) for key in ("id", "grade") if key in measured}
    measured.pop("at_edge", None)  # the picture shows it
    shown = result.shown
    return {
        "title": shown.legend[shown.class_index[row]][0],
        "facts": labeled(measured | whole | place),
    }


def review(result: Result, before: Corrections, now: Reviewed) -> Json:
    """A result's figures, and the corrections that went and came since `before`."""
    record, corrector = now.record, result.review.corrector
    calls = [(name, NAMED["positive" if most else "negative"]) for name, (_, most) in CALLS.items()]
    classes = [*plain_classes(corrector.counting.types), *calls * bool(corrector.counting.marker)]
    parts = record["pieces"] if len(record["pieces"]) > 1 else []
    parts = [(f"{_noun(record)} {row['piece']}", row) for row in parts]
    parts += [(row["annotation"], row) for row in record["annotations"] if row["kind"] != "class"]
    return {
        "revision": now.revision,
        "canUndo": now.can_undo,
        "canRedo": now.can_redo,
        "notice": now.notice,
        "corrections": _differences(before or (), now.corrections or ()),
        "isReviewed": now.corrections is not None and not now.is_redone,
        "classes": [list(pair) for pair in (*classes, (EXCLUDED, NAMED["ignore*"]))],
        "changed": len(changed_rows(corrector.cells, now.cells)),
        "headline": result_in_words(record),
        "piece": _last_piece(corrector, now),
        "before": result_in_words(result.record),
        "checks": record["checks"],
        "parts": [(name, _brief(row)) for name, row in parts if row["nuclei"]],
        "facts": _facts(record["figures"]),
    }


def figures(command: Command, result: Any) -> Json:
    """A command's result, in the words of its report."""
    facts = dict(result.figures)
    if getattr(result, "mpp_source", None) == "estimated":
        facts["estimated_pixel_size_um"] = result.mpp
    headline = in_words(command.kind, result.figures)
    return {"headline": headline, "facts": _facts(facts), "checks": result.checks}


def scored(command: Command, result: NucleiResult) -> Json:
    """`figures`, those of each area, and the nuclei."""
    sent = figures(command, result)
    areas = [row for row in result.annotations if row["kind"] == "annotation"]
    sent["areas"] = [(row["annotation"], _brief(row)) for row in areas]
    if isinstance(result, ScoreResult) and result.hotspot:
        sent["hotspot"] = result.hotspot._asdict()
    if len(result.nuclei) <= MAX_OUTLINES:
        names, classes = np.unique(np.array(class_names(result.nuclei), str), return_inverse=True)
        sent |= {"names": names.tolist(), "classes": classes, "outlines": result.outlines}
    return sent


def _last_piece(corrector: Corrector, now: Reviewed) -> str | None:
    """Of several pieces, the figures of the one that was corrected last."""
    pieces = now.record["pieces"]
    if len(pieces) < 2 or not now.corrections:
        return None
    numbers = corrector.cells.points.piece[corrector.rows_of(now.corrections[-1])]
    if not (number := np.bincount(numbers, minlength=1).argmax()):
        return None
    row = pieces[number - 1]
    return f"{_noun(now.record)} {row['piece']}: {in_words(ResultKind.of(now.record), row)}"


def _noun(record: Json) -> str:
    return "Core" if is_array(record) else "Piece"


def _facts(figures: Json) -> list[tuple[str, str]]:
    told = ("counted", *IN_HEADLINE)
    return labeled({k: v for k, v in figures.items() if k not in told and not is_minor(k)})


def _differences(before: Marks, after: Marks) -> Json:
    old = set(before)
    removed = [mark.id for mark in old.difference(after)]
    return {"removed": removed, "added": [_mark(mark) for mark in after if mark not in old]}


def _brief(row: Json) -> str:
    percent = row.get("percent_positive")
    return f"{row['nuclei']:,}" if percent is None else f"{percent:.1f}% of {row['nuclei']:,}"


def _mark(mark: Mark) -> Json:
    sent = {"id": mark.id, "name": mark.shape.class_name, "geometry": mark.geometry}
    return sent | {"title": mark.shape.name, "locked": mark.locked}

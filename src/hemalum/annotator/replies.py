"""What the jobs return, as the JSON that the page reads."""

import base64
import zlib
from typing import Any

import numpy as np
import orjson
from starlette.responses import Response

from hemalum.annotator.editing.commands import Command
from hemalum.annotator.editing.image_labels import Revision
from hemalum.annotator.editing.labels import MARKED, Labels
from hemalum.annotator.editing.layers import Result, require_fit
from hemalum.annotator.editing.preview import Detections, class_names
from hemalum.annotator.editing.viewport import Raster
from hemalum.core.errors import HemalumError
from hemalum.io.marks import Mark
from hemalum.io.results import printable
from hemalum.pipeline.nuclei import NucleiResult
from hemalum.pipeline.score import ScoreResult
from hemalum.report.figures import headline, in_words, is_minor, labeled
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
        old, new = set(getattr(before, part, ())), getattr(revision.labels, part)
        sent[part] = {
            "removed": [mark.id for mark in old.difference(new)],
            "added": [_mark(mark) for mark in new if mark not in old],
        }
    return sent


def overlay(seen: Raster | Detections) -> Json:
    sent = {"box": [side * seen.downsample for side in seen.box], "names": seen.names}
    if isinstance(seen, Detections):
        outlines = [seen.nuclei.outline(row) for row in range(len(seen.nuclei))]
        return sent | {"classes": seen.class_index.tolist(), "outlines": outlines}
    packed = zlib.compress(np.ascontiguousarray(seen.labels).data, 1)
    return sent | {"size": seen.box[2:], "labels": base64.b64encode(packed).decode()}


def earlier(result: Result, slide: Slide) -> Json:
    record = result.record
    sent = {
        "command": record["command"],
        "mpp": record["mpp"],
        "hotspot": None,
        "layers": [],
        "checks": record["checks"],
    }
    try:
        require_fit(result, slide)
        layers = [
            {"kind": kind, "legend": [list(entry) for entry in layer.legend]}
            for kind, layer in result.layers.items()
        ]
    except HemalumError as error:
        return sent | {"headline": printable(str(error))}
    return sent | {"headline": headline(record), "hotspot": record.get("hotspot"), "layers": layers}


def measures(result: Result, row: int) -> Json:
    _, measured = result.nuclei.describe(row)
    place = {"x": round(float(result.nuclei.x[row])), "y": round(float(result.nuclei.y[row]))}
    whole = {key: int(measured[key]) for key in ("id", "grade") if key in measured}
    return {"facts": labeled(measured | whole | place)}


def figures(command: Command, result: Any) -> Json:
    """A command's result, in the words of its report."""
    facts = {k: v for k, v in result.figures.items() if k != "counted" and not is_minor(k)}
    if getattr(result, "mpp_source", None) == "estimated":
        facts["estimated_pixel_size_um"] = result.mpp
    headline = in_words(command.kind, result.figures)
    return {"headline": headline, "facts": labeled(facts), "checks": result.checks}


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


def _brief(row: Json) -> str:
    percent = row.get("percent_positive")
    return f"{row['nuclei']:,}" if percent is None else f"{percent:.1f}% of {row['nuclei']:,}"


def _mark(mark: Mark) -> Json:
    sent = {"id": mark.id, "name": mark.shape.class_name, "geometry": mark.geometry}
    return sent | {"title": mark.shape.name, "locked": mark.locked}

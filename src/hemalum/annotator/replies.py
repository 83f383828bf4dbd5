"""What the jobs return, as the JSON that the page reads."""

import base64
import shlex
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import orjson
from starlette.responses import Response

from hemalum.annotator.editing.image_labels import Revision
from hemalum.annotator.editing.labels import MARKED, Labels
from hemalum.annotator.editing.layers import Result, require_fit
from hemalum.annotator.editing.preview import NUCLEUS, Detections
from hemalum.annotator.editing.viewport import Raster
from hemalum.core.errors import HemalumError
from hemalum.core.kinds import ResultKind
from hemalum.io.annotations.read import class_key
from hemalum.io.marks import Mark
from hemalum.io.models import kind_of
from hemalum.io.results import printable
from hemalum.learn.class_truth import OTHER
from hemalum.pipeline.nuclei import NucleiResult
from hemalum.pipeline.score import ScoreResult
from hemalum.pipeline.within import DEFAULT_CLASS
from hemalum.report.figures import headline, in_words, is_minor, labeled
from hemalum.slides.reader import Slide

Json = dict[str, Any]

MAX_OUTLINES = 20_000  # of a scored region; more are counted, but not drawn
USES = {
    "regions": ["score INPUT --within", "regions INPUT --model"],
    "cell-types": ["score INPUT --within", "nuclei INPUT --within"],
    "components": ["segment INPUT --model"],
    "nuclei": ["nuclei INPUT --model"],
    "color-classifier": ["normalize INPUT --method zarella --model"],
}


def reply(value: Any) -> Response:
    content = orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS)
    return Response(content, media_type="application/json")


def changes(before: Labels | None, revision: Revision) -> Json:
    """The marks that went and came since `before`, or all of them."""
    sent: Json = {"revision": revision.name, "colors": revision.labels.colors.model_dump()}
    sent |= {"canUndo": revision.can_undo, "canRedo": revision.can_redo, "notes": revision.notes}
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


def scored(result: NucleiResult) -> Json:
    figures = result.figures | {"counted": "nuclei in the region"}
    facts = {key: value for key, value in figures.items() if key != "counted" and not is_minor(key)}
    kind = ResultKind.SCORE if isinstance(result, ScoreResult) else ResultKind.NUCLEI
    if result.mpp_source == "estimated":
        facts["estimated_pixel_size_um"] = result.mpp
    sent: Json = {"headline": in_words(kind, figures), "facts": labeled(facts)}
    sent |= {"checks": result.checks, "outlines": None}
    if isinstance(result, ScoreResult) and result.hotspot:
        sent["hotspot"] = result.hotspot._asdict()
    if result.count <= MAX_OUTLINES:
        table = result.nuclei
        named = table["class"].str.capitalize() if "class" in table else [NUCLEUS] * result.count
        names, classes = np.unique(np.array(named, str), return_inverse=True)
        sent |= {"names": names.tolist(), "classes": classes, "outlines": result.outlines}
    return sent


def saved(path: Path, model: Any) -> Json:
    """The commands that use a saved model."""
    commands = []
    for use in USES[kind_of(model)]:
        words = ["hemalum", *use.split(), printable(path)]
        if "--within" in words and DEFAULT_CLASS not in map(class_key, model.classes):
            words += ["--class", min(model.classes, key=lambda name: name == OTHER)]
        commands.append(shlex.join([*words, "-o", words[1]]))
    return {"commands": commands}


def _mark(mark: Mark) -> Json:
    return {"id": mark.id, "name": mark.shape.class_name, "geometry": mark.geometry}

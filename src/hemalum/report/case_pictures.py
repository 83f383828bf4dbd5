"""Pictures of the cases that a comparison singles out."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import cv2

from hemalum.core.arrays import Box
from hemalum.core.errors import HemalumError
from hemalum.io.results import Record
from hemalum.pipeline.job import Picture, Row
from hemalum.pipeline.pictures import OVERVIEW_SIDE
from hemalum.pipeline.scale_bar import with_scale_bar
from hemalum.report.pages import embedded, jpeg_address
from hemalum.slides.reader import open_slide
from hemalum.study.members import Member

MAX_PICTURES = 2


class Shown(NamedTuple):
    member: Member
    picture: Row  # with `caption` and `legend`
    address: str


def case_pictures(results: Path, members: Sequence[Member]) -> list[Shown]:
    """One input's overview and a crop, or a picture each of a group's first members.

    Members with a message come first, since that may be the cause.
    """
    done = [each for each in members if each.status == "ok" and each.record["pictures"]]
    done.sort(key=lambda member: not member.record["message"])
    shown = []
    for member in done[:MAX_PICTURES]:
        record, pictures = member.record, member.record["pictures"]
        if member.core is None:
            chosen = [pictures[0], pictures[-1]] if len(done) == 1 else pictures[-1:]
        elif core := _core(record, member.figures):
            shown.append(Shown(member, {"caption": "As scanned", "legend": {}}, core))
            continue
        else:  # an array's crops may be of any core, but its overview names them all
            chosen = pictures[:1]
        shown += [Shown(member, p, embedded(results / record["name"] / p["file"])) for p in chosen]
    return shown


def _core(record: Record, core: Row) -> str | None:
    """A core from its slide, as an address; None if that is no longer at hand."""
    places = [(each["x"], each["y"]) for each in record["pieces"] if each is not core]
    side = max(record["width"], record["height"])
    side = min((math.dist(place, (core["x"], core["y"])) for place in places), default=side)
    downsample = 2 ** max(0, math.ceil(math.log2(side / OVERVIEW_SIDE)))
    box = Box(core["x"] // downsample, core["y"] // downsample, 0, 0)
    try:
        with open_slide(record["path"], scene=record["scene"]) as slide:
            if (slide.width, slide.height) != (record["width"], record["height"]):
                return None
            box = box.grown(round(side / downsample / 2)).clipped(slide.bounds(downsample))
            picture = Picture(slide.read(box, downsample), "", downsample=downsample)
    except HemalumError:
        return None
    rgb = with_scale_bar(picture, record["mpp"], estimated=record["mpp_source"] == "estimated").rgb
    return jpeg_address(cv2.imencode(".jpg", rgb[..., ::-1])[1].tobytes())

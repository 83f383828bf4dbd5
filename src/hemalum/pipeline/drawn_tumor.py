"""The tumor that `--within` gave, and the tissue around it that `--margin` adds."""

import re

import shapely

from hemalum.core.geometry import trace
from hemalum.io.annotations import Annotation
from hemalum.io.annotations.shapes import UNCLASSIFIED
from hemalum.pipeline.context import SlideContext
from hemalum.pipeline.selection import Outlines
from hemalum.scoring.zones import GRID_ERROR, holes

# By its name, or as an outline or a mask that has none.
_TUMOR = re.compile(rf"tumou?r.*|{UNCLASSIFIED}|class_\d+", re.IGNORECASE)


def drawn_tumor(context: SlideContext) -> shapely.Geometry | None:
    """The selection in full-resolution pixels, if it is the tumor."""
    places = context.selection.places if context.selection else ()
    if not any(all(map(_TUMOR.fullmatch, each.classes)) for each in places):
        return None
    if len(places) == 1 and isinstance(places[0], Outlines):
        return places[0].area
    return shapely.union_all(trace(context.analyzed, context.tissue.downsample))


def left_out(context: SlideContext) -> shapely.Geometry:
    """What the annotations say to ignore. It is neither tumor nor margin."""
    places = context.selection.places if context.selection else ()
    return shapely.union_all([each.left_out for each in places if isinstance(each, Outlines)])


def surroundings(context: SlideContext, margin: float, mpp: float) -> Outlines | None:
    """The outer margin of a drawn tumor, whose cells would else not be looked at."""
    if (tumor := drawn_tumor(context)) is None or tumor.is_empty:
        return None
    # Rounder than by default, so that the band nowhere falls short of the margin.
    reach = shapely.buffer(tumor.simplify(1 / mpp), (margin + GRID_ERROR) / mpp, quad_segs=32)
    band = reach.difference(holes(tumor)).difference(left_out(context))
    return Outlines("around the tumor", [Annotation(band)])

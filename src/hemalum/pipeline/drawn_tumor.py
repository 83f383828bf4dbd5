"""The tumor that `--within` gave, and the tissue around it that `--margin` adds."""

import re
from functools import reduce

import shapely

from hemalum.core.geometry import footprint, trace
from hemalum.io.annotations import Annotation
from hemalum.io.annotations.shapes import UNCLASSIFIED
from hemalum.pipeline.context import SlideContext
from hemalum.pipeline.selection import Outlines, Selection
from hemalum.scoring.zones import GRID_ERROR, holes

# The tumor is chosen by that name, or else it is an outline or a mask that has none.
_TUMOR = (r"tumou?r.*", rf"{UNCLASSIFIED}|class_\d+")


def drawn_tumor(context: SlideContext) -> shapely.Geometry | None:
    """The tumor among the selections, in full-resolution pixels."""
    areas = [_area(each, context) for each in _tumors(context)]
    return reduce(_shared, areas) if areas else None


def left_out(context: SlideContext) -> shapely.Geometry:
    """What is to be ignored, or lies outside another selection. It is neither tumor nor margin."""
    places, tumors = context.selection.places if context.selection else (), _tumors(context)
    ignored = [each.left_out for each in places if isinstance(each, Outlines)]
    frame = footprint(context.slide.bounds())
    cut = [frame.difference(_area(each, context)) for each in places if each not in tumors]
    return shapely.union_all([*ignored, *cut] if tumors else ignored)


def surroundings(context: SlideContext, margin: float, mpp: float) -> Outlines | None:
    """The outer margin of a drawn tumor, whose cells would else not be looked at."""
    if (tumor := drawn_tumor(context)) is None or tumor.is_empty:
        return None
    # Rounder than by default, so that the band nowhere falls short of the margin.
    reach = shapely.buffer(tumor.simplify(1 / mpp), (margin + GRID_ERROR) / mpp, quad_segs=32)
    band = reach.difference(holes(tumor)).difference(left_out(context))
    return Outlines("around the tumor", [Annotation(band)])


def _tumors(context: SlideContext) -> list[Selection]:
    places = context.selection.places if context.selection else ()
    for pattern in _TUMOR:
        matches = re.compile(pattern, re.IGNORECASE).fullmatch
        if found := [each for each in places if all(map(matches, each.classes))]:
            return found
    return []


def _area(selection: Selection, context: SlideContext) -> shapely.Geometry:
    if isinstance(selection, Outlines):
        return selection.area
    return shapely.union_all(trace(context.within(selection).analyzed, context.tissue.downsample))


def _shared(one: shapely.Geometry, other: shapely.Geometry) -> shapely.Geometry:
    return one.intersection(other).buffer(0)  # without the lines where they only touch

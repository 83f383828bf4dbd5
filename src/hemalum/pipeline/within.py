"""`--within` and `--class`: from what the user gave to a `Selection` on one slide."""

import os
import zipfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self, TypeAlias

import numpy as np
import shapely

from hemalum.core.arrays import Array
from hemalum.core.errors import HemalumError, UsageError
from hemalum.core.planes import UNLABELED, LabelPlane
from hemalum.io import annotations, masks
from hemalum.io.annotations import Annotation
from hemalum.io.annotations.read import class_key, require_overlap
from hemalum.io.annotations.shapes import UNCLASSIFIED
from hemalum.io.datasets import DatasetIndex
from hemalum.io.label_folder import SUFFIXES, LabelFolder
from hemalum.io.models import load_model
from hemalum.models.cell_types.model import CellTypeModel
from hemalum.models.regions.model import RegionModel
from hemalum.pipeline.context import SlideContext, Source
from hemalum.pipeline.job import Run
from hemalum.pipeline.pieces import TissueArray
from hemalum.pipeline.region_map import map_regions, region_checks
from hemalum.pipeline.selection import CellTypes, Outlines, Overlap, PixelClasses, Selection
from hemalum.slides.reader import Slide, open_slide

DEFAULT_CLASS = "tumor"
_LISTED = 12  # classes that an error names


Within: TypeAlias = Path | shapely.Geometry | Array | RegionModel | CellTypeModel


@dataclass(frozen=True)
class Scope:
    """What of a slide to analyze, and how to name its pieces.

    Attributes
    ----------
    within
        Any number of these, which all apply: a file of annotations, a mask or a regions or
        cell-types model; a folder of annotations or masks named like the slides; or a Shapely area,
        a mask array or a loaded model.
    classes
        The classes that count. For a source with none of them, it is the only one, or else Tumor.
    """

    within: tuple[Within, ...] = ()
    classes: tuple[str, ...] = ()
    tma: TissueArray | None = None

    def given(self, within: Any, classes: Sequence[str] | None = None) -> "Scope":
        """This scope with what a user passed, which is checked and typed here and only here."""
        specs = within if isinstance(within, tuple | list) else () if within is None else [within]
        classes = self.classes if classes is None else classes
        classes = (classes,) if isinstance(classes, str) else tuple(classes)
        if classes and not specs:
            raise UsageError("--class chooses among the classes of --within, which was not given")
        return Scope(tuple(map(_typed, specs)), classes, self.tma)

    def open(self, source: Source, mpp: float | None) -> Slide:
        """A slide, with the pixel size that a dataset's index gives it unless `mpp` does."""
        for spec in self.within:
            if mpp is None and isinstance(spec, Path) and isinstance(source, str | os.PathLike):
                mpp = DatasetIndex(spec).mpp_of(Path(source))
        return open_slide(source, mpp=mpp)

    def survey(self, slide: Slide, run: Run, **options: Any) -> SlideContext:
        """A slide's context with this area chosen. `options` are those of `SlideContext`."""
        context = SlideContext(slide, tma=self.tma, workers=run.workers, **options)
        return context.within(self.select(context))

    def select(self, context: SlideContext) -> Selection | None:
        choices = [_Choice(self.classes, shared=len(self.within) > 1) for _ in self.within]
        found = list(map(partial(_selection, context), self.within, choices))
        if len(found) < 2:
            return found[0] if found else None
        for name in self.classes:
            if all(name in choice.missing for choice in choices):
                raise HemalumError(f"nothing given to --within has the class {name!r}")
        drawn = [each.area for each in found if isinstance(each, Outlines)]
        if len(drawn) > 1 and not shapely.intersection_all(drawn).area:
            raise HemalumError(
                "the outlines of several --within have no area in common, and only that counts; "
                "to count them all, put them in one file"
            )
        return Overlap(found)


EVERYTHING = Scope()


def _typed(spec: Any) -> Within:
    if isinstance(spec, shapely.Geometry):
        return shapely.make_valid(spec, method="structure", keep_collapsed=False)
    if isinstance(spec, RegionModel | CellTypeModel):
        return spec
    if hasattr(spec, "__array__"):
        return np.asarray(spec)
    if isinstance(spec, str | os.PathLike):
        return Path(spec)
    raise UsageError("within takes a file, a folder, a mask, an outline or a regions model")


def _selection(context: SlideContext, spec: Within, choice: "_Choice") -> Selection:
    slide = context.slide
    match spec:
        case Path():
            return _from_file(spec, context, choice)
        case RegionModel() | CellTypeModel():
            return _modeled(spec, context, choice.of("the given model"))
        case np.ndarray():
            plane = masks.mask_from_array(spec, (slide.width, slide.height))
            return _masked(plane, {}, choice.of("the given mask"))
        case area:
            return _outlines([Annotation(area)], slide, choice.of("the given outline"))


def _from_file(spec: Path, context: SlideContext, choice: "_Choice") -> Selection:
    slide = context.slide
    path = _file_for(spec, slide)
    # One slide of a cohort may lack one of the classes; a file named outright may not.
    choice.of(str(path), lenient=path != spec)
    if _is_model(path):
        return _modeled(load_model(path, "regions", "cell-types"), context, choice)
    if path.suffix.lower() in masks.SUFFIXES:
        table = masks.class_table_of(path)
        names = masks.read_classes(table) if table else {}
        return _masked(masks.open_mask(path, (slide.width, slide.height)), names, choice)
    return _outlines(annotations.annotations_on(slide, path), slide, choice)


def counted_types(model: CellTypeModel, classes: Sequence[str]) -> list[str]:
    """The types that count: `classes`, or else the only one that was marked, or else Tumor."""
    return _Choice(classes).of("the model").types(model)


class _Choice:
    """The rule of `--class`, for one source of classes. `shared` names may be another source's."""

    def __init__(self, wanted: Sequence[str], *, shared: bool = False) -> None:
        self.wanted, self._shared = wanted, shared
        self.missing: list[str] = []
        self.checks: list[str] = []
        self.groups: dict[str, tuple[str, ...]] = {}  # the wider classes that each is part of

    def of(self, source: str, *, lenient: bool = False) -> Self:
        self.source, self._lenient = source, lenient
        return self

    def among(self, names: Sequence[str], default: str | None) -> list[str]:
        """The names that count. `Tumor` also takes derived classes, such as `Tumor: Positive`."""
        found = {want: [n for n in names if self.is_a(n, want)] for want in self.wanted}
        self.missing = [want for want, matches in found.items() if not matches]
        missing = [] if self._shared else self.missing
        chosen = [name for name in names if any(name in matches for matches in found.values())]
        if not chosen and not missing:
            tumor = [name for name in names if self.is_a(name, DEFAULT_CLASS)]
            chosen = tumor or ([] if default is None else [default])
        if not chosen or (missing and not self._lenient):
            listed = ", ".join(names[:_LISTED]) + (", ..." if len(names) > _LISTED else "")
            cause = f"has no class {missing[0]!r}" if missing else "has no class Tumor"
            raise HemalumError(f"{self.source} {cause}; choose with --class among: {listed}")
        self.checks += [f"{self.name} has no class {want}." for want in missing]
        return chosen

    def types(self, model: CellTypeModel) -> list[str]:
        marked = [name for name in model.classes if name != model.unmarked]
        return self.among(model.classes, marked[0] if len(marked) == 1 else None)

    def numbered(self, names: dict[int, str], default: int | None) -> dict[int, str]:
        """As `among`, where a class may also be given by its number."""
        spelled = {str(number): name for number, name in names.items()}
        self.wanted = [
            w if w in names.values() else spelled.get(w, w) for w in map(str, self.wanted)
        ]
        chosen = self.among(list(names.values()), None if default is None else names[default])
        return {number: name for number, name in names.items() if name in chosen}

    @property
    def name(self) -> str:
        return Path(self.source).name

    def is_a(self, name: str, wanted: str) -> bool:
        base = name if name.endswith("*") else name.split(":")[0]
        return class_key(wanted) in map(class_key, (name, base, *self.groups.get(name, ())))


def _outlines(drawn: list[Annotation], slide: Slide, choice: _Choice) -> Selection:
    areas = [
        a._replace(class_name=a.class_name or UNCLASSIFIED) for a in drawn if a.dimensions == 2
    ]
    # An export of all objects holds the cells found earlier, beside the regions that were drawn.
    areas = [a for a in areas if not a.detection] or areas
    if not areas or all(a.geometry.is_empty for a in areas):
        raise HemalumError(f"{choice.source} outlines no area")
    names = list(dict.fromkeys(a.class_name for a in areas))
    choice.groups = {a.class_name: a.groups for a in areas}
    plain = [name for name in names if not name.endswith("*")]
    named = any(choice.is_a(name, want) for name in names for want in choice.wanted)
    offered = names if named or not plain else plain
    chosen = choice.among(offered, plain[0] if len(plain) == 1 else None)
    cuts = [a for a in areas if a.ignored and a.class_name not in chosen]
    tree = shapely.STRtree([cut.geometry for cut in cuts])
    kept, numbers = [], Counter[str]()
    for area in (a for a in areas if a.class_name in chosen):
        numbers[area.class_name] += 1
        cut = shapely.union_all(tree.geometries[tree.query(area.geometry, "intersects")])
        rest = area.geometry if cut.is_empty else area.geometry.difference(cut)
        name = area.name or f"{area.class_name} {numbers[area.class_name]}"
        kept += [] if rest.is_empty else [Annotation(rest, area.class_name, name)]
    less = " and ".join(dict.fromkeys(cut.class_name for cut in cuts))
    if not kept:
        raise HemalumError(f"{choice.source}: nothing is left once {less} is subtracted")
    shapes = [area.geometry for area in kept]
    require_overlap(shapes, slide, f"{choice.source}: the {' and '.join(chosen)} annotations")
    what = choice.name if chosen == [UNCLASSIFIED] else f"{' and '.join(chosen)} of {choice.name}"
    selection = Outlines(f"within {what}" + (f", less {less}" if less else ""), kept, cuts)
    selection.checks += choice.checks
    if any(a.dimensions == 1 and (a.class_name or UNCLASSIFIED) in chosen for a in drawn):
        selection.checks.append(f"Lines in {choice.name} enclose no area, and were passed over.")
    frame = shapely.box(0, 0, slide.width, slide.height)
    inside = shapely.area(shapely.intersection(shapes, frame)).sum() / shapely.area(shapes).sum()
    if inside < 0.75:
        selection.checks.append(
            f"{1 - inside:.0%} of the annotated area is outside the image. "
            "Were the annotations drawn on this slide?"
        )
    return selection


def _masked(plane: LabelPlane, names: dict[int, str], choice: _Choice) -> Selection:
    places = plane.census()
    marked = [number for number in places if number]
    # 255 is the foreground of a black and white mask, and in any other it marks what is unlabeled.
    if UNLABELED in marked and (len(marked) > 1 or (names and UNLABELED not in names)):
        marked.remove(UNLABELED)
    if not marked and not names:
        raise HemalumError(f"{choice.source}: the mask is empty; all its pixels are 0")
    known = {number: masks.class_name(number, names) for number in sorted({0, *marked, *names})}
    chosen = choice.numbered(known, marked[0] if len(marked) == 1 else None)
    what = " and ".join(chosen.values())
    if not chosen.keys() & places.keys():
        raise HemalumError(f"{choice.source}: {what} has no pixels in this mask")
    what = choice.name if list(chosen) == marked and not names else f"{what} of {choice.name}"
    selection = PixelClasses(f"within {what}", plane, chosen, places)
    selection.checks += choice.checks
    return selection


def _modeled(
    model: RegionModel | CellTypeModel, context: SlideContext, choice: _Choice
) -> Selection:
    if isinstance(model, CellTypeModel):
        types = choice.types(model)
        description = f"classed as {' or '.join(types)} by {choice.name}"
        return CellTypes(description, model, types)
    marked_numbers = [number for number in model.numbers if number]
    names = dict(zip(model.numbers, model.classes, strict=True))
    chosen = choice.numbered(names, marked_numbers[0] if len(marked_numbers) == 1 else None)
    plane = map_regions(context, model, Run(context.workers))
    places, what = plane.census(), " and ".join(chosen.values())
    selection = PixelClasses(f"within {what} found by {choice.name}", plane, chosen, places)
    selection.checks += region_checks(model, context)
    if not chosen.keys() & places.keys():
        selection.checks.append(f"{choice.name} found no {what}.")
    return selection


def _file_for(path: Path, slide: Slide) -> Path:
    if not path.exists():
        raise HemalumError(f"{path}: no such file or folder")
    if not path.is_dir():
        return path
    if slide.path is None:
        raise UsageError(f"{path} is a folder, but an array has no name to look up in it")
    return LabelFolder(path).file_for(slide.path, slide.scene)


def _is_model(path: Path) -> bool:
    """A model may have any name, so look inside those that could be annotations or a mask."""
    if path.suffix.lower() not in SUFFIXES:
        if not zipfile.is_zipfile(path):
            raise HemalumError(
                f"{path}: damaged, or not a hemalum model; annotations and masks end in "
                f"{', '.join(SUFFIXES)}"
            )
        return True
    try:
        with zipfile.ZipFile(path) as archive:
            return "model.json" in archive.namelist()
    except (zipfile.BadZipFile, OSError, ValueError, NotImplementedError):
        return False

"""`normalize`: one input's survey, table, tiles and pictures."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, Self

import cv2
import numpy as np

from hemalum.color.assignment import TARGET_HSV
from hemalum.color.cylinder import from_cylinder, hsv_points
from hemalum.color.sample import AVERAGED, ColorSample
from hemalum.core.arrays import RGB, Box
from hemalum.core.errors import HemalumError, UsageError
from hemalum.io.files import write_bytes
from hemalum.io.models import load_model
from hemalum.io.ome import EncodedTile, Kind, encode_tile, write_pyramid
from hemalum.pipeline.color_sample import SIDE, sample_colors
from hemalum.pipeline.job import Outcome, Picture, Row, Task, describe_model
from hemalum.pipeline.labels import TILE
from hemalum.pipeline.normalizer import Normalizer, SlideColors
from hemalum.pipeline.pictures import overview_downsample
from hemalum.pipeline.tiles import grid
from hemalum.slides.reader import Slide, open_slide

PANEL = SIDE  # of each of before, after and target; a slide's sample is made of such squares
GAP = 8
WHITE = 255


@dataclass(frozen=True)
class NormalizeJob:
    normalizer: Normalizer
    target_name: str
    target_view: RGB = field(repr=False)
    reads: tuple[str, ...] = ()
    lossless: bool = False
    command: ClassVar[str] = "normalize"
    columns: ClassVar[tuple[str, ...]] = ("method", "output")
    beside: ClassVar[tuple[str, ...]] = (".png", ".ome.tif")

    @classmethod
    def prepare(cls, target: Path | None, method: str, model: Path | None, lossless: bool) -> Self:
        """Fit the target once for all inputs. One that cannot be used makes the call wrong."""
        reads = tuple(str(path.resolve()) for path in (target, model) if path)
        try:
            normalizer = Normalizer.fit(None, method=method, model=model)
        except HemalumError as error:
            raise UsageError(str(error)) from error
        if target is None:
            return cls(normalizer, "default", _default_view(method), reads, lossless)
        try:
            with open_slide(target) as slide:
                normalizer = Normalizer.fit(slide, method=method, model=normalizer.classifier)
                view = _fullest(sample_colors(slide.read, slide.bounds()))
        except HemalumError as error:
            raise UsageError(f"{target}: {error}") from error
        return cls(normalizer, target.name, view, reads, lossless)

    def settings(self) -> Row:
        method, own = self.normalizer.method, self.normalizer.classifier
        shipped = {"classes": "components", "zarella": "zarella"}.get(method)
        model = shipped and describe_model(
            own or load_model(shipped), self.reads[-1] if own else shipped
        )
        return {
            "method": method,
            "target": describe_model(self.normalizer.target, self.target_name),
            "model": model,
            "lossless": self.lossless,
            "reads": list(self.reads),
        }

    def run(self, slide: Slide, task: Task) -> Outcome:
        sample = sample_colors(slide.read, slide.bounds())
        colors = self.normalizer.for_sample(sample)
        ending = self.beside[slide.is_slide]
        path = task.folder.parent / f"{task.name}{ending}"
        if slide.is_slide:
            _write_slide(slide, colors, path, task, "lossless-rgb" if self.lossless else "rgb")
        else:
            after = cv2.cvtColor(colors(slide.read(slide.bounds())), cv2.COLOR_RGB2BGR)
            write_bytes(path, cv2.imencode(".png", after)[1].tobytes())
        blank = ["No tissue was found, so the colors are unchanged."] if sample.is_blank else []
        return Outcome(
            figures={"method": self.normalizer.method, "output": path.name},
            checks=blank + (sample.stain.checks() if self.normalizer.he_only else []),
            details={"glass": [round(level, 1) for level in sample.glass]},
            pictures=_pictures(slide, sample, colors, self.target_view),
        )


def _write_slide(slide: Slide, colors: SlideColors, path: Path, task: Task, kind: Kind) -> None:
    def tile(box: Box) -> EncodedTile:
        return encode_tile(colors(slide.read(box)), kind=kind, fill=WHITE)

    boxes = grid(slide.bounds(), TILE)
    area = slide.width * slide.height * ((slide.mpp or 0) / 1000) ** 2
    write_pyramid(
        path,
        zip(boxes, task.run.map(tile, boxes, area), strict=True),
        width=slide.width,
        height=slide.height,
        mpp=slide.mpp,
        kind=kind,
        fill=WHITE,
        name=task.name,
    )


def _pictures(slide: Slide, sample: ColorSample, colors: SlideColors, target: RGB) -> list[Picture]:
    crop = _fullest(sample)
    downsample = overview_downsample(slide)
    whole = slide.read(slide.bounds(downsample), downsample)
    return [
        Picture(_side_by_side(crop, colors(crop), target), "Before, after and target"),
        Picture(_side_by_side(whole, colors(whole)), "Overview, before and after", {}, downsample),
    ]


def _fullest(sample: ColorSample) -> RGB:
    """The square of a sample with the most stained tissue."""
    darkness = sample.darkness(sample.averaged.reshape(-1, 3)).reshape(sample.tissue.shape)
    stained = darkness.clip(0, 0.2) * sample.tissue
    squares = grid(Box(0, 0, *stained.shape[::-1]), PANEL // AVERAGED)
    best = max(squares, key=lambda square: stained[square.slices].sum())
    return sample.rgb[Box(*(AVERAGED * side for side in best)).slices].copy()


def _default_view(method: str) -> RGB:
    """Stripes of a shipped target's class colors, since no image of it is shipped."""
    if method == "zarella":
        colors = from_cylinder(hsv_points(TARGET_HSV))
    else:
        bands = Normalizer.fit().target.statistics
        colors = bands[bands[:, 3] > 0, :3].round().astype(np.uint8)
    return colors[np.arange(PANEL) * len(colors) // PANEL, None].repeat(PANEL, axis=1)


def _side_by_side(*panels: RGB) -> RGB:
    height = max(len(panel) for panel in panels)
    pads = [((0, height - len(panel)), (0, GAP), (0, 0)) for panel in panels]
    return np.hstack(
        [np.pad(*pair, constant_values=WHITE) for pair in zip(panels, pads, strict=True)]
    )[:, :-GAP]

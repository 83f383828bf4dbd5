"""`normalize`: one input's survey, table, tiles and pictures."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, Self

import cv2
import numpy as np

from hemalum.arrays import RGB, Box
from hemalum.color.assignment import TARGET_HSV
from hemalum.color.cylinder import from_cylinder, hsv_points
from hemalum.color.sample import AVERAGED, ColorSample
from hemalum.errors import HemalumError, UsageError
from hemalum.formats.files import write_bytes
from hemalum.formats.models import load_model
from hemalum.formats.ome import EncodedTile, Kind, encode_tile, write_pyramid
from hemalum.jobs.job import Outcome, Picture, Row, Task, describe_model
from hemalum.jobs.labels import TILE
from hemalum.jobs.normalizer import Normalizer, SlideColors
from hemalum.jobs.pictures import OVERVIEW_SIDE
from hemalum.slides.color_sample import sample_colors
from hemalum.slides.reader import Slide, open_slide
from hemalum.slides.tiles import grid

PANEL = 384  # pixels a side of each of before, after and target
WHITE = 255


@dataclass(frozen=True)
class NormalizeJob:
    normalizer: Normalizer
    target_name: str
    target_view: RGB = field(repr=False)
    reads: tuple[str, ...] = ()
    lossless: bool = False
    command: ClassVar[str] = "normalize"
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
        normalizer = self.normalizer
        model = {
            "classes": load_model("components"),
            "zarella": normalizer.classifier or load_model("zarella"),
        }.get(normalizer.method)
        own = self.reads[-1] if normalizer.classifier else None
        shipped = "zarella" if normalizer.method == "zarella" else "components"
        return {
            "method": normalizer.method,
            "target": describe_model(normalizer.target, self.target_name),
            "model": model and describe_model(model, own or shipped),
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
            checks=blank,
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
    downsample = 1
    while max(slide.width, slide.height) > OVERVIEW_SIDE * downsample:
        downsample *= 2
    whole = slide.read(slide.bounds(downsample), downsample)
    return [
        Picture(_side_by_side(crop, colors(crop), target), "Before, after and target"),
        Picture(_side_by_side(whole, colors(whole)), "Overview, before and after"),
    ]


def _fullest(sample: ColorSample) -> RGB:
    """The panel of a sample with the most stained tissue."""
    side = min(PANEL, *sample.rgb.shape[:2])
    stained = sample.darkness(sample.averaged.reshape(-1, 3)).reshape(sample.tissue.shape)
    stained = stained.clip(0, 0.2) * sample.tissue
    height, width = sample.rgb.shape[:2]
    corners = [
        (x, y) for y in range(0, height - side + 1, side) for x in range(0, width - side + 1, side)
    ]
    x, y = max(
        corners,
        key=lambda at: stained[Box(*(v // AVERAGED for v in (*at, side, side))).slices].sum(),
    )
    return sample.rgb[Box(x, y, side, side).slices].copy()


def _default_view(method: str) -> RGB:
    """Stripes of a shipped target's class colors, since no image of it is shipped."""
    if method == "zarella":
        colors = from_cylinder(hsv_points(TARGET_HSV))
    else:
        bands = Normalizer.fit().target.statistics
        colors = bands[bands[:, 3] > 0, :3].round().astype(np.uint8)
    return colors[np.arange(PANEL) * len(colors) // PANEL, None].repeat(PANEL, axis=1)


def _side_by_side(*panels: RGB) -> RGB:
    height = len(panels[0])
    gap = np.full((height, 8, 3), WHITE, np.uint8)
    fitted = [
        panel[:height, :height]
        if len(panel) > height
        else cv2.copyMakeBorder(
            panel, 0, height - len(panel), 0, 0, cv2.BORDER_CONSTANT, value=(WHITE,) * 3
        )
        for panel in panels
    ]
    return np.hstack([part for panel in fitted for part in (gap, panel)][1:])

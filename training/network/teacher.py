"""Outlines for images that have only points, or no labels, from a network that is shown points.

The teacher is a copy of the network with one more input. It learns, on outlined images, to draw
the nucleus under each point, so it finds and parts nuclei that the network alone cannot.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import torch
from numpy.random import Generator
from scipy import ndimage
from torch import Tensor, nn
from torch.nn import functional

from hemalum.core.arrays import RGB, Array
from hemalum.models.nuclei.network import STRIDE, input_table
from hemalum.nuclei.separation import separate
from training.descent import CHANNELS_LAST, fast_arithmetic
from training.network.crops import MPP
from training.network.examples import SIDE, Source, example
from training.network.fields import Labeled, glass_of
from training.network.fit import fit
from training.network.model import STANDARD_AREA
from training.network.unet import MIDDLE, UNIT, ZERO, UNet
from training.sets import read_rows

COMPLETE = 40  # Taken from the whole plane of points, to say that nearly every nucleus has one.
# An object under no point needs this mean probability; where dead matter is named, the second.
LEAST_PROBABILITY, LEAST_IN_DEAD_MATTER = 0.72, 0.9
DEAD_MATTER = {"debris", "empty", "adipose", "DEB", "MUC", "BACK", "ADI"}


class Teacher(UNet):
    """Takes the plane of `point_plane` after the three colors."""

    def __init__(self) -> None:
        super().__init__()
        self.points = nn.Conv2d(1, MIDDLE, 12, 4, 4, bias=False)

    def forward(self, levels: Tensor) -> Tensor:
        levels = (levels - ZERO) / UNIT
        fine = self.fine(functional.pad(levels[:, :3], (1, 1, 1, 1), "replicate"))
        return self.decode(fine, self.middle[1](self.middle[0](fine) + self.points(levels[:, 3:])))


def train_teacher(network: UNet, sources: Sequence[Source], rng: Generator, steps: int) -> Teacher:
    teacher = Teacher()
    teacher.load_state_dict(network.state_dict(), strict=False)
    fit(teacher, partial(_draw, sources), rng, steps=steps, rate=0.003)
    return teacher


def point_plane(points: Array, shape: tuple[int, ...], *, complete: bool) -> Array:
    """A spot at each x, y, as input levels."""
    plane = np.zeros(shape, np.float32)
    x, y = np.clip(np.rint(points), 0, np.array(shape[::-1]) - 1).astype(int).T
    plane[y, x] = 2000
    plane = cv2.GaussianBlur(plane, (0, 0), 1.5) + (ZERO - COMPLETE * complete)
    return np.minimum(plane, 255).astype(np.uint8)


def _draw(sources: Sequence[Source], rng: Generator) -> tuple[Array, Array]:
    """An example with points as a person puts them: off center, and not on every nucleus."""
    levels, truth, crop = example(sources, rng)
    numbers, weight = crop.nearest.ravel(), (truth[..., 1] * crop.covered).ravel()
    mass = np.bincount(numbers, weight)
    sums = [np.bincount(numbers, weight * axis.ravel()) for axis in np.indices((SIDE, SIDE))[::-1]]
    centers = np.column_stack(sums)[mass > 3] / mass[mass > 3, None]
    complete = rng.random() < 0.8
    kept = rng.random(len(centers)) < (rng.uniform(0.8, 1) if complete else rng.uniform(-0.5, 1))
    points = rng.normal(centers[kept], rng.uniform(0.5, 1.6))
    return np.dstack([levels, point_plane(points, (SIDE, SIDE), complete=complete)]), truth


def model_labeled(teacher: Teacher, folder: Path, *, complete: bool = False) -> Iterator[Labeled]:
    """Outline a set's images. Its points, if any, are `complete` if nearly no nucleus lacks one."""
    images = {path.stem: path for path in (folder / "images").iterdir()}
    for row in read_rows(folder / "index.csv"):
        rgb = np.asarray(cv2.imread(str(images[row["id"]]), cv2.IMREAD_COLOR_RGB))
        marks = (
            read_rows(folder / "points" / f"{row['id']}.csv")
            if (folder / "points").is_dir()
            else []
        )
        points = np.array([[m["x"], m["y"]] for m in marks], float).reshape(-1, 2)
        least = LEAST_IN_DEAD_MATTER if row.get("class") in DEAD_MATTER else LEAST_PROBABILITY
        yield outlined(teacher, rgb, float(row["mpp"]), points, complete=complete, least=least)


def outlined(
    teacher: Teacher, rgb: RGB, mpp: float, points: Array, *, complete: bool, least: float
) -> Labeled:
    """One image with the teacher's outlines, at the network's pixel size."""
    small = cv2.resize(rgb, None, fx=mpp / MPP, fy=mpp / MPP, interpolation=cv2.INTER_AREA)
    points = (points + 0.5) * mpp / MPP - 0.5
    levels = cv2.LUT(small, input_table(glass_of(small))[None])
    plane = point_plane(points, small.shape[:2], complete=complete)
    probability, depth = _maps(teacher, np.dstack([levels, plane]))
    labels = separate(probability, depth, standard_area=STANDARD_AREA / MPP**2)
    return Labeled(MPP, small, _one_to_a_point(labels, probability, points, least))


def _maps(teacher: Teacher, levels: Array) -> Array:
    """Probability and depth, averaged over four turns of the image."""
    height, width = levels.shape[:2]
    padding = (STRIDE, STRIDE + -height % STRIDE), (STRIDE, STRIDE + -width % STRIDE), (0, 0)
    batch = torch.from_numpy(np.pad(levels, padding, "reflect")[None]).permute(0, 3, 1, 2).float()
    with torch.no_grad(), fast_arithmetic():
        turned = (batch.rot90(k, (2, 3)).contiguous(memory_format=CHANNELS_LAST) for k in range(4))
        views = [teacher(view).float().sigmoid().rot90(-k, (2, 3)) for k, view in enumerate(turned)]
    maps = torch.cat(views).mean(0)[:, STRIDE : STRIDE + height, STRIDE : STRIDE + width]
    return maps.contiguous().numpy()


def _one_to_a_point(labels: Array, probability: Array, points: Array, least: float) -> Array:
    """Divide an object among its points, and drop a doubtful one that has none."""
    x, y = np.clip(np.rint(points), 0, np.array(labels.shape[::-1]) - 1).astype(int).T
    under, free = labels[y, x], labels.max() + 1
    result = np.zeros(labels.shape, np.uint16)
    for number, box in enumerate(ndimage.find_objects(labels), 1):
        mask, own = labels[box] == number, points[under == number]
        if len(own) > 1:
            pixels = np.argwhere(mask)[:, ::-1] + [box[1].start, box[0].start]
            result[box][mask] = free + np.square(pixels[:, None] - own).sum(axis=2).argmin(axis=1)
            free += len(own)
        elif len(own) or probability[box][mask].mean() > least:
            result[box][mask] = number
    return result

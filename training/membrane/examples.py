"""The rays of stained fields, and where each truly crosses its cell's membrane."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from hemalum.core.arrays import Array
from hemalum.io.datasets import read_dataset
from hemalum.measure.chromogen import stain_table
from hemalum.measure.rays import DIRECTIONS, cast_rays
from hemalum.models.membrane import LENGTH, PLACES, START, Rays
from hemalum.pipeline.detection import Detector
from hemalum.pipeline.job import Run
from hemalum.pipeline.nuclei import DEFAULT_MODEL, nucleus_model
from hemalum.scenes.membranes import ON_MEMBRANE
from hemalum.scenes.stained import BLUE, GLASS
from hemalum.slides.reader import open_slide
from hemalum.stains.immunostain import FAST_RED, Stains
from hemalum.stains.vectors import DAB, HEMATOXYLIN, unit
from training.membrane import fields

SIZE = 160
DRAWN_FIELDS = 60
CELLS_PER_FIELD = 40  # more would teach little, as they share one stain


def drawn_examples(data: Path, count: int) -> Iterator[tuple[Array, ...]]:
    """For each of `count` fields: the arrays of `Rays`, then `stained` and `place` for each ray."""
    rng = np.random.default_rng(0)
    tissue = fields.read_fields(data / "nuinsseg")
    tissue += [fields.drawn_field(rng) for _ in range(DRAWN_FIELDS)]
    nuclei = np.array([len(np.unique(field.nuclei)) for field in tissue])
    for index in rng.choice(len(tissue), count, p=nuclei / nuclei.sum()):
        field = fields.crop(rng, tissue[index], SIZE)
        if not field.nuclei.any():
            continue
        stain, colors = fields.draw_stain(rng, field), _stain_colors(rng)
        density = np.dstack([field.counterstain * rng.uniform(0.1, 0.7), stain.amount]) @ colors
        rgb = fields.photograph(rng, density + fields.draw_gray(rng, field, stain.cells)[..., None])
        found = _as_found(rng, field.nuclei)
        centers = rng.permutation(_centroids(found))[:CELLS_PER_FIELD]
        # A slide's own colors are only estimated.
        estimated = Stains(*map(tuple, unit(colors + rng.normal(0, 0.025, (2, 3)))))
        table = stain_table(tuple(GLASS), estimated)
        rays = cast_rays(rgb, found, centers, table, fields.MPP)
        yield *rays, *_truth(rays, centers, stain)


def nuclear_examples(folder: Path) -> Iterator[tuple[Array, ...]]:
    """The same for real tiles of a nuclear stain, in which no ray crosses a stained membrane."""
    for sample in read_dataset(folder).samples:
        with open_slide(sample.image, mpp=sample.mpp) as slide:
            detector = Detector(slide, nucleus_model(DEFAULT_MODEL), Run(1))
            context, box = detector.context, slide.bounds()
            if context.downsample != 1 or not len(detector.sample):
                continue
            found = detector.sample.rasterize(box)
            table = stain_table(context.tissue.glass, context.stains)
            rgb = context.restain(slide.read(box))
            rays = cast_rays(rgb, found, _centroids(found)[::2], table, fields.MPP)
        yield *rays, np.zeros_like(rays.edge), np.zeros_like(rays.edge)


def _stain_colors(rng: np.random.Generator) -> Array:
    """A counterstain from violet to blue and a chromogen from brown to red, a little gray."""
    counterstain = HEMATOXYLIN + rng.uniform(0, 1.5) * (BLUE - HEMATOXYLIN)
    chromogen = DAB + rng.random() ** 4 * (FAST_RED - DAB)
    return unit(np.array([counterstain, chromogen]) + rng.uniform(-0.05, 0.25, (2, 1)))


def _as_found(rng: np.random.Generator, nuclei: Array) -> Array:
    """Nuclei as a detector outlines them: a little off, too large or small, and some missed."""
    found = fields.warped(rng, nuclei, rng.uniform(0, 1.2), 10)
    resize = rng.choice([cv2.MORPH_ERODE, cv2.MORPH_DILATE, cv2.MORPH_OPEN])
    found = cv2.morphologyEx(found, resize, cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3)))
    kept = rng.random(nuclei.max() + 1) > rng.uniform(0, 0.2)
    return (found * kept[found]).astype(np.int32)


def _centroids(labels: Array) -> Array:
    rows, columns = np.nonzero(labels)
    owner = labels[rows, columns]
    area = np.bincount(owner, minlength=1)
    sums = np.column_stack([np.bincount(owner, axis + 0.5, 1) for axis in (columns, rows)])
    return sums[area > 20] / area[area > 20, None]


def _truth(rays: Rays, centers: Array, stain: fields.Stain) -> tuple[Array, Array]:
    """Whether each ray leaves its cell through stain, and the last of `PLACES` before it does."""
    radii = rays.edge[..., None] + 0.5 + np.arange(PLACES.start, LENGTH) - START
    points = np.floor(centers[:, None, None] + radii.clip(0)[..., None] * DIRECTIONS[:, None])
    x, y = np.moveaxis(points.astype(int).clip(0, SIZE - 1), -1, 0)
    in_view = ((points >= 0) & (points < SIZE)).all(axis=-1)
    own = stain.cells[centers[:, 1].astype(int), centers[:, 0].astype(int)]
    outside = (stain.cells[y, x] != own[:, None, None]) | ~in_view
    place = (outside.argmax(axis=-1) - 1).clip(0)
    on_stain = (stain.membranes.away[y, x] < ON_MEMBRANE) & np.roll(in_view, -1, axis=-1)
    stained = np.take_along_axis(on_stain, place[..., None], -1)[..., 0]
    return stained & outside.any(axis=-1) & (place < len(PLACES)), place.clip(0, len(PLACES) - 1)

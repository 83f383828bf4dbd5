"""Labels from colors alone: example pixels (Kothari et al.) and clusters (Zarella et al.)."""

from collections.abc import Sequence
from itertools import starmap
from typing import Any

import numpy as np

from hemalum.annotator.editing.labels import Cluster, Colors, Example
from hemalum.annotator.editing.open_image import OpenImage
from hemalum.annotator.editing.viewport import Raster, Viewport
from hemalum.color.assignment import PlaneClassifier, train_classifier
from hemalum.color.clusters import CLASSES, cluster_colors
from hemalum.color.cylinder import from_cylinder, to_cylinder
from hemalum.color.labelling import label_by_examples
from hemalum.color.learning import Example as Labeled
from hemalum.color.learning import train_components
from hemalum.color.lookup import ColorTable, as_pixels
from hemalum.color.segmentation import ComponentModel
from hemalum.core.arrays import RGB, Array, Box
from hemalum.core.errors import HemalumError

SIDE = 256  # of the squares of a reference
MAX_WHOLE_PIXELS = 4_000_000  # a smaller image is its own reference


def preview_examples(image: OpenImage, viewport: Viewport, examples: Sequence[Example]) -> Raster:
    rgb, box, downsample = image.screen(viewport)
    names = {number: example.name for number, example in enumerate(examples, 1)}
    return Raster(_by_examples(rgb, examples), box, downsample, names)


def preview_clusters(image: OpenImage, viewport: Viewport, clusters: Sequence[Cluster]) -> Raster:
    """Each pixel's cluster, from 1. The page colors them, so giving one away needs no request."""
    rgb, box, downsample = image.screen(viewport)
    names = {number: str(number) for number in range(1, len(clusters) + 1)}
    return Raster(_by_clusters(rgb, clusters), box, downsample, names)


def find_clusters(image: OpenImage) -> list[Cluster]:
    """Ten clusters of the image's colors, from the brightest to the darkest."""
    rgb = _reference(image)
    numbers, points = cluster_colors(rgb).ravel()[::7], to_cylinder(as_pixels(rgb)[::7].copy())
    means = np.array([points[numbers == number].mean(axis=0) for number in np.unique(numbers)])
    return [Cluster(rgb=color) for color in from_cylinder(means).tolist()]


def components_from(
    marked: Sequence[tuple[OpenImage, Colors]], source: str
) -> tuple[ComponentModel, list[str]]:
    """A model and its notes. Each image with several `examples` or `clusters` is a reference."""
    parts = [(image, getattr(colors, source)) for image, colors in marked]
    # With one example, every pixel would be of its class.
    parts = [(image, part) for image, part in parts if sum(bool(each.name) for each in part) >= 2]
    names = list(dict.fromkeys(each.name for _, part in parts for each in part if each.name))
    if len(names) < 2:
        raise HemalumError(f"give {source} to two or more classes on one image")

    def reference(image: OpenImage, part: Sequence[Any]) -> Labeled:
        rgb = _reference(image, part if source == "examples" else ())
        found = (_by_examples if source == "examples" else _by_clusters)(rgb, part)
        table = [0, *(names.index(each.name) + 1 if each.name else 0 for each in part)]
        return Labeled(rgb, np.array(table, np.uint8)[found], image.view.tissue.glass)

    few = len(marked) - len(parts)
    notes = [f"Left out {few} of the images, with fewer than two classes."] if few else []
    return train_components(starmap(reference, parts), names), notes


def classifier_from(marked: Sequence[tuple[OpenImage, Colors]]) -> PlaneClassifier:
    """One classifier from each image, which borrows any class that it lacks; several vote."""
    samples = [own for image, colors in marked if (own := _class_pixels(image, colors.clusters))]
    lenders = {name: [own[name] for own in samples if name in own] for name in CLASSES}
    if missing := [name for name in CLASSES if not lenders[name]]:
        raise HemalumError(f"give a cluster to {' and '.join(missing)} too, on any image")
    numbers, matrices = np.arange(1, len(CLASSES) + 1), []
    for own in samples:
        pixels = [own[name] if name in own else np.concatenate(lenders[name]) for name in CLASSES]
        index = np.repeat(numbers, list(map(len, pixels)))[None]
        matrices.append(train_classifier(np.concatenate(pixels)[None], index, *numbers[:, None]))
    return PlaneClassifier(np.array(matrices) if len(matrices) > 1 else matrices[0])


def _class_pixels(image: OpenImage, clusters: Sequence[Cluster]) -> dict[str, RGB]:
    """The pixels of each class that has a cluster."""
    rgb = _reference(image)
    table = [-1, *(CLASSES.index(each.name) if each.name else -1 for each in clusters)]
    found = np.array(table, np.int8)[_by_clusters(rgb, clusters)]
    return {name: rgb[found == number] for number, name in enumerate(CLASSES) if number in table}


def _by_examples(rgb: RGB, examples: Sequence[Example]) -> Array:
    return label_by_examples(rgb, [e.rgb for e in examples], [e.weight for e in examples])


def _by_clusters(rgb: RGB, clusters: Sequence[Cluster]) -> Array:
    centers = to_cylinder(np.array([cluster.rgb for cluster in clusters], np.uint8))

    def nearest(colors: RGB) -> Array:
        closeness = to_cylinder(as_pixels(colors)) @ centers.T - (centers**2).sum(axis=1) / 2
        return (closeness.argmax(axis=1) + 1).astype(np.uint8)

    return ColorTable(nearest, channels=1)(rgb)


def _reference(image: OpenImage, examples: Sequence[Example] = ()) -> RGB:
    """A small image whole; of a slide, a sample of its tissue and the surroundings of examples."""
    slide = image.slide
    if slide.width * slide.height <= MAX_WHOLE_PIXELS:
        return slide.read(slide.bounds())
    around = [Box(int(e.at[0]), int(e.at[1]), 0, 0).grown(SIDE // 2) for e in examples]
    squares = [patch.rgb for patch in image.view.patches]
    squares += [slide.read(box.clipped(slide.bounds())) for box in around]
    if not squares:
        raise HemalumError("no tissue was found")
    return np.vstack(
        [np.pad(rgb, [(0, 0), (0, SIDE - rgb.shape[1]), (0, 0)], "symmetric") for rgb in squares]
    )

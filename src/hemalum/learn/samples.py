"""Going through a dataset's images, for training and for evaluation."""

import hashlib
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import numpy as np

from hemalum.core.arrays import Box
from hemalum.core.errors import HemalumError, UsageError
from hemalum.io.datasets import Sample
from hemalum.pipeline.context import SlideContext
from hemalum.pipeline.job import Run
from hemalum.slides.reader import Slide, open_slide

T = TypeVar("T")

KINDS = ("components", "nuclei", "regions", "cell-types")
_MANY = 4  # from this many images on, the cores take one image each


class TooLittle(HemalumError):
    """The labels do not show every class."""


def require_kind(kind: str) -> None:
    if kind not in KINDS:
        raise UsageError(f"the kind is {kind!r}, but must be one of {', '.join(KINDS)}")


@contextmanager
def viewing(
    sample: Sample, contexts: Mapping[Path, SlideContext] | None = None
) -> Iterator[SlideContext]:
    """Open a sample's image, unless `contexts` has it open. An error names the file at fault."""
    try:
        if contexts and not sample.scene and (context := contexts.get(sample.image.resolve())):
            yield context
        else:
            with open_slide(sample.image, mpp=sample.mpp, scene=sample.scene) as slide:
                yield SlideContext(slide)
    except HemalumError as error:
        if any(str(path) in str(error) for path in (sample.image, *sample.labels)):
            raise
        raise type(error)(f"{sample.image}: {error}") from error


def fingerprint(slide: Slide) -> str:
    """A mark of an image's pixels, which a new name or a lossless copy keeps. It shows nothing."""
    digest = hashlib.blake2b(repr((slide.width, slide.height)).encode(), digest_size=6)
    for x, y in itertools.product((1, 3, 5), repeat=2):
        box = Box(slide.width * x // 6, slide.height * y // 6, 64, 64).clipped(slide.bounds())
        digest.update(slide.read(box).tobytes())
    return digest.hexdigest()


def map_samples(
    function: Callable[[Sample, Run], T], samples: Sequence[Sample], run: Run
) -> Iterator[T]:
    """Each sample's result in order. `function` runs the sample's tiles as it is told."""
    if len(samples) >= _MANY:
        yield from run.map(lambda sample: function(sample, Run(1)), samples)
        return
    for done, sample in enumerate(samples):
        yield function(sample, run.stage(done / len(samples), (done + 1) / len(samples)))


def tile_side(side: int, tiles: int, images: int) -> int:
    """`side`, or less where there are more images than `tiles`, since each gives at least one."""
    return max(192, int(side * min(1, tiles / images) ** 0.5) // 32 * 32)


def spread(items: Sequence[T], count: int) -> list[T]:
    """At most `count` items, from the middles of equal shares."""
    places = np.unique(((np.arange(count) + 0.5) * len(items) / count).astype(int))
    return [items[place] for place in places if len(items)]

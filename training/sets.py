"""The public sets' own files."""

import csv
import zlib
from collections.abc import Callable, Iterable
from pathlib import Path

from hemalum.io.datasets import read_dataset
from hemalum.learn.samples import fingerprint
from hemalum.slides.reader import open_slide


def read_rows(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def is_held_out(group: str) -> bool:
    """A fifth of the breast cancer patients teach no cell types, so that those can be measured."""
    return group.startswith("TCGA") and zlib.crc32(group.encode()) % 5 == 0


def fingerprints(
    folders: Iterable[Path], skipped: Callable[[str], bool] = lambda _: False
) -> tuple[str, ...]:
    """Of the sets' images, so that `evaluate` can tell when it is given one of them."""
    samples = (sample for folder in folders for sample in read_dataset(folder).samples)
    images = (sample.image for sample in samples if not skipped(sample.group))
    return tuple(sorted({fingerprint(open_slide(path)) for path in images}))

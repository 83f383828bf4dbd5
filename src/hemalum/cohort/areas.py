"""What `--within` means for each input of a cohort, settled before any of them is processed."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from hemalum.cohort.inputs import Input
from hemalum.core.errors import HemalumError
from hemalum.io import masks
from hemalum.io.label_folder import LabelFolder
from hemalum.io.ledger import Entry
from hemalum.io.results import printable


def with_areas(
    inputs: Sequence[Input], claimed: Sequence[Entry], entries: Sequence[Entry]
) -> list[tuple[Input, list[Path]]]:
    """Each input, with a dataset's pixel size, and the files that decide its area.

    `claimed` are the inputs' own entries, and `entries` all of the folder's. Where a folder has
    one file for several slides, it could have been drawn on any, so each has a `problem`.
    """
    folder = cache(LabelFolder)
    settled = []
    for item, entry in zip(inputs, claimed, strict=True):
        files = []
        try:
            for spec in map(Path, item.within if entry.fingerprint else ()):
                if spec.is_dir():
                    files.append(folder(spec).file_for(item.path, item.scene))
                    entry.labels.append(printable(files[-1]))
                    item = replace(item, mpp=item.mpp or folder(spec).index.mpp_of(item.path))
                else:
                    files.append(spec)
        except HemalumError as error:
            item = replace(item, problem=item.problem or str(error))
        tables = [masks.class_table_of(f) for f in files if f.suffix.lower() in masks.SUFFIXES]
        settled.append((item, [*files, *filter(None, tables)]))
    users, keys = defaultdict(list), {entry.key for entry in claimed}
    for entry in entries:
        for file in entry.labels:
            users[file].append(entry)
    for index, entry in enumerate(claimed):
        for file, other in ((label, each) for label in entry.labels for each in users[label]):
            # An earlier run's input with the same content is this slide, since copied here.
            distinct = other.fingerprint != entry.fingerprint and Path(other.path).exists()
            if other.path != entry.path and (other.key in keys or distinct):
                problem = (
                    f"{file} is ambiguous: it has the name of {other.path} too; "
                    "put each slide's file in a subfolder named like the slide's, or use a list"
                )
                settled[index] = replace(settled[index][0], problem=problem), settled[index][1]
    return settled

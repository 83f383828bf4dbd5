"""`corrections.geojson`, beside a result: points and areas, each with the class that it gives.

Corrections name places and never ids, so they still hold when the nuclei are found again.
"""

import hashlib
from collections.abc import Sequence
from pathlib import Path

from hemalum.core.errors import HemalumError
from hemalum.io.files import write_bytes
from hemalum.io.marks import Mark, MarkFile
from hemalum.io.results import Record, to_json

CORRECTIONS = "corrections.geojson"
CORRECTED = "corrected.csv"  # made from them: the rows of `nuclei.csv` that they change
EXCLUDED = "Ignore*"
# The least and the most grade that each call leaves a cell.
CALLS = {"Positive": (1, 3), "Negative": (0, 0), "1+": (1, 1), "2+": (2, 2), "3+": (3, 3)}


class CorrectionFile(MarkFile):
    """A result's corrections as read, the earliest first. With no file, `path` is None."""

    def __init__(self, folder: Path, record: Record) -> None:
        self.place = folder / CORRECTIONS
        super().__init__(self.place if self.place.exists() else None)
        counts = hashlib.sha256(to_json(record["counts"])).hexdigest()[:16]
        now = {"image": record["fingerprint"], "scene": record["scene"], "counts": counts}
        then = now | self.collection  # a file from another program is taken to be of this result
        if any(then[key] != now[key] for key in ("image", "scene")):
            raise HemalumError(f"{self.place} is of another image; move it away or delete it")
        #: Whether a later run has given other counts than their author saw.
        self.is_redone = then["counts"] != counts
        self.collection |= now

    def write(self, marks: Sequence[Mark]) -> None:
        write_bytes(self.place, self.as_geojson(marks))

"""The cells whose types were corrected in a review, as a dataset to train cell types on."""

from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from hemalum.core.arrays import Array, Mask
from hemalum.core.errors import HemalumError
from hemalum.io.cell_arrays import CELL_ARRAYS, read_cell_arrays
from hemalum.io.corrections import CORRECTIONS, CorrectionFile
from hemalum.io.datasets import Dataset, Sample
from hemalum.io.ledger import Ledger
from hemalum.io.nucleus_files import plain_classes
from hemalum.io.results import Record
from hemalum.io.summary import read_results
from hemalum.io.tables import write_table
from hemalum.review.cells import Corrector

POINTS = "taught.csv"  # beside the corrections, the points that a model was last given
MOST = 2000  # corrected cells of one image
LEAST_LEFT = 30  # uncorrected cells of each type
NOTE = (
    "Uncorrected cells near the corrected ones were taken to be right, "
    "so a held-out score is no measure of accuracy."
)


def corrected_dataset(
    ledger: Ledger, *, mpp: float | None = None, moved: dict[str, Path] | None = None
) -> Dataset:
    """Each input with a corrected type. `moved` gives the images of some results by name."""
    samples = []
    for record in read_results(ledger):
        folder = ledger.folder / record["name"]
        if CELL_ARRAYS in record.get("files", ()) and (folder / CORRECTIONS).exists():
            image = (moved or {}).get(folder.name, Path(record["path"]))
            if _write_points(folder, record):
                size, points = mpp or record["settings"]["mpp"], folder / POINTS
                samples.append(
                    Sample(
                        folder.name, image, str(image), size, points=points, scene=record["scene"]
                    )
                )
    if not samples:
        raise HemalumError(f"{ledger.folder}: no cell's type is corrected yet")
    return Dataset(ledger.folder, tuple(samples), {}, (NOTE,))


def taught_rows(xy: Array, types: Array, typed: Mask, kept: Mask) -> Array:
    """The cells that a person typed, and of each type the nearest that they left alone.

    Corrections alone would show only a model's mistakes, and perhaps only one type.
    """
    own = np.flatnonzero(typed & kept)
    own = own[:: len(own) // MOST + 1]
    others = np.flatnonzero(~typed & kept)
    others = others[np.argsort(KDTree(xy[own]).query(xy[others])[0], kind="stable")]
    count = max(LEAST_LEFT, len(own))
    return np.concatenate([own, *(others[types[others] == n][:count] for n in np.unique(types))])


def _write_points(folder: Path, record: Record) -> bool:
    corrections = CorrectionFile(folder, record)
    corrector = Corrector(read_cell_arrays(folder), record)
    now, points = corrector.corrected(corrections.marks), corrector.cells.points
    if not (now.typed & ~now.excluded).any():
        return False
    xy = np.column_stack([points.x, points.y]).astype(float).round(2)
    rows = taught_rows(xy, now.type_index, now.typed, ~now.excluded)
    names = [name for name, _ in plain_classes(corrector.counting.types)]
    pairs = zip(xy[rows].tolist(), now.type_index[rows].tolist(), strict=True)
    write_table(folder / POINTS, [{"x": x, "y": y, "class": names[n]} for (x, y), n in pairs])
    return True

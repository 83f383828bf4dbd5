"""A folder's records with their corrections applied. The run's own files are never changed."""

import hashlib
from contextlib import suppress
from pathlib import Path

import numpy as np
import orjson

from hemalum.core.cells import CellTable
from hemalum.core.errors import HemalumError
from hemalum.io.cell_arrays import CELL_ARRAYS, read_cell_arrays
from hemalum.io.corrections import CORRECTED, CORRECTIONS, CorrectionFile
from hemalum.io.files import write_bytes
from hemalum.io.ledger import Ledger
from hemalum.io.nucleus_files import table_text
from hemalum.io.results import PAGE, Record, printable, to_json
from hemalum.io.summary import read_results
from hemalum.review.cells import Corrected, Corrector
from hemalum.review.recount import changed_rows, recount

REVIEWED = "reviewed.json"  # the keys of `result.json` that the corrections change
REDONE = "The result has changed since its review; the corrections were applied to the new one."


def reviewed_results(ledger: Ledger) -> list[Record]:
    """`read_results`, after each input's corrections."""
    return read_results(ledger, reviewed)


def reviewed(folder: Path, record: Record) -> Record:
    """An input's record after its corrections. They are counted again only if either changed."""
    if CELL_ARRAYS not in record["files"]:
        return record
    unreviewed = record | {"figures": record["figures"] | {"reviewed": False}}
    try:
        if (folder / CORRECTIONS).exists():
            return record | (saved_changes(folder, record) or _changes(folder, record))
    except (HemalumError, OSError) as error:
        cause = printable(str(error)).rstrip(".")
        unreviewed["checks"] = [*record["checks"], f"The corrections were not applied: {cause}."]
    if (folder / REVIEWED).exists():
        for name in (PAGE, CORRECTED, REVIEWED):
            (folder / name).unlink(missing_ok=True)
    return unreviewed


def saved_changes(folder: Path, record: Record) -> Record | None:
    """What the corrections change in a record, if that was worked out since either changed."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        saved = orjson.loads((folder / REVIEWED).read_bytes())
        basis = _basis(record, (folder / CORRECTIONS).read_bytes())
        if saved["basis"] == basis and (folder / CORRECTED).exists():
            return saved
    return None


def _basis(record: Record, corrections: bytes) -> str:
    run = to_json([record[key] for key in ("request", "sources", "figures")])
    return hashlib.sha256(run + corrections).hexdigest()


def _changes(folder: Path, record: Record) -> Record:
    corrections = CorrectionFile(folder, record)
    corrector = Corrector(read_cell_arrays(folder), record)
    now = corrector.corrected(corrections.marks)
    changes: Record = recount(corrector, now) | {"basis": _basis(record, corrections.data)}
    if corrections.is_redone:
        changes["checks"].append(REDONE)
    (folder / PAGE).unlink(missing_ok=True)  # so that it is written again
    write_bytes(folder / CORRECTED, b"".join(table_text(_changed_cells(corrector, now))))
    write_bytes(folder / REVIEWED, to_json(changes))
    return changes


def _changed_cells(corrector: Corrector, now: Corrected) -> CellTable:
    """The rows of `nuclei.csv` that no longer hold, as they are now."""
    points, counting = corrector.cells.points, corrector.counting
    differs = now.counted != corrector.corrected(()).counted
    rows = np.union1d(changed_rows(corrector.cells, now), np.flatnonzero(differs))
    table = CellTable.of(id=rows + 1, x=points.x[rows], y=points.y[rows])
    if counting.marker:
        table = table.with_columns(grade=now.grade[rows])
        table = table.with_category("class", table.grade.clip(0, 1), ("negative", "positive"))
    table = table.with_category("type", now.type_index[rows], counting.types)
    return table.with_columns(counted=now.counted[rows], excluded=now.excluded[rows])

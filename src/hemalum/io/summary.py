"""The tables of a results folder, made from its inputs' records."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from hemalum.io.folder_tables import renamed, write_folder_table
from hemalum.io.ledger import Ledger
from hemalum.io.results import CHECK, Record, read_record

HEAD = ("name", "path", "status", "message", "flag", "width", "height", "mpp", "mpp_source")
UNFINISHED = "not finished: its run was stopped, or its results were removed; run it again"


def read_results(
    ledger: Ledger, amend: Callable[[Path, Record], Record] = lambda _, record: record
) -> list[Record]:
    """Each input's record, with `status`, `message`, `flag` and its list's `columns` added.

    An input that failed has no figures, even if results of an earlier request are still there.
    `amend` may change the record in an input's folder first.
    """
    records = []
    for entry in ledger.entries:
        record = None if entry.failure else read_record(ledger.folder / entry.name)
        if record and record["request"] == entry.request:
            record = amend(ledger.folder / entry.name, record)
            record |= {"status": "ok", "message": " ".join(record["checks"])}
        else:
            record = {"status": "failed", "message": entry.failure or UNFINISHED, "figures": {}}
        place = {"name": entry.name, "path": entry.path, "scene": entry.scene}
        records.append(record | place | {"columns": entry.columns})
    _flag_odd_ones([record for record in records if record["status"] == "ok"])
    for record in records:
        record["flag"] = CHECK if record["status"] == "ok" and record["message"] else ""
    return records


def _flag_odd_ones(records: Sequence[Record]) -> None:
    """Say where a row cannot be compared with most others, as after a rerun of only some inputs."""
    odd = defaultdict(list)
    for key in (
        "model",
        "compartment",
        "positive_cut",
        "grade_cuts",
        "method",
        "target",
        "selected_classes",
        "margin",
        "cells",
    ):
        values = [record["settings"].get(key, record.get(key)) for record in records]
        if key == "cells":  # the same, whether they were asked for or are the marker's own
            values = [record.get("counting", {}).get("chosen") for record in records]
        # A model is the same under any file name, and a class in any letter case.
        kinds = [str(v["sha256"] if isinstance(v, dict) else v).casefold() for v in values]
        for usual, _ in Counter(kinds).most_common(1):
            for index in (n for n, kind in enumerate(kinds) if kind != usual):
                odd[index].append(key.replace("_", " "))
    for index, keys in odd.items():
        note = f"It differs from most rows here in its {' and '.join(keys)}."
        records[index]["message"] = f"{records[index]['message']} {note}".lstrip()


def write_summary(ledger: Ledger, records: Sequence[Record]) -> None:
    """Write `summary.csv`, and the tables of pieces, annotations and zones that have rows."""
    figures = [*_keys([record["figures"] for record in records]), *ledger.columns]
    head = [*HEAD, *(["scene"] if any(record["scene"] for record in records) else [])]
    ours = list(dict.fromkeys([*head, *figures]))
    rows = [
        {key: record.get(key) for key in head}
        | record["figures"]
        | renamed(record["columns"], ours)
        for record in records
    ]
    write_folder_table(ledger, "summary.csv", rows, list(dict.fromkeys([*ours, *_keys(rows)])))
    for part in ("pieces", "annotations", "zones"):
        rows = [
            {"name": record["name"]} | row for record in records for row in record.get(part, ())
        ]
        write_folder_table(ledger, f"{part}.csv", rows)


def _keys(rows: Sequence[dict[str, Any]]) -> list[str]:
    return [key for row in rows for key in row]

"""`DIR/report.html`, and a page for each input."""

from collections.abc import Sequence
from pathlib import Path

from hemalum.io.ledger import TABLES
from hemalum.io.results import METHODS, PAGE, Record
from hemalum.report.charts import distributions, stain_chart
from hemalum.report.figures import columns_of, is_array
from hemalum.report.pages import write_page
from hemalum.study.groups import Groups

MAX_INLINE = 8  # inputs shown in full on the main page, which must stay quick with a thousand
MAX_LIST_COLUMNS = 6


def write_report(
    folder: Path, command: str, records: Sequence[Record], groups: Groups | None = None
) -> None:
    """Write the main page, and the pages of inputs that are new or redone."""
    ranked = sorted(records, key=lambda record: (record["status"] == "ok", not record["message"]))
    done = [record for record in ranked if record["status"] == "ok"]
    for record in done:
        page = folder / record["name"] / PAGE
        if not page.exists():
            write_page(page, "input.html", record=record, folder=folder)
    # On a tissue array the cores are the cases.
    cases = [
        case
        for record in done
        for case in (record["pieces"] if is_array(record) else [record["figures"]])
        if case.get("status") != "missing"
    ]
    figures = columns_of([record["figures"] for record in done])
    counted = {record["figures"].get("counted") for record in done}
    alike = counted.pop() if len(counted) == 1 else None  # said once, and not in every row
    write_page(
        folder / PAGE,
        "cohort.html",
        folder=folder,
        command=command,
        records=ranked,
        done=done,
        groups=groups,
        inline=done[:MAX_INLINE],
        counted=alike,
        figures=[key for key in figures if not (alike and key == "counted")],
        tables=[name for name in (*TABLES, METHODS) if (folder / name).exists()],
        listed=list({key: None for each in records for key in each["columns"]})[:MAX_LIST_COLUMNS],
        charts=[
            chart
            for chart in (stain_chart(done), *distributions(groups.rows if groups else cases))
            if chart
        ],
    )

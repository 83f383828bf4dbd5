"""The demo's page: its results beside their known answers."""

from pathlib import Path

from hemalum.io.ledger import read_ledger
from hemalum.io.results import PAGE
from hemalum.io.summary import read_results
from hemalum.report.pages import write_page


def write_demo_report(folder: Path, truths: dict[str, str]) -> None:
    """`truths` has the known answer for the results in each of its folders."""
    parts = [
        (name, ledger.command, truth, record)
        for name, truth in truths.items()
        if (ledger := read_ledger(folder / name))
        for record in read_results(ledger)
    ]
    write_page(folder / PAGE, "demo.html", folder=folder, parts=parts)

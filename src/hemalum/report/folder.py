"""The one place where the tables and pages of a whole results folder are written."""

from hemalum.io.ledger import Ledger
from hemalum.io.results import Record
from hemalum.io.summary import read_results, write_summary
from hemalum.report.cohort import write_report


def write_folder(ledger: Ledger) -> list[Record]:
    """Make everything that covers all inputs from their records, while the folder is held.

    It needs only the ledger, so it serves after a run and after a review alike.
    """
    records = read_results(ledger)
    write_summary(ledger, records)
    write_report(ledger.folder, ledger.command, records)
    return records

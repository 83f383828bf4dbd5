"""The one place where the tables and pages of a whole results folder are written."""

from hemalum.io.exports import refresh_parquet
from hemalum.io.folder_tables import write_folder_table
from hemalum.io.ledger import Ledger
from hemalum.io.results import Record
from hemalum.io.summary import write_summary
from hemalum.report.cohort import write_report
from hemalum.report.methods import write_methods
from hemalum.review.records import reviewed_results
from hemalum.study.groups import Groups, pool_groups


def write_folder(ledger: Ledger) -> tuple[list[Record], Groups | None]:
    """Make everything that covers all inputs from their records, while the folder is held.

    It needs only the ledger, so it serves after a run and after a review alike.
    """
    records, column = reviewed_results(ledger), ledger.options.get("group")
    write_summary(ledger, records)
    groups = pool_groups(records, column) if column else None
    write_folder_table(ledger, "groups.csv", groups.rows if groups else [])
    write_folder_table(ledger, "group_zones.csv", groups.zones if groups else [])
    write_methods(ledger.folder, records, column)
    for record in records if ledger.options.get("parquet") else ():
        if record["status"] == "ok":
            refresh_parquet(ledger.folder / record["name"])
    write_report(ledger.folder, ledger.command, records, groups)
    return records, groups

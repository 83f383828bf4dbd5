"""Repeat the nucleus-separation study on the public sets in HEMALUM_DATA."""

import argparse
import os
from pathlib import Path

import pandas as pd
from threadpoolctl import threadpool_limits

from experiments.separation.cost import timings
from experiments.separation.figures import error_boxes, time_lines
from experiments.separation.study import count_errors
from experiments.separation.tables import GROUP, comparisons, rates


def run(data: Path, output: Path, *, reduced: bool) -> pd.DataFrame:
    """Write the tables and figures, and return the table of rates."""
    with threadpool_limits(1):
        images = pd.DataFrame(count_errors(data, reduced=reduced))
        times = pd.DataFrame(timings(reduced=reduced))
    tables = {
        "images": images,
        "rates": rates(images, GROUP),
        "rates-by-set": rates(images, ["set", "nuclei"]),
        "tests": pd.DataFrame(comparisons(images)),
    }
    output.mkdir(parents=True, exist_ok=True)
    for name, table in {**tables, "time": times}.items():
        table.to_csv(output / f"separation-{name}.csv", index=False)
    error_boxes(images).savefig(output / "separation-errors.png")
    time_lines(times).savefig(output / "separation-time.png")
    return tables["rates"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--reduced", action="store_true", help="two images of one set")
    parser.add_argument("-o", type=Path, default=Path("build/experiments"), metavar="DIR")
    options = parser.parse_args()
    if not os.environ.get("HEMALUM_DATA"):
        parser.error("set HEMALUM_DATA to the folder of the public sets")
    table = run(Path(os.environ["HEMALUM_DATA"]), options.o, reduced=options.reduced)
    print(table.filter(regex="^(stain|nuclei|pipeline)$|_percent$").to_string(index=False))


if __name__ == "__main__":
    main()

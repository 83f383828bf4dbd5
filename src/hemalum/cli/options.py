"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option


def _decimal(text: str) -> float:
    """A number with a decimal point or comma."""
    try:
        return float(text.replace(",", "."))
    except ValueError:
        raise BadParameter(f"{text!r} is not a number, such as 0.25") from None


Inputs = Annotated[
    list[str],
    Argument(metavar="INPUT", help="Images, slides, folders, or CSV lists with a path column."),
]
Output = Annotated[Path, Option("--output", "-o", metavar="DIR", help="The results folder.")]
Mpp = Annotated[
    float | None,
    Option("--mpp", metavar="MICRONS", parser=_decimal, help="Pixel size, in place of the file's."),
]
Within = Annotated[
    list[str] | None,
    Option(
        "--within",
        metavar="PATH",
        help="Count only inside annotations, a mask, a folder of those, or a model; repeatable.",
    ),
]
Classes = Annotated[
    list[str] | None,
    Option(
        "--class",
        metavar="NAME",
        help="A class of --within to count; repeatable. Default: the only one, or Tumor.",
    ),
]
Workers = Annotated[
    int | None, Option("--workers", min=1, metavar="N", help="Cores to use. Default: all.")
]
Scheduler = Annotated[
    str | None, Option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")
]
Tma = Annotated[
    bool, Option("--tma", help="A tissue array: name cores by grid position, and pool nothing.")
]
Group = Annotated[
    str | None,
    Option(metavar="COLUMN", help="Pool by this column of the list or map, into groups.csv."),
]
Margin = Annotated[
    float | None,
    Option(
        metavar="MICRONS",
        parser=_decimal,
        help="Also measure the tumor's core, and a band this wide on each side of its edge.",
    ),
]
Parquet = Annotated[bool, Option("--parquet", help="Also write nuclei.parquet.")]
TmaMap = Annotated[
    Path | None,
    Option("--tma-map", metavar="CSV", help="Join this map to the cores; implies --tma."),
]

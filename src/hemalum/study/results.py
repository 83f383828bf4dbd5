"""`load_results`: a results folder as tables."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from hemalum.core.arrays import Array
from hemalum.core.errors import HemalumError, UsageError
from hemalum.io import exports
from hemalum.io.corrections import CORRECTED
from hemalum.io.folder_tables import renamed
from hemalum.io.ledger import read_ledger
from hemalum.io.results import read_record
from hemalum.io.tables import Table, read_table

if TYPE_CHECKING:
    import pandas as pd

# Text even where it is empty or looks like a number.
WORDS = {"name", "path", "message", "flag", "group", "annotation", "class", "category"}
WORDS |= {"her2", "her2_near"}
_NUMBER = re.compile(r"-?(0|[1-9]\d*)([.,]\d+)?([eE][+-]?\d+)?")  # so not 007


class Results:
    """A results folder. Each table is a pandas table that is read on first use.

    `name`, `group` and the columns that came from a list are text, so `007` stays `007`.
    """

    def __init__(self, folder: Path, columns: Sequence[str] | None = None) -> None:
        #: The folder that was loaded.
        self.folder = folder
        self._columns = columns
        ledger = read_ledger(folder)
        self._listed = {entry.name: entry.columns for entry in ledger.entries} if ledger else {}

    @cached_property
    def summary(self) -> "pd.DataFrame":
        """A row for each input, failed ones too, as in `summary.csv`."""
        return self._table("summary")

    @cached_property
    def pieces(self) -> "pd.DataFrame":
        """A row for each piece of tissue, or each core."""
        return self._table("pieces")

    @cached_property
    def annotations(self) -> "pd.DataFrame":
        """A row for each class and annotation of `--within`; empty without it."""
        return self._table("annotations")

    @cached_property
    def groups(self) -> "pd.DataFrame":
        """A row for each group of `--group`; empty without it."""
        return self._table("groups")

    @cached_property
    def zones(self) -> "pd.DataFrame":
        """A row for each zone of `--margin`; empty without it."""
        return self._table("zones")

    @cached_property
    def nuclei(self) -> "pd.DataFrame":
        """The nuclei of every input that succeeded, under the input's `name`."""
        return _joined(list(self.iter_nuclei()), self.folder)

    def iter_nuclei(self) -> Iterator["pd.DataFrame"]:
        """`nuclei` for one input at a time, for a cohort too large for memory."""
        return self._each(self._columns)

    def to_anndata(self) -> Any:
        """An `AnnData` of `nuclei`, for scanpy and squidpy. It needs `hemalum[anndata]`.

        `X` has the measurements that every nucleus has. `obs` has the other columns, and those of
        the list and an array's map. `obsm["spatial"]` is each centroid in µm, on its own slide.
        """
        exports.require_extra("anndata")
        nuclei = self._with_listed(_joined(self._exported("x", "y"), self.folder))
        inputs = self.summary.set_index("name").loc[nuclei["name"].cat.categories]
        for name, source in inputs["mpp_source"].drop_duplicates().items():
            exports.warn_unless_known(name, source)
        return exports.to_anndata(nuclei, inputs["mpp"].to_numpy(float)[nuclei["name"].cat.codes])

    def to_geopandas(self) -> Any:
        """A `GeoDataFrame` of `nuclei` with their outlines. It needs `hemalum[geopandas]`.

        Outlines are in full-resolution pixels, as `x` and `y` are, each on its own slide.
        """
        exports.require_extra("geopandas")
        tables = self._exported()
        rings = [ring for table in tables if len(table) for ring in self._outlines(table)]
        return exports.to_geopandas(self._with_listed(_joined(tables, self.folder)), rings)

    def __repr__(self) -> str:
        return f"<Results {self.folder}: {len(self._names)} of {len(self.summary)} inputs done>"

    @cached_property
    def _names(self) -> list[str]:
        return self.summary["name"][self.summary["status"] == "ok"].tolist()

    def _table(self, name: str) -> "pd.DataFrame":
        import pandas as pd

        path = self.folder / f"{name}.csv"
        if not path.exists():
            return pd.DataFrame()
        table = read_table(path, "group" if name == "groups" else "name")
        listed = {key for columns in self._listed.values() for key in columns}
        listed = {f"list_{key}" if f"list_{key}" in table else key for key in listed}
        words = WORDS | listed if name in ("summary", "groups") else WORDS
        return pd.DataFrame({key: _column(table, key, key in words) for key in table.columns})

    def _each(self, columns: Collection[str] | None) -> Iterator["pd.DataFrame"]:
        import pandas as pd

        if "nuclei" not in self.summary:
            raise UsageError(f"{self.folder} has no nuclei; those come from nuclei and score")
        paths = {name: self.folder / name / exports.CSV for name in self._names}
        if gone := [path for path in paths.values() if not path.is_file()]:
            raise HemalumError(f"{gone[0]} is gone; run its input again")
        if columns and paths:
            known = {key: None for path in paths.values() for key in exports.nucleus_columns(path)}
            if unknown := [key for key in columns if key not in (*known, "name")]:
                raise UsageError(f"no column {unknown[0]!r}; choose from {', '.join(known)}")
        for name, path in paths.items():
            table = exports.read_nuclei(path, columns)
            if (corrected := path.with_name(CORRECTED)).exists():
                table = _overruled(table, exports.read_nuclei(corrected))
            table.insert(0, "name", pd.Categorical.from_codes(np.zeros(len(table), "i1"), [name]))
            yield table

    def _outlines(self, table: "pd.DataFrame") -> list[Array]:
        path = self.folder / table["name"].iloc[0] / exports.GEOJSON
        try:
            rings = dict(exports.read_outlines(path))
            return [rings[number] for number in table["id"]]
        except (OSError, ValueError, LookupError) as error:
            raise HemalumError(f"{path} is gone, or is not as hemalum wrote it") from error

    @cached_property
    def _maps(self) -> dict[str, dict[str, dict[str, str]]]:
        """Each core's columns in its array's map, for the inputs that have one."""
        records = {name: read_record(self.folder / name) or {} for name in self._names}
        arrays = {name: each.get("settings", {}).get("tma") for name, each in records.items()}
        return {name: tma["map"]["cores"] for name, tma in arrays.items() if tma and tma["map"]}

    def _exported(self, *needed: str) -> list["pd.DataFrame"]:
        needed += ("piece",) * bool(self._maps)
        return list(self._each(None if self._columns is None else [*self._columns, *needed]))

    def _with_listed(self, nuclei: "pd.DataFrame") -> "pd.DataFrame":
        import pandas as pd

        pieces = nuclei["piece"].astype(str) if self._maps else pd.Series("", nuclei.index)
        codes, cases = pd.MultiIndex.from_arrays([nuclei["name"], pieces]).factorize()
        rows = [
            self._listed.get(name, {}) | self._maps.get(name, {}).get(piece, {})
            for name, piece in cases
        ]
        table = pd.DataFrame([renamed(row, nuclei.columns) for row in rows])
        listed = table.astype("category").take(codes)
        return nuclei.assign(**{key: column.array for key, column in listed.items()})


def load_results(
    folder: str | os.PathLike[str], *, columns: Sequence[str] | None = None
) -> Results:
    """Open the results folder of a command, for a cohort's tables and cells.

    Parameters
    ----------
    folder
        The command's `-o` folder.
    columns
        The only columns of `nuclei.csv` to hold, beside `name` and `id`; all by default.
    """
    folder = Path(folder).expanduser()
    if not (folder / "summary.csv").is_file():
        raise HemalumError(f"{folder} is not a results folder: it has no summary.csv")
    return Results(folder, [columns] if isinstance(columns, str) else columns)


def _column(table: Table, key: str, is_text: bool) -> Any:
    cells = table.text(key)
    filled = {cell for cell in cells if cell}
    if filled and not is_text and filled <= {"True", "False"}:
        return [cell == "True" if cell else None for cell in cells]
    if is_text or not all(map(_NUMBER.fullmatch, filled)):
        return [cell or None for cell in cells]
    whole = all(cell.lstrip("-").isdecimal() for cell in cells)
    return np.array(table.numbers(key), np.int64 if whole else np.float64)


def _overruled(nuclei: "pd.DataFrame", corrected: "pd.DataFrame") -> "pd.DataFrame":
    """Nuclei as a review left them: without the excluded, and with their new types and calls."""
    nuclei, corrected = nuclei.set_index("id"), corrected.set_index("id")
    for name in corrected.columns.intersection(nuclei.columns).difference(["x", "y"]):
        is_word = nuclei[name].dtype == "category"
        column = nuclei[name].astype(object) if is_word else nuclei[name].copy()
        new = corrected[name].dropna()
        new = new[new.index.isin(column.index)]
        column.loc[new.index] = new.astype(column.dtype)
        nuclei[name] = column.astype("category") if is_word else column
    return nuclei.drop(corrected.index[corrected["excluded"].astype(bool)]).reset_index()


def _joined(tables: list["pd.DataFrame"], folder: Path) -> "pd.DataFrame":
    """Inputs differ in their columns, as H&E and IHC do. What one lacks is missing there."""
    import pandas as pd

    if not tables:
        raise HemalumError(f"no input in {folder} succeeded, so there are no nuclei")
    tables = [table for table in tables if len(table)] or tables[:1]  # no rows give no types
    for key in ("name", *exports.WORDS):  # categories that differ would be joined as text
        having = [table for table in tables if key in table]
        words = pd.CategoricalDtype([*{w: None for t in having for w in t[key].cat.categories}])
        for table in tables if having else ():
            table[key] = table.get(key, pd.Series(None, table.index, words)).astype(words)
    return pd.concat(tables, ignore_index=True)

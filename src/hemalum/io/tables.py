"""CSV tables as spreadsheets save them, and tables that are safe to open in one."""

import csv
import io
import math
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from hemalum.core.errors import HemalumError
from hemalum.io.files import write_bytes

MAX_BYTES = 256 * 2**20
SEPARATORS = ",;\t"
HEADER_LINES = 50  # how far down, below titles and export details, the header may be

_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_TOTAL = re.compile(r"((grand )?totals?|sum|summe|gesamt)(:.*| \(.*\))?", re.IGNORECASE)
_FORMULA = re.compile(r"\s*[=+\-@].", re.DOTALL)

Lines = list[tuple[int, list[str]]]  # each row's line number and cells


@dataclass(frozen=True)
class Table:
    """A table of text. Columns are looked up in any letter case.

    Cells are trimmed and otherwise as written, so `007` stays `007`.
    """

    path: Path
    columns: tuple[str, ...]
    rows: list[list[str]]
    lines: list[int]  # of each row in the file, from 1
    separator: str

    def __len__(self) -> int:
        return len(self.rows)

    def __contains__(self, column: str) -> bool:
        return column.casefold() in self._places

    def without_total(self) -> "Table":
        """Without a last row that only sums up the others, as people add in a spreadsheet."""
        if len(self.rows) > 1 and _TOTAL.fullmatch(next(filter(None, self.rows[-1]))):
            return replace(self, rows=self.rows[:-1], lines=self.lines[:-1])
        return self

    def records(self, *, without: Sequence[str] = ()) -> list[dict[str, str]]:
        """Each row by its columns' own names, less the columns in `without`."""
        skipped = {name.casefold() for name in without}
        kept = [(i, name) for i, name in enumerate(self.columns) if name.casefold() not in skipped]
        return [{name: row[i] for i, name in kept} for row in self.rows]

    def text(self, column: str, *, required: bool = False) -> list[str]:
        """A column's cells; all empty if the table lacks it. `required` refuses an empty cell."""
        place = self._places.get(column.casefold())
        cells = ["" if place is None else row[place] for row in self.rows]
        if required and "" in cells:
            raise self.error(cells.index(""), f"{column} is empty")
        return cells

    def numbers(self, column: str) -> list[float | None]:
        """A column's numbers, with a decimal point or comma; None where a cell is blank."""
        cells = enumerate(self.text(column))
        return [None if is_blank(cell) else self._number(row, column, cell) for row, cell in cells]

    def category(self, row: int, column: str, cell: str, scale: Sequence[str]) -> int | None:
        """A cell's place in `scale`, or None if it is blank."""

        def bare(word: str) -> str:  # a spreadsheet may save 2 as 2.0, and people type 2 for 2+
            return re.sub(r"[.,]0+$|[ _+-]", "", word.casefold())

        places = {bare(word): place for place, word in enumerate(scale)}
        if is_blank(cell) or cell in ("-", "–"):
            return None
        if bare(cell) not in places:
            raise self.error(row, f"{column} is {cell!r}, but must be one of {', '.join(scale)}")
        return places[bare(cell)]

    def positive_numbers(self, column: str) -> list[float | None]:
        """As `numbers`, for a column of sizes."""
        values = self.numbers(column)
        for row, value in enumerate(values):
            if value is not None and value <= 0:
                raise self.error(row, f"{column} is {value:g}, but must be above 0")
        return values

    def required_numbers(self, column: str) -> list[float]:
        """As `numbers`, for a column that may have no empty cell."""
        cells = enumerate(self.text(column, required=True))
        return [self._number(row, column, cell) for row, cell in cells]

    def error(self, row: int, cause: str) -> HemalumError:
        """An error that names the file and the line of a row."""
        return HemalumError(f"{self.path}, line {self.lines[row]}: {cause}")

    @cached_property
    def _places(self) -> dict[str, int]:
        return {name.casefold(): place for place, name in enumerate(self.columns)}

    @cached_property
    def _decimal_marks(self) -> set[str]:
        """The marks that this file's plain numbers use, or else the one its separator implies."""
        cells = {cell for row in self.rows for cell in row}
        plain = "".join(c for c in cells if _NUMBER.fullmatch(c) and not _THOUSANDS.fullmatch(c))
        return {mark for mark in ".," if mark in plain} or {"," if self.separator == ";" else "."}

    def _number(self, row: int, column: str, cell: str) -> float:
        value = float(cell.replace(",", ".")) if _NUMBER.fullmatch(cell) else math.nan
        if not math.isfinite(value):
            raise self.error(row, f"{column} is {cell!r}, which is not a number")
        if _THOUSANDS.fullmatch(cell):
            mark = cell[-4]
            if mark not in self._decimal_marks:
                raise self.error(
                    row,
                    f"{column} is {cell!r}, which could be {value:g} or {cell.replace(mark, '')}; "
                    f"write {cell}0 or {cell.replace(mark, '')}",
                )
        return value


def is_blank(cell: str) -> bool:
    """Whether a cell is empty, or says so as R, pandas and people do."""
    return cell.casefold() in ("", "na", "n/a", "nan")


def read_table(path: str | os.PathLike[str], *required: str) -> Table:
    """Read a CSV file whose header has all the `required` columns.

    Commas, semicolons and tabs all separate. Titles above the header, empty rows, empty columns
    and a byte-order mark are passed over. Without `required`, the header is the first row that
    is as full as any near the top.
    """
    path = Path(path)
    wanted = {name.casefold() for name in required}
    readings = []
    for separator, lines in _readings(path):
        top = [[cell.casefold() for cell in cells if cell] for _, cells in lines[:HEADER_LINES]]
        fullest = max(map(len, top), default=0)
        for start, names in enumerate(top):
            if wanted <= set(names) and (wanted or len(names) == fullest):
                # In a list of one column, only the rows can tell a separator from a file name.
                spilled = sum(len(cells) > len(lines[start][1]) for _, cells in lines[start:])
                readings.append(((-len(names), spilled), separator, lines[start:]))
                break
    if not readings:
        needed = f" with the column{'s' * (len(required) > 1)} {', '.join(required)}"
        raise HemalumError(f"{path}: found no header row{needed if required else ''}")
    _, separator, lines = min(readings, key=lambda reading: reading[0])
    return _table(path, separator, lines)


def read_grid(path: str | os.PathLike[str]) -> list[list[str]]:
    """Read a CSV file with no header, such as a map, as equally long rows. Empty rows stay."""
    readings = [[cells for _, cells in lines] for _, lines in _readings(Path(path))]
    rows = max(readings, key=lambda rows: sum(map(len, rows)))
    while rows and not any(rows[-1]):
        rows.pop()
    width = max((i + 1 for row in rows for i, cell in enumerate(row) if cell), default=0)
    if width * len(rows) > MAX_BYTES // 8:
        raise HemalumError(f"{path}: {len(rows)} rows of {width} cells are too many")
    return [(row + [""] * width)[:width] for row in rows]


def write_table(
    path: str | os.PathLike[str],
    rows: Iterable[Mapping[str, Any]],
    columns: Sequence[str] | None = None,
) -> None:
    """Write rows as UTF-8 CSV, whole or not at all.

    `columns` defaults to every key, in order of first appearance. None, NaN and missing keys are
    empty cells. Text that a spreadsheet would run as a formula gets a leading apostrophe, which
    `read_table` takes off again.
    """
    if columns is None:
        rows = list(rows)
        columns = list({name: None for row in rows for name in row})
    write_bytes(Path(path), csv_bytes(rows, columns))


def csv_bytes(rows: Iterable[Mapping[str, Any]], columns: Sequence[str]) -> bytes:
    """What `write_table` writes."""
    lines = (columns, *([row.get(name) for name in columns] for row in rows))
    text = "".join(",".join(map(csv_cell, cells)) + "\n" for cells in lines)
    return text.encode(errors="backslashreplace")


def csv_cell(value: Any) -> str:
    """A value as it stands in a CSV line: quoted where needed, and never a formula."""
    if value is None or value != value:
        return ""
    text = str(value)
    if _FORMULA.match(text) and not _NUMBER.fullmatch(text):
        text = "'" + text
    # The csv module would leave semicolons bare, where many spreadsheets start a new cell.
    return '"' + text.replace('"', '""') + '"' if re.search('[,;\t"\r\n]', text) else text


def _readings(path: Path) -> Iterator[tuple[str, Lines]]:
    """The file's cells under each separator that can parse it."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise HemalumError(f"{path}: larger than the limit of {MAX_BYTES >> 20} MB for a table")
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise HemalumError(f"{path}: not UTF-8 text; save it as 'CSV UTF-8'") from error
    except OSError as error:
        raise HemalumError(f"{path}: {error.strerror}") from error
    present = [separator for separator in SEPARATORS if separator in text]
    absent = [separator for separator in SEPARATORS if separator not in text]
    failures = []
    for separator in present + absent[:1]:
        reader = csv.reader(
            io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True
        )
        lines: Lines = []
        try:
            lines.extend(
                (reader.line_num, [plain_cell(cell) for cell in cells]) for cells in reader
            )
        except csv.Error as error:
            if separator in present or not present:
                failures.append((lines[-1][0] + 1 if lines else 1, str(error)))
        else:
            yield separator, lines
    if len(failures) == max(len(present), 1):
        line, cause = max(failures)
        raise HemalumError(f"{path}, line {line}: check the quotation marks ({cause})")


def plain_cell(cell: str) -> str:
    """A cell as it was before `csv_cell`."""
    cell = cell.strip().strip("\0")
    return cell[1:] if cell[:1] == "'" and _FORMULA.match(cell, 1) else cell


def _table(path: Path, separator: str, lines: Lines) -> Table:
    (header_line, header), *body = [line for line in lines if any(line[1])]
    for line, cells in body:
        if any(cells[len(header) :]):
            raise HemalumError(
                f"{path}, line {line}: more values than the header's {len(header)} columns; "
                f"put quotation marks around a value that contains {separator!r}"
            )
    filled = {place for _, cells in body for place, cell in enumerate(cells) if cell}
    kept = [place for place, name in enumerate(header) if name or place in filled]
    if len(kept) * len(body) > MAX_BYTES // 8:
        raise HemalumError(f"{path}: {len(body)} rows of {len(kept)} cells are too many")
    columns = tuple(header[place] or f"column {place + 1}" for place in kept)
    seen: set[str] = set()
    for name in columns:
        if name.casefold() in seen:
            raise HemalumError(f"{path}, line {header_line}: two columns are named {name!r}")
        seen.add(name.casefold())
    rows = [[cells[place] if place < len(cells) else "" for place in kept] for _, cells in body]
    return Table(path, columns, rows, [line for line, _ in body], separator)

"""The map of a tissue array: what is known of the core at each grid position."""

import re
from dataclasses import dataclass
from pathlib import Path

from hemalum.core.errors import HemalumError
from hemalum.io.tables import Table, read_grid, read_table
from hemalum.tissue.grid import core_name

# The columns that may hold a position, the likeliest first.
POSITION_COLUMNS = (
    *((name,) for name in ("core", "core id", "core_id", "position", "piece")),
    *(("row", name) for name in ("column", "col")),
)
_POSITION = re.compile(r"([A-Za-z]{1,2})[ _-]?0*([1-9]\d{0,2})")


@dataclass(frozen=True)
class CoreMap:
    cores: dict[str, dict[str, str]]  # each position's columns, by names such as `B3`
    shape: tuple[int, int]  # rows, columns

    def leaves_empty(self, name: str) -> bool:
        columns = self.cores.get(name)
        return columns is None or (bool(columns) and not any(columns.values()))


def read_tma_map(path: Path) -> CoreMap:
    """Read a map.

    The file is a table with a `core` column or with `row` and `column`, or a grid of names laid
    out as the array is, with both row letters and column numbers around it or with neither.
    """
    cells = read_grid(path)
    words = {cell.casefold() for row in cells for cell in row}
    keys = [key for key in POSITION_COLUMNS if words >= set(key)]
    cores = _listed(path, keys) if keys else _laid_out(path, cells)
    if not cores:
        raise HemalumError(f"{path}: the map has no cores")
    rows, columns = zip(*map(_place, cores), strict=True)
    return CoreMap(cores, (max(rows), max(columns)))


def _place(name: str) -> tuple[int, int]:
    """The row and column of a position, from 1."""
    letters = name.rstrip("0123456789")
    row = sum((ord(letter) - 64) * 26**power for power, letter in enumerate(letters[::-1]))
    return row, int(name[len(letters) :])


def _listed(path: Path, keys: list[tuple[str, ...]]) -> dict[str, dict[str, str]]:
    """By the first key that holds positions; `core` may just count each patient's cores."""
    errors = []
    for key in keys:
        try:
            return _by_key(read_table(path, *key).without_total(), key)
        except HemalumError as error:
            errors.append(error)
    raise errors[0]


def _by_key(table: Table, key: tuple[str, ...]) -> dict[str, dict[str, str]]:
    cores = {}
    cells = zip(*(table.text(column, required=True) for column in key), strict=True)
    for row, (parts, columns) in enumerate(zip(cells, table.records(without=key), strict=True)):
        cell = " ".join(parts)
        if len(parts) == 2 and parts[0].isdecimal():
            cell = core_name(int(parts[0]) - 1, 0).removesuffix("1") + parts[1]
        if not (match := _POSITION.fullmatch(cell)):
            given = f"{' and '.join(key)} is {' '.join(parts)!r}"
            raise table.error(row, f"{given}, which is not a position such as B3")
        name = match[1].upper() + match[2]
        if name in cores:
            raise table.error(row, f"{name} is listed twice")
        cores[name] = columns
    return cores


def _laid_out(path: Path, cells: list[list[str]]) -> dict[str, dict[str, str]]:
    names = _under_headings(cells)
    if names is None:
        if _may_have_headings(cells):
            raise HemalumError(
                f"{path}: cannot tell where row A begins; put A, B, C before the rows and 1, 2, 3 "
                "above the columns, or name the column of positions `core`"
            )
        names = cells
    return {
        core_name(row, column): {"sample": cell}
        for row, line in enumerate(names)
        for column, cell in enumerate(line)
    }


def _under_headings(cells: list[list[str]]) -> list[list[str]] | None:
    """The cells with a letter before them and a number above. Notes around them are left out."""
    for top, line in enumerate(cells):
        numbered = [place for place, cell in enumerate(line) if cell.isdecimal()]
        if numbered and numbered[0] and _counts_up([line[place] for place in numbered]):
            for left in range(numbered[0]):
                body = [row for row in cells[top + 1 :] if _is_letter(row[left])]
                if body and _counts_up([row[left] for row in body]):
                    return [[row[place] for place in numbered] for row in body]
    return None


def _may_have_headings(cells: list[list[str]]) -> bool:
    """Whether a title, a heading or an empty line may have moved every patient from their place."""
    if not cells or 2 * sum(map(bool, cells[0])) <= max(2, len(cells[0])):
        return True
    columns = [list(column) for column in zip(*cells, strict=True)]
    for line in (cells[0], *columns[:1]):
        if any(len(part) > 1 and _counts_up(part[:3]) for part in (line, line[1:])):
            return True
    words = set(re.findall(r"[a-z]+", " ".join(cells[0]).casefold()))
    headed = any(
        all(map(_POSITION.fullmatch, c[1:])) and not re.search(r"\d", c[0]) for c in columns
    )
    return not any(columns[0]) or (headed and len(cells) > 1) or bool(words & {"row", "column"})


def _is_letter(cell: str) -> bool:
    return bool(re.fullmatch("[A-Za-z]|A[A-Z]", cell))


def _counts_up(cells: list[str]) -> bool:
    """Whether cells read 1, 2, 3 or A, B, C."""
    numbers = all(cell.lstrip("0") == str(n) for n, cell in enumerate(cells, 1))
    return numbers or all(cell.upper() + "1" == core_name(n, 0) for n, cell in enumerate(cells))

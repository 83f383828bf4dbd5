"""The map of a tissue array: what is known of the core at each grid position."""

import re
from dataclasses import dataclass
from pathlib import Path

from hemalum.errors import HemalumError
from hemalum.formats.tables import read_grid, read_table
from hemalum.slides.grid import core_name

POSITION_COLUMNS = ("core", "position", "piece")
_POSITION = re.compile(r"([A-Za-z]{1,2})[ _-]?0*([1-9]\d{0,2})")


@dataclass(frozen=True)
class CoreMap:
    cores: dict[str, dict[str, str]]  # each position's columns, by names such as `B3`
    shape: tuple[int, int]  # rows, columns


def read_tma_map(path: Path) -> CoreMap:
    """Read a map.

    The file is a table with a `core` column, or a grid of names laid out as the array is, with
    or without row letters and column numbers around it.
    """
    cells = read_grid(path)
    words = {cell.casefold() for row in cells for cell in row}
    column = next((name for name in POSITION_COLUMNS if name in words), None)
    cores = _listed(path, column) if column else _laid_out(path, cells)
    if not cores:
        raise HemalumError(f"{path}: the map has no cores")
    rows, columns = zip(*map(_place, cores), strict=True)
    return CoreMap(cores, (max(rows), max(columns)))


def _place(name: str) -> tuple[int, int]:
    """The row and column of a position, from 1."""
    letters = name.rstrip("0123456789")
    row = sum((ord(letter) - 64) * 26**power for power, letter in enumerate(letters[::-1]))
    return row, int(name[len(letters) :])


def _listed(path: Path, column: str) -> dict[str, dict[str, str]]:
    table = read_table(path, column)
    cores = {}
    rows = zip(table.text(column, required=True), table.records(without=[column]), strict=True)
    for row, (cell, columns) in enumerate(rows):
        match = _POSITION.fullmatch(cell)
        if not match:
            raise table.error(row, f"{column} is {cell!r}, which is not a position such as B3")
        name = match[1].upper() + match[2]
        if name in cores:
            raise table.error(row, f"{name} is listed twice")
        cores[name] = columns
    return cores


def _laid_out(path: Path, cells: list[list[str]]) -> dict[str, dict[str, str]]:
    cells = _without_headings(cells)
    # A title or an empty line on top would put every patient one row off.
    if not cells or 2 * sum(map(bool, cells[0])) <= min(2, len(cells[0])):
        raise HemalumError(
            f"{path}: cannot tell where row A begins; put letters before the rows and numbers "
            "above the columns, or list the cores under a `core` column"
        )
    if len(cells) > 2 and any(
        all(_POSITION.fullmatch(row[i]) for row in cells[1:]) and not _POSITION.fullmatch(top)
        for i, top in enumerate(cells[0])
        if top and cells[1][i].upper().replace("0", "") == "A1"
    ):
        raise HemalumError(f"{path}: name the column of positions `core`")
    return {
        core_name(row, column): {"sample": cell}
        for row, line in enumerate(cells)
        for column, cell in enumerate(line)
    }


def _without_headings(cells: list[list[str]]) -> list[list[str]]:
    for top, line in enumerate(cells):
        body = cells[top + 1 :]
        numbered = line[1:] == [str(number) for number in range(1, len(line))]
        lettered = all(row[0].upper() + "1" == core_name(n, 0) for n, row in enumerate(body))
        if numbered and lettered and body:
            return [row[1:] for row in body]
    return cells

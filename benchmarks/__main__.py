"""Time the product beside its peers, and print Markdown: `python -m benchmarks [ROW ...]`."""

import argparse
import os
import platform
import re
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

import psutil

from benchmarks.rows import ROWS, STAGES, Row
from benchmarks.runs import LOG, on_slide, stages
from benchmarks.timing import RunError
from hemalum.cohort.own_process import THREAD_VARIABLES


def main() -> None:
    names = [*ROWS, "stages"]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"default all: {', '.join(names)}")
    chosen = parser.parse_args().rows or names
    if unknown := set(chosen) - set(names):
        parser.error(f"no row named {', '.join(sorted(unknown))}")
    os.environ.update(dict.fromkeys(THREAD_VARIABLES, "1"))  # the peers get one core too
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode

    targets, parts, failed = [], [], []
    for name in chosen:
        try:
            if name == "stages":
                parts = stage_lines()
            else:
                targets.append(target_line(name, ROWS[name]))
        except RunError as error:
            print(error, file=sys.stderr)
            failed.append(name)
    print(f"{hardware()}\n")
    print_table(("row", "what", "measured", "target", "met"), targets)
    print_table(
        ("run", "cores", "mm²", "CPU s", "wall s", "peak GB", "mm² per CPU s"),
        [(r.what, str(r.cores), *map(figure, (*r[2:], r.rate))) for r in LOG],
    )
    print_table(("stage of `nuclei`", "CPU ms per mm²", "floor", "the floor is"), parts)
    if failed:
        sys.exit(f"These rows failed: {', '.join(failed)}")


def target_line(name: str, row: Row) -> tuple[str, ...]:
    value, target, met = row.measure(), "", ""
    if row.least is not None:
        target, met = f"at least {row.least:g}{row.unit}", "yes" if value >= row.least else "no"
    if row.most is not None:
        target, met = f"at most {row.most:g}{row.unit}", "yes" if value <= row.most else "no"
    return f"`{name}`", row.what, f"{figure(value)}{row.unit}", target, met


def stage_lines() -> list[tuple[str, ...]]:
    spent = {name: 1000 * seconds for name, seconds in stages().items()}
    lines: list[tuple[str, ...]] = [
        (what, figure(spent[name]), *((figure(spent[floor[0]]), floor[1]) if floor else ("", "")))
        for name, (what, floor) in STAGES.items()
    ]
    whole = 1000 / on_slide("nuclei").rate
    rest = whole - sum(spent[name] for name in STAGES)
    return [
        *lines,
        ("the rest: tile margins, start-up, the report", figure(rest), "", ""),
        ("the whole command", figure(whole), "", ""),
    ]


def figure(value: float) -> str:
    return f"{value:.3g}" if value < 100 else f"{value:,.0f}"


def print_table(header: Sequence[str], lines: Iterable[Sequence[str]]) -> None:
    if lines := list(lines):
        for cells in (header, ["---"] * len(header), *lines):
            print(f"| {' | '.join(cells)} |")
        print()


def hardware() -> str:
    processor, info = platform.processor(), Path("/proc/cpuinfo")
    if info.exists() and (match := re.search(r"model name\s*: (.+)", info.read_text())):
        processor = match[1] + (" with AVX-512" if "avx512f" in match.string else "")
    memory = psutil.virtual_memory().total / 2**30
    system = f"{platform.system()}, Python {platform.python_version()}"
    return f"{processor}, {os.cpu_count()} cores, {memory:.0f} GiB; {system}."


main()

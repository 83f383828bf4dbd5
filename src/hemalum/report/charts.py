"""The reports' charts as data, which `chart.svg` draws."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np

from hemalum.io.results import Record
from hemalum.report.figures import label, shown

MIN_INPUTS = 3
RANGES = {"percent_positive": 100, "hotspot_percent": 100, "percent_tumor": 100, "h_score": 300}
CHROMA = 25  # the stain chart spans at least this much CIELAB a* and b* on each side of gray
INK = "#4a4fb5"


class Axis(NamedTuple):
    label: str
    low: float
    high: float
    ticks: list[tuple[float, str]]

    def place(self, value: float) -> float:
        """From 0 to 1."""
        return (value - self.low) / (self.high - self.low)


class Point(NamedTuple):
    x: float
    y: float
    name: str
    color: str = INK
    input: str = ""  # whose page it links to


class Line(NamedTuple):
    """From the chart's left side to its right."""

    left: float
    right: float
    dashed: bool = False


@dataclass(frozen=True)
class Chart:
    name: str  # of its file
    caption: str
    x: Axis
    y: Axis
    points: Sequence[Point] = ()
    lines: Sequence[Line] = ()
    bars: Sequence[int] = ()  # side by side over the whole x axis
    note: str = ""  # inside the chart, so that it is saved with it
    height: int = 340


def axis(text: str, values: Sequence[float], key: str = "", *, steps: int = 5) -> Axis:
    """An axis with round ticks that holds all the values."""
    low, high = min(values), max(values)
    span = high - low or abs(high) or 1
    power = 10 ** math.floor(math.log10(span / steps))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor * steps >= span)
    first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
    if first == last:
        first, last = first - 1, last + 1
    ticks = [n * step for n in range(first, last + 1)]
    return Axis(text, ticks[0], ticks[-1], [(tick, _tick(tick, key)) for tick in ticks])


def scatter(
    name: str,
    key: str,
    names: Sequence[str],
    found: Sequence[float],
    reference: Sequence[float],
    note: str,
) -> Chart:
    x = axis(f"{label(key)}, reference", [0, *found, *reference], key)
    return Chart(
        name,
        "Each case against its reference. On the line they are equal.",
        x,
        x._replace(label=f"{label(key)}, hemalum"),
        points=list(map(Point, reference, found, names)),
        lines=[Line(x.low, x.high)],
        note=note,
    )


def bland_altman(
    name: str,
    key: str,
    names: Sequence[str],
    found: Sequence[float],
    reference: Sequence[float],
    limits: Sequence[float | None],
    note: str,
) -> Chart:
    """`limits` are the bias, and then its limits of agreement."""
    means, differences = np.mean([found, reference], axis=0), np.subtract(found, reference)
    known = [level for level in limits if level is not None]
    reach = 1.15 * max(map(abs, [*differences, *known]))
    return Chart(
        name,
        "Bland-Altman plot: the bias, and the limits that hold about 95% of differences.",
        axis(f"{label(key)}, mean of the two", [0, *means], key),
        axis("hemalum − reference", [-reach, reach], key, steps=6),
        points=list(map(Point, means.tolist(), differences.tolist(), names)),
        lines=[Line(level, level, dashed=n > 0) for n, level in enumerate(known)],
        note=note,
    )


def distributions(rows: Sequence[dict[str, Any]]) -> list[Chart]:
    """A histogram for each score that enough rows have."""
    charts = []
    for key in {key: None for row in rows for key in row}:
        values = [row[key] for row in rows if isinstance(row.get(key), int | float)]
        if len(values) < MIN_INPUTS or not (x := _score_axis(key, max(values))):
            continue
        bars = np.histogram(values, 9 if key == "allred" else 20, (x.low, x.high))[0].tolist()
        caption = f"median {shown(statistics.median(values), key)}, n = {len(values)}"
        y = axis("cases", [0, max(2, *bars)], steps=2)
        charts.append(Chart(key, caption, x, y, bars=bars, height=170))
    return charts


def stain_chart(records: Sequence[Record]) -> Chart | None:
    """Each slide's stain colors, placed by hue and saturation."""
    named = [(each["name"], color) for each in records for color in each.get("stain_colors", ())]
    if len(records) < MIN_INPUTS or not named:
        return None
    colors = np.array([[color for _, color in named]], np.float32) / 255
    chroma = cv2.cvtColor(colors, cv2.COLOR_RGB2Lab)[0, :, 1:]
    reach = max(CHROMA, float(np.abs(chroma).max()))
    return Chart(
        "stain-colors",
        "Each slide's two stain colors. Batches cluster, and outliers stand apart. Click to open.",
        axis("green to red, CIELAB a*", [-reach, reach], steps=6),
        axis("blue to yellow, b*", [-reach, reach], steps=6),
        points=[
            Point(a, b, name, f"#{bytes(map(int, color)).hex()}", name)
            for (name, color), (a, b) in zip(named, chroma.tolist(), strict=True)
        ],
    )


def _score_axis(key: str, most: float) -> Axis | None:
    if key == "allred":
        return Axis(label(key), -0.5, 8.5, [(n, str(n)) for n in range(9)])
    top: float | None = 1 if key.endswith("_share") else RANGES.get(key)
    if key in ("nuclei", "positive_per_mm2"):
        top = max(most, 4)
    return axis(label(key), [0, top], key, steps=5 if top in (1, 100) else 4) if top else None


def _tick(value: float, key: str) -> str:
    if key.endswith("_share"):
        return f"{100 * value:g}%"
    for size, letter in ((1e6, "M"), (1e3, "k")):
        if abs(value) >= size:
            return f"{value / size:g}{letter}"
    return f"{value:g}"

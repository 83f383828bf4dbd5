"""The geometry of the cohort report's charts, which the templates draw as SVG."""

import statistics
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from hemalum.io.results import Record

MIN_INPUTS = 3
RANGES = {"percent_positive": 100, "hotspot_percent": 100, "h_score": 300}
CHROMA = 25  # the stain chart spans at least this much CIELAB a* and b* on each side of gray


def distributions(rows: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """A histogram for each score that enough rows have. Ticks are placed from 0 to 1."""
    charts = []
    for key in {key: None for row in rows for key in row}:
        values = [row[key] for row in rows if isinstance(row.get(key), int | float)]
        if len(values) < MIN_INPUTS or not (axis := _axis(key, max(values))):
            continue
        bins, (low, high), ticks = axis
        charts.append(
            {
                "key": key,
                "counts": np.histogram(values, bins, (low, high))[0].tolist(),
                "ticks": [((tick - low) / (high - low), tick) for tick in ticks],
                "median": statistics.median(values),
                "cases": len(values),
            }
        )
    return charts


def _axis(key: str, most: float) -> tuple[int, tuple[float, float], Sequence[float]] | None:
    """A score's number of bins, its limits and its ticks."""
    if key == "allred":
        return 9, (-0.5, 8.5), range(9)
    if key.endswith("_share"):
        return 20, (0, 1), (0, 0.5, 1)
    if key == "nuclei":
        step = 10 ** len(str(int(most))[1:])
        top = 2 * step * (int(most) // (2 * step) + 1)
    elif not (top := RANGES.get(key, 0)):
        return None
    return 20, (0, top), (0, top // 2, top)


def stain_points(records: Sequence[Record]) -> list[dict[str, Any]]:
    """Each slide's stain colors, placed by hue and saturation in a square from 0 to 1."""
    named = [(each["name"], color) for each in records for color in each.get("stain_colors", ())]
    if len(records) < MIN_INPUTS or not named:
        return []
    colors = np.array([[color for _, color in named]], np.float32) / 255
    chroma = cv2.cvtColor(colors, cv2.COLOR_RGB2Lab)[0, :, 1:]
    places = chroma / (2.2 * max(CHROMA, np.abs(chroma).max())) + 0.5
    return [
        {"name": name, "color": color, "x": x, "y": 1 - y}
        for (name, color), (x, y) in zip(named, places.tolist(), strict=True)
    ]

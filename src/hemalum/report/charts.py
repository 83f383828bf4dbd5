"""The geometry of the cohort report's charts, which the templates draw as SVG."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from hemalum.formats.results import Record

MIN_INPUTS = 3
RANGES = {"percent_positive": 100, "hotspot_percent": 100, "h_score": 300}
CHROMA = 25  # the stain chart spans at least this much CIELAB a* and b* on each side of gray


def distributions(rows: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """A histogram for each score that enough rows have."""
    charts = []
    top: float
    for key in {key: None for row in rows for key in row}:
        values = [row[key] for row in rows if isinstance(row.get(key), int | float)]
        if len(values) < MIN_INPUTS:
            continue
        if key == "allred":
            top, bins, limits = 8, 9, (-0.5, 8.5)
        elif key in RANGES or key == "nuclei" or key.endswith("_share"):
            top = RANGES.get(key) or (max(*values, 1) if key == "nuclei" else 1.0)
            bins, limits = 20, (0, top)
        else:
            continue
        counts = np.histogram(values, bins, limits)[0].tolist()
        charts.append(
            {"key": key, "counts": counts, "top": top, "median": float(np.median(values))}
        )
    return charts


def stain_points(records: Sequence[Record]) -> list[dict[str, Any]]:
    """Each slide's stain colors, placed by hue and saturation in a square from 0 to 1."""
    named = [(each["name"], color) for each in records for color in each.get("stain_colors", ())]
    if len(records) < 2 or not named:
        return []
    colors = np.array([[color for _, color in named]], np.float32) / 255
    chroma = cv2.cvtColor(colors, cv2.COLOR_RGB2Lab)[0, :, 1:]
    places = chroma / (2.2 * max(CHROMA, np.abs(chroma).max())) + 0.5
    return [
        {"name": name, "color": color, "x": x, "y": 1 - y}
        for (name, color), (x, y) in zip(named, places.tolist(), strict=True)
    ]

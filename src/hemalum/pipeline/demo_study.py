"""A drawn Ki-67 study for the tutorial: twelve patients with two cores each, and their truth."""

from pathlib import Path

import cv2
import numpy as np

from hemalum.io.files import write_bytes
from hemalum.io.tables import csv_bytes
from hemalum.pipeline.demo import write_png
from hemalum.scenes.stained import draw_ihc

SHARES = (0.03, 0.42, 0.15, 0.68, 0.08, 0.27, 0.55, 0.2, 0.8, 0.11, 0.35, 0.48)
TABLES = ("slides.csv", "reference.csv")
# Three things go wrong, as they do in a real study.
BLURRED, MISTYPED, WITHOUT_SLIDE = "P09-b", "P06", "P13"


def write_study(folder: Path) -> None:
    """Write the images, their list, and each patient's drawn percent positive."""
    slides, reference = [], []
    for number, share in enumerate(SHARES, 1):
        patient, positive = f"P{number:02}", []
        for index, (core, factor) in enumerate({"a": 0.9, "b": 1.1}.items()):
            scene = draw_ihc(share=share * factor, size=512, seed=2 * number + index)
            name = f"{patient}-{core}"
            rgb = cv2.GaussianBlur(scene.rgb, (0, 0), 4) if name == BLURRED else scene.rgb
            write_png(folder / f"slides/{name}.png", rgb)
            slides.append({"path": f"slides/{name}.png", "mpp": scene.mpp, "patient": patient})
            positive.append(scene.positive)
        percent = round(100 * np.concatenate(positive).mean())
        percent += 20 * (patient == MISTYPED)
        reference.append({"patient": patient, "percent_positive": percent})
    reference.append({"patient": WITHOUT_SLIDE, "percent_positive": 25})
    for name, rows in zip(TABLES, (slides, reference), strict=True):
        write_bytes(folder / name, csv_bytes(rows, list(rows[0])))

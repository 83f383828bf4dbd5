"""Running the real command, and reading what it wrote."""

import csv
import subprocess
import sys
from functools import cache

import numpy as np
from PIL import Image

from hemalum.scenes.stained import draw_he, draw_ihc

COMMAND = [sys.executable, "-m", "hemalum"]

# Scenes take a moment to draw, and many tests use the same ones. Copy one before changing it.
ihc, he = cache(draw_ihc), cache(draw_he)


def hemalum(*arguments, status=0, **options):
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=600, **options
    )
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == status, done.stdout + done.stderr
    return done


def rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def summary(folder):
    return {row["name"]: row for row in rows(folder / "summary.csv")}


def save(path, rgb):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(rgb).save(path, compress_level=1)
    return path


def fields(folder, count, size=256):
    """Small H-DAB images at 0.5 µm."""
    scenes = [ihc(size=size, seed=n, share=0.1 + 0.1 * (n % 8)) for n in range(count)]
    return [save(folder / f"field{n}.png", scene.rgb) for n, scene in enumerate(scenes)]


def glass(color=(243, 242, 245), size=512, noise=2.0):
    pixels = np.random.default_rng(0).normal(color, noise, (size, size, 3))
    return pixels.round().clip(0, 255).astype(np.uint8)


def contents(folder):
    """The bytes of every result file that users see."""
    files = (path for path in sorted(folder.rglob("*")) if path.is_file())
    named = {path.relative_to(folder).as_posix(): path for path in files}
    return {name: path.read_bytes() for name, path in named.items() if "/." not in f"/{name}"}

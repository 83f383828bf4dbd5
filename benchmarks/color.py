"""Measure `segment` and `normalize` on arrays: `python -m benchmarks.color [PART ...]`.

The parts are `segment`, `normalize` and `speed`. Whole commands on slides are timed by
`python -m benchmarks`.
"""

import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import cv2
import numpy as np
from threadpoolctl import threadpool_limits

import hemalum
from benchmarks import color_accuracy as accuracy
from benchmarks.runs import peer, peers_python
from benchmarks.samples import fields
from benchmarks.scale import MPP
from benchmarks.timing import measure
from hemalum.color.target import METHODS

CROP_SETS = ("monuseg", "cpm15", "tnbc")
# This runs in the peers' own environment.
TORCHSTAIN = """
import sys, time, numpy
from benchmarks.peers import torchstain
target, rgb = numpy.load(sys.argv[1]).values()
normalize = torchstain("Reinhard", target)
start = time.process_time()
normalize(rgb)
print(time.process_time() - start)
"""


def segment(data: Path) -> Iterator[str]:
    for name in ("monuseg", "cpm15"):
        yield f"Dice of nuclei on {name}: {accuracy.nuclei_dice(data / name):.3f}"
    for what, share in accuracy.blood_and_glass(data).items():
        yield f"adp-tissue, {what}: {share:.1%}"
    for what, changes in accuracy.share_changes(data).items():
        yield f"tnbc, change {what}: mean {np.mean(changes):.1f} points, worst {max(changes):.1f}"
    yield f"the same class on both scanners: {accuracy.scanner_agreement(data):.1%}"


def normalize(data: Path) -> Iterator[str]:
    unchanged = np.mean([accuracy.color_error(*pair) for pair in accuracy.scanner_pairs(data)])
    yield f"no normalization: {unchanged:.2f}"
    for method in METHODS:
        figures = accuracy.normalization_errors(data, method)
        yield f"{method}: " + ", ".join(f"{what} {value:.2f}" for what, value in figures.items())
        for name in CROP_SETS:
            errors = accuracy.crop_errors(data, name, method)
            yield f"    crops of {name}: mean {np.mean(errors):.2f}, worst {max(errors):.1f}"


def speed(data: Path) -> Iterator[str]:
    squares = fields("he")
    rgb = np.vstack([np.hstack(squares[row : row + 4]) for row in range(0, 16, 4)])
    rival = rgb.size / 3e6 / _torchstain_seconds(squares[0], rgb)
    small = peer("torchstain", "Reinhard").rate / MPP**2
    yield f"torchstain's Reinhard: {rival:.1f} Mpx/s on 16 Mpx, {small:.1f} on fields of 1 Mpx"
    for method in METHODS:
        rate = rgb.size / 3e6 / _seconds(_fit_and_apply, squares[0], rgb, method)
        yield f"{method}, fit and apply on 16 Mpx: {rate:.0f} Mpx/s, {rate / rival:.0f}x"
    patch = _seconds(hemalum.Normalizer.fit(squares[0]), squares[1][:256, :256])
    yield f"classes, one patch of 256 pixels: {1000 * patch:.1f} ms"
    image = np.tile(squares[1], (2, 2, 1))[:2000, :2000]
    clusters = hemalum.colorassign_manual(image, [[1], [8, 9, 10], [2, 3, 4], [5, 6, 7]])
    seconds = _seconds(hemalum.train_classifier, image, *clusters)
    yield f"train_classifier on 2000 x 2000 pixels: {seconds:.2f} s"


def _torchstain_seconds(target: np.ndarray, rgb: np.ndarray) -> float:
    with tempfile.NamedTemporaryFile(suffix=".npz") as file:
        np.savez(file.name, target=target, rgb=rgb)
        return float(measure([peers_python(), "-c", TORCHSTAIN, file.name]).output)


def _fit_and_apply(target: np.ndarray, rgb: np.ndarray, method: str) -> None:
    hemalum.Normalizer.fit(target, method=method)(rgb)


def _seconds(function: Callable[..., object], *arguments: object) -> float:
    """CPU seconds of the best of three calls, the first of which may compile."""
    times = []
    for _ in range(3):
        start = time.process_time()
        function(*arguments)
        times.append(time.process_time() - start)
    return min(times)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (segment, normalize, speed)}
    cv2.setNumThreads(1)
    with threadpool_limits(1):
        for name in sys.argv[1:] or parts:
            for line in parts[name](Path(os.environ["HEMALUM_DATA"])):
                print(line, flush=True)

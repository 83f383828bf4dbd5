"""Markers outside the nucleus: HER2, drawn membranes and lymphocytes.

python -m benchmarks.markers [STUDY...]
"""

import contextlib
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image

import hemalum
from benchmarks.changes import DAB, HEMATOXYLIN, LAMPS
from benchmarks.learning import public_set
from benchmarks.samples import write_slide
from hemalum.cli import analyze
from hemalum.core.arrays import RGB, Array
from hemalum.core.marker import HER2_SCORES
from hemalum.io.datasets import Sample
from hemalum.metrics.agreement import kappa
from hemalum.metrics.points import match_points
from hemalum.scenes.layout import noise
from hemalum.scenes.membranes import grow_cells, stain_borders
from training.membrane.fields import MPP, Field, read_fields
from training.sets import read_rows

LEFT_OUT = ("little visible stain", "no tumour")
# The right grade, each cell's arc, its optical density, and the completeness of the cells judged.
DRAWN = {
    "none": (0, 0, 0, (0, 0)),
    "incomplete": (1, 0.35, 0.4, (0.3, 0.6)),
    "complete, moderate": (2, 1, 0.3, (0.95, 1)),
    "complete, intense": (3, 1, 1.1, (0.95, 1)),
}


def pixels(path: Path) -> RGB:
    return np.asarray(Image.open(path).convert("RGB"))


def her2_samples() -> Iterator[Sample]:
    for dataset in map(public_set, ("her2-tma", "bci-sample")):
        notes = {row["id"]: row["note"] for row in read_rows(dataset.folder / "index.csv")}
        yield from (s for s in dataset.samples if not any(w in notes[s.name] for w in LEFT_OUT))


def her2_of(rgb: RGB, sample: Sample) -> int:
    return HER2_SCORES.index(hemalum.score(rgb, mpp=sample.mpp, marker="her2").her2)


@cache
def her2_as_scanned() -> dict[Sample, int]:
    return {sample: her2_of(pixels(sample.image), sample) for sample in her2_samples()}


def her2() -> str:
    """Against the pathologists' scores."""
    true, found = np.array([(s.her2, score) for s, score in her2_as_scanned().items()]).T
    return (
        f"{np.sum(true == found)} of {len(true)} exact, {sum(abs(true - found) > 1)} off by two, "
        f"kappa {kappa(found, true).value:.2f}; true {true}, found {found}"
    )


def batches() -> str:
    """The same images with their density times 0.8 and 1.25, and under a yellow and a blue lamp."""
    moves = []
    for sample, score in her2_as_scanned().items():
        rgb, levels = pixels(sample.image), np.arange(256.0)[:, None]
        white = np.percentile(rgb[::4, ::4], 99, axis=(0, 1))
        tables = [white * (levels / white) ** gain for gain in (0.8, 1.25)]
        tables += [levels * lamp for lamp in (LAMPS[0], LAMPS[-1])]
        changed = (cv2.LUT(rgb, t.round().clip(0, 255).astype(np.uint8)[None]) for t in tables)
        moves.append([abs(her2_of(each, sample) - score) for each in changed])
    same, far = np.equal(moves, 0).sum(axis=0), np.greater(moves, 1).sum()
    return f"unmoved of {len(moves)}, for each change: {same}; moved by two: {far}"


def patterns() -> str:
    """Membranes drawn around the real nuclei of TNBC, which the membrane model never saw."""
    fields, rng, lines = read_fields(public_set("tnbc").folder)[::2], np.random.default_rng(0), []
    true, found = [], []
    for name, (grade, arc, dab, judged) in DRAWN.items():
        for cytoplasm in (0, 0.25):
            own = np.concatenate([_grades(rng, f, arc, dab, cytoplasm, judged) for f in fields])
            true, found = true + [grade] * len(own), found + own.tolist()
            lines.append(f"\n  {name}, cytoplasm {cytoplasm}: {np.mean(own == grade):.1%}")
    shape = np.mean(np.minimum(true, 2) == np.minimum(found, 2))
    return (
        f"of {len(true):,} found cells, {shape:.1%} are rightly complete, incomplete or unstained, "
        f"and {np.equal(true, found).mean():.1%} also have the right intensity{''.join(lines)}"
    )


def _grades(
    rng: np.random.Generator,
    field: Field,
    arc: float,
    dab: float,
    cytoplasm: float,
    judged: tuple[float, float],
) -> Array:
    nuclei, count = field.nuclei, field.nuclei.max()
    cells = grow_cells(nuclei, rng.uniform(2, 4.5, count) / MPP)
    membranes = stain_borders(rng, cells, np.full(count, arc))
    brown = dab * membranes.lines(0.75) + cytoplasm * (cells > 0) * np.where(nuclei > 0, 0.2, 1)
    brown *= np.exp(0.12 * noise(rng, nuclei.shape, 5))
    density = np.dstack([0.45 * field.counterstain, brown]) @ np.array([HEMATOXYLIN, DAB])
    light = cv2.GaussianBlur(240 * 10**-density, (0, 0), 0.6) + rng.normal(0, 1.5, density.shape)
    rgb = light.round().clip(0, 255).astype(np.uint8)
    found = hemalum.score(rgb, mpp=MPP, marker="her2", cells="all").nuclei
    own = nuclei[found.y.astype(int), found.x.astype(int)]
    share = np.append(-1, membranes.completeness)[own]
    return found.grade[(share >= judged[0]) & (share <= judged[1]) & ~found.at_edge].to_numpy()


def lymphocytes() -> str:
    """Positive cells against the centers of the masks, within 4 µm, over all crops."""
    matched = true = found = 0
    for sample in public_set("nuclick-ihc").samples:
        mask = np.asarray(Image.open(sample.mask))
        centers = [np.argwhere(mask == n).mean(axis=0)[::-1] + 0.5 for n in np.unique(mask)[1:]]
        cells = hemalum.score(sample.image, mpp=sample.mpp, marker="cd3").nuclei
        points = cells.loc[cells.grade > 0, ["x", "y"]].to_numpy()
        matched += len(match_points(np.reshape(centers, (-1, 2)), points, 4 / sample.mpp)[0])
        true, found = true + len(centers), found + len(points)
    return f"F1 {2 * matched / (true + found):.3f}: {matched} of {true} true, and of {found} found"


def nuclear() -> str:
    """Ki-67 scored as HER2."""
    names = "bcdata", "deepliif-sample", "tmarker-prostate", "tmarker-cores"
    samples = [sample for name in names for sample in public_set(name).samples]
    results = [hemalum.score(s.image, mpp=s.mpp, marker="her2") for s in samples]
    zero = sum(result.her2 == "0" for result in results)
    flagged = sum("looks like a nuclear marker" in " ".join(r.checks) for r in results)
    return f"of {len(results)} images, {zero} score 0 and {flagged} are flagged as nuclear"


def speed() -> str:
    """CPU time of the whole command against `--marker ki67`, the quickest of three runs each."""
    with tempfile.TemporaryDirectory() as folder:
        slide, core = Path(folder, "ki67.svs"), public_set("her2-tma").samples[5]
        write_slide(slide, "ki67", 6, 6)
        inputs = {"a Ki-67 slide": (slide, None), "a stained HER2 core": (core.image, core.mpp)}
        ratios = []
        for name, given in inputs.items():
            runs = [[_seconds(*given, marker) for marker in ("her2", "ki67")] for _ in range(3)]
            ratios.append(f"{np.divide(*np.min(runs, axis=0)):.2f} times on {name}")
    return ", ".join(ratios)


def _seconds(path: Path, mpp: float | None, marker: str) -> float:
    with tempfile.TemporaryDirectory() as output, contextlib.redirect_stdout(None):
        start = time.process_time()
        analyze.score([str(path)], Path(output), mpp=mpp, marker=marker, workers=1)
        return time.process_time() - start


STUDIES: dict[str, Callable[[], Any]] = {
    study.__name__: study for study in (her2, batches, patterns, lymphocytes, nuclear, speed)
}

if __name__ == "__main__":
    for each in sys.argv[1:] or STUDIES:
        print(f"{each}: {STUDIES[each]()}", flush=True)

"""Each target, and the comparison within this run that measures it."""

from collections.abc import Callable
from typing import NamedTuple

from benchmarks.runs import (
    Timed,
    bare_read,
    first_run_seconds,
    help_seconds,
    on_arrays,
    on_images,
    on_slide,
    peer,
    stages,
)
from benchmarks.scale import DOUBLE, HUGE, LARGE, SLIDE, TENTH
from hemalum.pipeline.detect import MARGIN
from hemalum.pipeline.detection import TILE

OVERLAP = (1 + 2 * MARGIN / TILE) ** 2  # how often a pixel is in a tile or its margin


class Row(NamedTuple):
    what: str
    measure: Callable[[], float]
    unit: str
    least: float | None = None
    most: float | None = None


def histomicstk(stain: str = "he") -> Timed:
    return peer("HistomicsTK", "eosin" if stain == "he" else "dab", stain)


def torchstain() -> float:
    return max(peer("torchstain", method).rate for method in ("Reinhard", "Macenko"))


def two_against_one(size: tuple[int, int]) -> float:
    one, two = (on_slide("nuclei", size=size, workers=n) for n in (1, 2))
    return one.wall / two.wall


def score_rate() -> float:
    return on_slide("score", stain="ki67").rate


def beside_networks() -> float:
    networks = OVERLAP * (stages()["convolutions"] + stages()["type_convolutions"])
    return (1 / on_slide("nuclei").rate - networks) / stages()["decoding"]


def sampling_gain() -> float:
    whole = on_slide("score", stain="ki67", size=LARGE, tries=1)
    return whole.cpu / on_slide("score --sample 10000", stain="ki67", size=LARGE).cpu


def huge(command: str) -> Timed:
    return on_slide(command, workers=2, size=HUGE, tries=1)


ROWS = {
    "nuclei": Row(
        "`nuclei`, area per CPU-second, against HistomicsTK",
        lambda: on_slide("nuclei").rate / histomicstk().rate,
        "x",
        least=42,
    ),
    "score": Row(
        "`score` on Ki-67, against HistomicsTK on H&E",
        lambda: score_rate() / histomicstk().rate,
        "x",
        least=42,
    ),
    "score-ki67": Row(
        "the same, against HistomicsTK on Ki-67",
        lambda: score_rate() / histomicstk("ki67").rate,
        "x",
    ),
    "overhead": Row(
        "`nuclei` less its networks, against bare decoding", beside_networks, "x", most=3.5
    ),
    "typing": Row(
        "CPU time that typing adds to `score`",
        lambda: 100 * (share := stages()["types"] * OVERLAP * score_rate()) / (1 - share),
        "%",
        most=15,
    ),
    "fields": Row(
        "`score` on 200 fields of 640 pixels, area per CPU-second, against a slide",
        lambda: on_images(200, workers=1).rate / score_rate(),
        "x",
        least=0.35,
    ),
    "array": Row(
        "`hemalum.score(array)` on such a field, warm, against a slide",
        lambda: on_arrays().rate / score_rate(),
        "x",
        least=0.4,
    ),
    "sample": Row(
        "`score --sample 10000` on 100 mm², speed against the full run",
        sampling_gain,
        "x",
        least=10,
    ),
    "regions": Row(
        "`regions`, CPU time, against `nuclei`",
        lambda: on_slide("regions", tries=1).cpu / on_slide("nuclei").cpu,
        "x",
    ),
    "dictionary": Row(
        "`nuclei --model dictionary`, against HistomicsTK",
        lambda: on_slide("nuclei --model dictionary").rate / histomicstk().rate,
        "x",
        least=4,
    ),
    "network": Row(
        "the network alone, against HistomicsTK",
        lambda: 1 / stages()["network"] / histomicstk().rate,
        "x",
        least=35,
    ),
    "segment": Row(
        "`segment`, CPU time, against a bare OpenSlide read",
        lambda: on_slide("segment").cpu / bare_read().cpu,
        "x",
        most=1.5,
    ),
    "normalize": Row(
        "`normalize`, CPU time, against that read",
        lambda: on_slide("normalize").cpu / bare_read().cpu,
        "x",
        most=3,
    ),
    "torchstain": Row(
        "`normalize`, area per CPU-second, against torchstain's faster method",
        lambda: on_slide("normalize").rate / torchstain(),
        "x",
    ),
    "colors": Row(
        "color count and look-up on decoded pixels", lambda: stages()["colors"], " Mpx/s", least=200
    ),
    "two-workers": Row(
        "`nuclei`, speed of two workers against one, by wall time",
        lambda: two_against_one(SLIDE),
        "x",
        least=1.85,
    ),
    "two-workers-44": Row("the same on 44 mm²", lambda: two_against_one(DOUBLE), "x", least=1.85),
    "one-core": Row(
        "`nuclei --workers 1`, CPU time over wall time",
        lambda: on_slide("nuclei").cpu / on_slide("nuclei").wall,
        "",
        most=1.05,
    ),
    "memory": Row(
        "`nuclei` and `segment` on 2 gigapixels, two workers, peak memory",
        lambda: max(huge("nuclei").memory, huge("segment").memory),
        " GB",
        most=1,
    ),
    "area": Row(
        "`nuclei` on ten times the area, wall time",
        lambda: huge("nuclei").wall / on_slide("nuclei", workers=2, size=TENTH).wall,
        "x",
        most=11,
    ),
    "images": Row(
        "`score` on ten times the images, wall time",
        lambda: on_images(200, workers=2).wall / on_images(20, workers=2).wall,
        "x",
        most=11,
    ),
    "images-memory": Row(
        "`score` on 200 images, two workers, peak memory",
        lambda: on_images(200, workers=2).memory,
        " GB",
        most=1.5,
    ),
    "first-run": Row("a machine's first run, extra time", first_run_seconds, " s", most=7),
    "help": Row("`hemalum --help`", help_seconds, " s", most=0.4),
    "field": Row(
        "`score` on one 640-pixel field", lambda: on_images(1, workers=2).wall, " s", most=3
    ),
}

# The stages of `nuclei`, each with its floor.
STAGES = {
    "survey": ("finding tissue", None),
    "read": ("reading at 0.5 µm", ("decoding", "bare JPEG decoding at half size")),
    "network": (
        "the network",
        ("arithmetic", "its multiplications at the rate of an 8-bit matrix product"),
    ),
    "separate": ("separating", None),
    "measure": ("measuring and outlining", None),
    "types": ("typing cells", None),
    "write": ("writing CSV and GeoJSON", None),
}

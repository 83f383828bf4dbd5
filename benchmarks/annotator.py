"""How long a person waits for the page, in Chromium: `python -m benchmarks.annotator`.

The slide is a drawn H-DAB scene, repeated, and its results are that scene's nuclei, repeated.
"""

import math
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import psutil
from playwright.sync_api import Page, expect, sync_playwright

from benchmarks.chromium import ABSENT, drag, find_chromium, hold, launch
from hemalum.cli.app import app
from hemalum.core.arrays import Array, Box
from hemalum.io.ome import encode_tile, write_pyramid
from hemalum.pipeline.detection import TILE, Detector, Seen
from hemalum.pipeline.job import Run
from hemalum.pipeline.nuclei import nucleus_model
from hemalum.pipeline.tiles import grid
from hemalum.scenes.stained import draw_ihc
from hemalum.slides.reader import open_slide

HEMALUM = [sys.executable, "-m", "hemalum"]
NUCLEI, MPP, REPEATS = 500_000, 0.5, 5
PATIENCE = 600_000  # ms

# Seconds from the next `event` to the frame after `data-shown` changes.
STOPWATCH = """([event, selector]) => {
  window.waited = new Promise((done) => addEventListener(event, ({ timeStamp }) => {
    const stop = () => requestAnimationFrame(() => done((performance.now() - timeStamp) / 1000));
    const element = document.querySelector(selector), before = element.dataset.shown;
    new MutationObserver(() => element.dataset.shown !== before && stop())
      .observe(element, { attributes: true });
  }, { once: true, capture: true }));
}"""
LOOK = """async ([x, y, radius]) => {
  const { goTo, viewer } = await import("/static/viewer.js");
  goTo(x, y, radius);
  viewer.viewport.fitBounds(viewer.viewport.getBounds(), true);
}"""
# The median time of a frame while panning.
PAN = """async () => {
  const { panBy } = await import("/static/viewer.js");
  const times = [];
  for (let frame = 0, last = performance.now(); frame < 90; frame++) {
    panBy(8, 3, true);
    await new Promise(requestAnimationFrame);
    times.push(-last + (last = performance.now()));
  }
  return times.sort((a, b) => a - b)[45] / 1000;
}"""


def build(folder: Path) -> int:
    """Write `slide.ome.tif` and its `results`. Returns its side in pixels."""
    rgb = draw_ihc(size=TILE, mpp=MPP, sheet=True).rgb
    scene = open_slide(rgb, mpp=MPP)
    nuclei, owned, _ = Detector(scene, nucleus_model("network"), Run()).see(scene.bounds())
    side = TILE * math.ceil(math.sqrt(NUCLEI / owned.sum()))
    slide, tile = folder / "slide.ome.tif", encode_tile(rgb, kind="rgb", fill=255)
    tiles = ((box, tile) for box in grid(Box(0, 0, side, side), TILE))
    write_pyramid(slide, tiles, width=side, height=side, mpp=MPP, kind="rgb", fill=255)
    # All tiles are alike, so the networks need to see only one.
    with patch.object(Detector, "see", lambda _, box: Seen(nuclei.moved(box.x, box.y), owned)):
        app(["score", str(slide), "-o", str(folder / "results")], standalone_mode=False)
    return side


@contextmanager
def annotator(folder: Path) -> Iterator[tuple[str, psutil.Process]]:
    arguments = ["slide.ome.tif", "--results", "results", "--no-browser"]
    options = {"cwd": folder, "stdout": subprocess.PIPE, "text": True}
    with psutil.Popen([*HEMALUM, "annotate", *arguments], **options) as server:
        try:
            yield server.stdout.readline().strip(), server
        finally:
            server.kill()


def cpu_seconds() -> Array:
    """Of the server, and of the browser with its driver."""
    totals = np.zeros(2)
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            totals[int("annotate" not in process.cmdline())] += sum(process.cpu_times()[:2])
    return totals


def waits(page: Page, event: str, selector: str, act: Callable[[int], None]) -> str:
    """The median wait, and the CPU time that it took."""
    times = []
    for repeat in range(REPEATS):
        page.wait_for_timeout(1000)
        expect(page.get_by_text("Writing summary.csv")).to_have_count(0, timeout=PATIENCE)
        page.evaluate(STOPWATCH, [event, selector])
        if event == "pointerup":  # `act` has drawn, and the wait begins as the button is let go
            act(repeat)
            page.wait_for_timeout(500)
        start = cpu_seconds()
        page.mouse.up() if event == "pointerup" else act(repeat)
        times.append((page.evaluate("window.waited"), *(cpu_seconds() - start)))
    return " | ".join(f"{statistics.median(column):.2f} s" for column in zip(*times, strict=True))


def panning(page: Page, x: float, radius: float) -> str:
    page.evaluate(LOOK, [x, x, radius])
    page.wait_for_timeout(5000)
    start = cpu_seconds()
    times = page.evaluate(PAN), *(cpu_seconds() - start) / 90
    return " | ".join(f"{seconds:.3f} s" for seconds in times)


def correcting(page: Page, folder: Path, side: int) -> Iterator[tuple[str, str, str]]:
    """Each correction is timed on top of all those before it."""

    def lasso(radius: float, x: float) -> None:
        turns = np.linspace(0, 2 * np.pi, 60)
        hold(page, *np.column_stack([np.cos(turns), np.sin(turns)]) * radius + (x, side / 2))

    def correct(keys: str, act: Callable[[int], None]) -> str:
        def choose_and_act(repeat: int) -> None:
            page.keyboard.press(keys[repeat % len(keys)])
            act(repeat)

        return waits(page, "pointerup", "#panel", choose_and_act)

    page.evaluate(LOOK, [side / 2, side / 2, side / 2])
    large = correct("31", lambda n: lasso((0.49 - n / 100) * side, side / 2))
    yield "from a lasso around most cells to the new score", large, "under 0.3 s"
    excluded = correct("9", lambda n: lasso(side / 12, (n + 1) * side / 6))
    yield "from excluding 2% of the slide to the new score", excluded, "under 0.3 s"
    (table,) = folder.glob("results/*/nuclei.csv")
    centers = (
        pd.read_csv(table, usecols=["x", "y"], nrows=2000)
        .query("x > 600 > y > 500 and x < 900")
        .to_numpy()
    )
    page.evaluate(LOOK, [750, 550, 400])
    clicked = correct("2", lambda n: hold(page, centers[n]))
    yield "from a click on a cell to the new score", clicked, "under 0.3 s"


def measure(page: Page, folder: Path, side: int) -> Iterator[tuple[str, str, str]]:
    def stroke(number: int) -> None:
        hold(page, (x + 120 * number, x), (x + 120 * number, x + 600))

    expect(page.get_by_role("checkbox", name="Tumor outline")).to_be_visible(timeout=PATIENCE)
    x = side / 2
    yield "a frame of panning, zoomed out", panning(page, x, side / 4), ""
    yield "a frame of panning, zoomed in", panning(page, x, 600), ""
    yield from correcting(page, folder, side)

    page.get_by_role("checkbox", name="Nuclei", exact=True).uncheck()
    page.get_by_role("tab", name="Draw").click()
    page.evaluate(LOOK, [x, x, 1000])
    for key, y in (("b", x - 400), ("2", x + 400)):
        page.keyboard.press(key)
        for step in range(-200, 300, 100):
            drag(page, (x - 900, y + step), (x - 100, y + step))
    page.keyboard.press("t")
    expect(page.locator("#training .legend")).to_be_visible(timeout=PATIENCE)
    strokes = waits(page, "pointerup", "#training", stroke)
    yield (
        "from one more stroke, after ten, to the new regions on a field of 1 mm",
        strokes,
        "under 2 s",
    )

    page.get_by_role("tab", name="Points").click()
    page.get_by_role("button", name="Mark the nuclei here").click()
    expect(page.locator("#count")).to_be_visible(timeout=PATIENCE)
    for key in "3b":
        page.keyboard.press(key)
    drag(page, (x - 600, x - 300), (x + 600, x - 300))
    expect(page.locator("#saved")).to_have_text("✓ Saved", timeout=PATIENCE)
    page.keyboard.press("t")
    expect(page.locator("#training .legend")).to_be_visible(timeout=PATIENCE)
    strokes = waits(page, "pointerup", "#training", stroke)
    points = page.inner_text("#count").split()[-1]
    yield f"from a stroke over some of {points} points to the new cell types", strokes, "under 2 s"

    page.get_by_role("tab", name="Examples").click()
    for number in range(1, 5):
        drag(page, (x + 37 * number, x))
        expect(page.locator("#panel input[type=range]")).to_have_count(number, timeout=PATIENCE)
    slider = page.get_by_label("Weight of nuclei")
    slides = waits(page, "input", "#panel", lambda n: slider.fill(f"{0.2 * (n + 1):.2g}"))
    yield "from a slider to its preview, four classes", slides, "under 0.2 s"


def main() -> None:
    if not find_chromium():
        raise SystemExit(ABSENT)
    with tempfile.TemporaryDirectory() as name, sync_playwright() as playwright:
        side = build(Path(name))
        with annotator(Path(name)) as (link, server), launch(playwright) as browser:
            page = browser.new_page(viewport={"width": 1440, "height": 860})
            page.set_default_timeout(PATIENCE)
            page.goto(link)
            print("| what | wait | server CPU | browser CPU | target |\n" + "| --- " * 5 + "|")
            for cells in measure(page, Path(name), side):
                print(f"| {' | '.join(cells)} |", flush=True)
            memory = server.memory_info().rss / 1e9
            print(f"\nThe slide has {side:,} pixels a side. The server holds {memory:.2f} GB.")


if __name__ == "__main__":
    main()

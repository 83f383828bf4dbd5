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

import numpy as np
import psutil
import shapely
from playwright.sync_api import Page, expect, sync_playwright

from benchmarks.chromium import ABSENT, drag, find_chromium, launch
from hemalum.core.arrays import Array, Box
from hemalum.io.nucleus_files import published, write_cells
from hemalum.io.ome import encode_tile, write_pyramid
from hemalum.pipeline.detection import Detector
from hemalum.pipeline.job import Run
from hemalum.pipeline.nuclei import nucleus_model
from hemalum.pipeline.tiles import grid
from hemalum.scenes.stained import draw_ihc
from hemalum.slides.reader import open_slide

HEMALUM = [sys.executable, "-m", "hemalum"]
NUCLEI, SIDE, MPP, REPEATS = 1_000_000, 1024, 0.5, 5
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
    rgb = draw_ihc(size=SIDE, mpp=MPP, sheet=True).rgb
    (nuclei, _), *_ = Detector(open_slide(rgb, mpp=MPP), nucleus_model("network"), Run()).batches()
    side = SIDE * math.ceil(math.sqrt(NUCLEI / len(nuclei)))
    boxes, tile = grid(Box(0, 0, side, side), SIDE), encode_tile(rgb, kind="rgb", fill=255)
    slide, corner = folder / "slide.ome.tif", folder / "corner.geojson"
    tiles = ((box, tile) for box in boxes)
    write_pyramid(slide, tiles, width=side, height=side, mpp=MPP, kind="rgb", fill=255)
    corner.write_text(shapely.to_geojson(shapely.box(0, 0, SIDE, SIDE)))
    scoring = ["score", str(slide), "--within", str(corner), "-o", str(folder / "results")]
    subprocess.run([*HEMALUM, *scoring], check=True, capture_output=True)
    grades = (nuclei.density[:, 2] > nuclei.density[:, 0]).astype(np.uint8)
    nuclei = nuclei.with_columns(grade=grades)
    nuclei = nuclei.with_category("class", grades, ("negative", "positive"))
    (table,) = folder.glob("results/*/nuclei.csv")
    batches = (
        nuclei.moved(box.x, box.y).with_columns(id=np.arange(len(nuclei)) + n * len(nuclei) + 1)
        for n, box in enumerate(boxes)
    )
    write_cells(table.parent, (published(cells, MPP, with_dab=True) for cells in batches))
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
        page.evaluate(STOPWATCH, [event, selector])
        start = cpu_seconds()
        act(repeat)
        times.append((page.evaluate("window.waited"), *(cpu_seconds() - start)))
    return " | ".join(f"{statistics.median(column):.2f} s" for column in zip(*times, strict=True))


def panning(page: Page, x: float, radius: float) -> str:
    page.evaluate(LOOK, [x, x, radius])
    page.wait_for_timeout(5000)
    start = cpu_seconds()
    times = page.evaluate(PAN), *(cpu_seconds() - start) / 90
    return " | ".join(f"{seconds:.3f} s" for seconds in times)


def measure(page: Page, side: int) -> Iterator[tuple[str, str, str]]:
    def stroke(number: int) -> None:
        drag(page, (x + 120 * number, x), (x + 120 * number, x + 600))

    expect(page.get_by_text("Results of score")).to_be_visible(timeout=PATIENCE)
    x = side / 2
    for shown in ("with a million nuclei", "with none"):
        yield f"a frame of panning, zoomed out, {shown}", panning(page, x, side / 4), ""
        yield f"a frame of panning, zoomed in, {shown}", panning(page, x, 600), ""
        page.get_by_role("checkbox", name="Nuclei", exact=True).uncheck()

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
            for cells in measure(page, side):
                print(f"| {' | '.join(cells)} |", flush=True)
            memory = server.memory_info().rss / 1e9
            print(f"\nThe slide has {side:,} pixels a side. The server holds {memory:.2f} GB.")


if __name__ == "__main__":
    main()

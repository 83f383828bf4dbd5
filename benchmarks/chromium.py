"""The system's Chromium, driven by Playwright, for tests and benchmarks of the page."""

import shutil
from collections.abc import Sequence

from playwright.sync_api import Browser, Page, Playwright

ABSENT = "Chromium is not on PATH; install it, as with `apt install chromium`"
FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]

# The page's own modules say where an image pixel is on the screen.
_ON_SCREEN = """async (points) => {
  const { left, top, scale } = (await import("/static/viewer.js")).view();
  const corner = document.querySelector("#stage").getBoundingClientRect();
  return points.map(([x, y]) => [corner.x + (x - left) * scale, corner.y + (y - top) * scale]);
}"""


def find_chromium() -> str | None:
    return shutil.which("chromium") or shutil.which("chromium-browser")


def launch(playwright: Playwright) -> Browser:
    return playwright.chromium.launch(
        executable_path=find_chromium(), args=[*FLAGS, "--disable-gpu"]
    )


def on_screen(page: Page, *points: Sequence[float]) -> list[list[float]]:
    return page.evaluate(_ON_SCREEN, [list(map(float, point)) for point in points])


def drag(page: Page, *points: Sequence[float]) -> None:
    """Press, move through full-resolution `points` of the annotator's image, and let go."""
    hold(page, *points)
    page.mouse.up()


def hold(page: Page, *points: Sequence[float]) -> None:
    first, *rest = on_screen(page, *points)
    page.mouse.move(first[0], first[1])
    page.mouse.down()
    for x, y in rest:
        page.mouse.move(x, y)

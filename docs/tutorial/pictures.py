"""Make the tutorial's pictures by running it: `python -m docs.tutorial.pictures`."""

import re
import subprocess
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

from benchmarks.chromium import launch

HERE = Path(__file__).parent
# Each picture's page, and its part of that page.
PICTURES = {
    "groups.png": ("results", ".scroll"),
    "agreement.png": ("agreement", ".charts"),
    "worst.jpg": ("agreement", ".case"),
}
WIDTHS = {"results": 1440, "agreement": 900}


def main() -> None:
    commands = re.findall(
        r"^```sh\n(.*?)^```", (HERE.parent / "tutorial.md").read_text(), re.S | re.M
    )
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        subprocess.run(["sh", "-e"], input="".join(commands), text=True, cwd=folder, check=True)
        with launch(playwright) as browser:
            for name, (results, part) in PICTURES.items():
                page = browser.new_page(viewport={"width": WIDTHS[results], "height": 900})
                page.goto(Path(folder, results, "report.html").as_uri())
                page.add_style_tag(content="main, .scroll { max-width: none; max-height: none }")
                page.locator(part).first.screenshot(path=HERE / name)


if __name__ == "__main__":
    main()

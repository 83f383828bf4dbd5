from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname
from xml.etree import ElementTree

import numpy as np
import pytest

from hemalum.core.kinds import ResultKind
from hemalum.core.marker import MARKERS
from hemalum.io.ledger import read_ledger
from hemalum.io.summary import read_results
from hemalum.report.charts import distributions
from hemalum.report.cohort import write_report
from hemalum.report.figures import in_words
from hemalum.scoring.counting import Counting
from tests.commands import hemalum, ihc, save

HOSTILE = "<img src=x onerror=alert(1)> #50%?"


def test_the_report_in_a_browser(tmp_path, browser):
    for name, share in (("low", 0.08), (HOSTILE, 0.5), ("high", 0.9)):
        save(tmp_path / f"in/{name}.png", ihc(size=512, share=share).rgb)
    save(tmp_path / "in/small.png", ihc(size=256).rgb)
    out = tmp_path / "out"
    hemalum("score", tmp_path / "in", "zz-gone.png", "--mpp", 0.5, "-o", out, status=1)
    page, requests = browser.new_page(), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((out / "report.html").as_uri())

    def names():
        return page.locator("table").first.locator("tbody td:nth-child(2)").all_inner_texts()

    assert [url for url in requests if not url.startswith("data:")] == [page.url]
    assert names()[:2] == ["zz-gone", "small"]
    page.get_by_role("button", name="% positive", exact=True).click()
    assert names() == ["low", "small", HOSTILE, "high", "zz-gone"]
    page.get_by_role("button", name="% positive", exact=True).click()
    assert names() == ["high", HOSTILE, "small", "low", "zz-gone"]
    assert page.locator("svg circle").count() == 8
    for width in (1280, 390):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    with page.expect_download() as saved:
        page.get_by_role("button", name="Save as SVG").first.click()
    chart = ElementTree.parse(saved.value.path()).getroot()
    assert saved.value.suggested_filename == "stain-colors.svg"
    assert HOSTILE in {title.text for title in chart.iter("{http://www.w3.org/2000/svg}title")}
    links = page.evaluate("[...document.querySelectorAll('p a')].map(a => a.href)")
    files = [Path(url2pathname(urlsplit(link).path)) for link in links]
    assert {out / "summary.csv", out / HOSTILE / "nuclei.geojson"} <= set(files)
    assert all(file.is_file() for file in files)
    page.locator("table").first.get_by_role("link", name=HOSTILE).click()
    assert page.locator("h1").inner_text() == HOSTILE
    assert page.evaluate(
        "document.images.length > 1 && [...document.images].every(i => i.naturalWidth)"
    )
    assert "Cell types Tumor Immune Stromal" in " ".join(page.locator("main").inner_text().split())
    assert page.locator("dt", has_text="% positive of all cells").count() == 1

    # A thousand inputs add only a row and a thumbnail each.
    record = next(each for each in read_results(read_ledger(out)) if each["name"] == "low")
    write_report(out, "score", [record] * 1000)
    assert (out / "report.html").stat().st_size < 12e6


@pytest.mark.parametrize(
    ("key", "values"),
    [
        ("nuclei", [0, 0, 0]),
        ("nuclei", [7, 200, 1999]),
        ("allred", [0, 8, 8]),
        ("a_share", [0, 1, 1]),
    ],
)
def test_a_histogram_holds_every_case_that_has_the_score(key, values):
    (chart,) = distributions([{key: value, "positive": 1} for value in [*values, None]])
    assert sum(chart.bars) == 3 and chart.x.high >= max(values)


def test_the_headline_says_what_was_counted_and_what_all_cells_would_give():
    counting = Counting(("tumor", "immune"), ("tumor",), "tumor cells", marker=MARKERS["ki67"])
    counts = np.zeros((2, 2, 4), int)
    counts[1, 0] = 50, 50, 0, 0
    assert in_words(ResultKind.SCORE, counting.figures(counts, 1)).endswith("counting tumor cells.")
    counts[0, 1, 0] = 100
    said = in_words(ResultKind.SCORE, counting.figures(counts, 1))
    assert said.startswith("50.0% positive") and said.endswith("Of all 200 cells, 25.0%.")

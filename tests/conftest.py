import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of public sets; tests that ask for it are skipped without it."""
    if not os.environ.get("HEMALUM_DATA"):
        pytest.skip("set HEMALUM_DATA to run on the public sets")
    return Path(os.environ["HEMALUM_DATA"]).resolve()


# Not for the session: Playwright holds this thread's event loop for as long as it runs.
@pytest.fixture(scope="module")
def browser():
    """Headless Chromium. Its tests are skipped where it is absent, except in CI."""
    from playwright.sync_api import sync_playwright

    from benchmarks.chromium import ABSENT, find_chromium, launch

    if not find_chromium():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(ABSENT)
    with sync_playwright() as playwright, launch(playwright) as launched:
        yield launched

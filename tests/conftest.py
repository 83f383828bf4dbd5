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

import numpy as np
import pytest

import hemalum
from hemalum.pipeline import sampling
from tests.commands import ihc


@pytest.fixture
def slide(monkeypatch):
    monkeypatch.setattr(sampling, "TILE", 128)
    monkeypatch.setattr(sampling, "FIRST_TILES", 12)
    return np.hstack([ihc(size=1024, sheet=True, share=share).rgb for share in (0.05, 0.7)])


def test_a_sample_stands_for_the_slide_and_says_what_it_is(slide):
    whole = hemalum.score(slide, mpp=0.5)
    one, two = (hemalum.score(slide, mpp=0.5, sample=800, workers=n) for n in (1, 2))
    assert one.nuclei.equals(two.nuclei) and one.count == pytest.approx(800, rel=0.1)
    assert one.interval[0] < whole.percent_positive < one.interval[1]
    assert np.ptp(one.interval) > 15  # two halves this unlike; counting error alone gives 7
    assert one.figures["sampled"] and "in a sample of" in one.counted
    assert one.hotspot is None and whole.hotspot and not whole.figures["sampled"]
    part, full = (len(r.nuclei) / r.figures["analyzed_area_mm2"] for r in (one, whole))
    assert part == pytest.approx(full, rel=0.1)
    assert not hemalum.score(slide, mpp=0.5, sample=800, seed=1).nuclei.equals(one.nuclei)


def test_a_sample_larger_than_the_slide_is_the_slide(slide):
    corner = slide[:384, :384]
    whole, sampled = (hemalum.score(corner, mpp=0.5, sample=n) for n in (None, 10**6))
    assert not sampled.sampled and sampled.figures == whole.figures
    with pytest.raises(hemalum.UsageError):
        hemalum.score(corner, mpp=0.5, sample=0)

import json

import numpy as np
import pytest
import tifffile
from PIL import Image

from hemalum import Normalizer, open_slide
from hemalum.color.target import METHODS
from hemalum.pipeline import normalize
from hemalum.pipeline.job import Run, Task
from tests.commands import glass, he, hemalum, ihc, save, summary
from tests.slides.files import whole, write_svs


@pytest.fixture(scope="module")
def slide(tmp_path_factory):
    """A JPEG pyramid, large enough to be sampled and not read whole."""
    path = tmp_path_factory.mktemp("slide") / "core.svs"
    write_svs(path, np.tile(he().rgb, (2, 2, 1))[:1900, :1777])
    return path


@pytest.mark.parametrize("method", METHODS)
def test_a_slide_equals_its_pixels_as_one_array(slide, tmp_path, monkeypatch, method):
    monkeypatch.setattr(normalize, "TILE", 512)
    job = normalize.NormalizeJob.prepare(None, method, None, lossless=True)
    with open_slide(slide) as opened:
        job.run(opened, Task("core", tmp_path / "core", (), Run(2)))
    assert np.array_equal(tifffile.imread(tmp_path / "core.ome.tif"), job.normalizer(whole(slide)))


def test_the_command_writes_images_slides_and_a_report(slide, tmp_path):
    field, target = he(size=256).rgb, save(tmp_path / "target.png", he(size=512).rgb // 8 * 7)
    images = {"field": field, "blank": glass(), "brown": ihc(size=256).rgb}
    inputs = [save(tmp_path / f"{name}.png", rgb) for name, rgb in images.items()]
    Image.fromarray(field).save(inputs[0], icc_profile=b"the scanner's own")
    out = tmp_path / "out"
    hemalum("normalize", slide, *inputs, "--target", target, "-o", out, status=1)
    rows, normalizer = summary(out), Normalizer.fit(target)
    assert "IHC" in rows["brown"]["message"] and not (out / "brown.png").exists()
    assert "No tissue" in rows["blank"]["message"]
    assert np.array_equal(Image.open(out / "field.png"), normalizer(field))
    assert b"iCCP" not in (out / "field.png").read_bytes()
    with open_slide(out / rows["core"]["output"]) as written:
        assert written.mpp == 0.25 and len(written.levels) > 1
        difference = written.read(written.bounds()) - normalizer(whole(slide)).astype(np.int16)
    assert 0 < np.abs(difference).mean() < 3
    record = json.loads((out / "core" / "result.json").read_text())
    assert record["settings"]["target"]["name"] == "target.png"
    assert "Before, after and target" in (out / "report.html").read_text()


def test_the_target_is_never_written_over(tmp_path):
    target = save(tmp_path / "field.png", he(size=256).rgb)
    source, before = (
        save(tmp_path / "in" / "field.png", he(size=256, seed=1).rgb),
        target.read_bytes(),
    )
    hemalum("normalize", source, "--target", target, "-o", tmp_path)
    (row,) = summary(tmp_path).values()
    assert target.read_bytes() == before and row["output"] != target.name


def test_a_blank_target_is_a_wrong_call(tmp_path):
    blank = save(tmp_path / "blank.png", glass())
    done = hemalum("normalize", blank, "--target", blank, "-o", tmp_path / "out", status=2)
    assert "blank.png: the target is blank" in done.stderr

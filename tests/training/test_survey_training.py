import numpy as np
import pytest

from hemalum.tissue.cover import GLASS, TISSUE
from tests.commands import glass, he
from training.survey import examples, fit
from training.survey.staining import Stainer
from training.survey.textures import drawn_textures


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_brief_run_gives_a_model_that_tells_tissue_from_glass(monkeypatch):
    monkeypatch.setattr(examples, "SIDE", 64)
    monkeypatch.setattr(fit, "POOL", 200)
    monkeypatch.setattr(fit, "REAL_SHARE", 0)
    model = fit.train(fit.Material(Stainer(drawn_textures(2)), []), cover=150, palette=3, scale=2)
    rgb = he(size=256, sheet=True).rgb
    cover = model.cover(np.hstack([rgb, glass(size=256, noise=1)])[::4, ::4].copy())[0]
    assert (cover[:, :56] == TISSUE).mean() > 0.8 and (cover[:, 72:] == GLASS).mean() > 0.8
    assert model.stain_and_glass(rgb.reshape(-1, 3), None)[0].kind
    assert np.isfinite(model.pixel_sizes(rgb[None, :64, :64], (243, 242, 245))).all()

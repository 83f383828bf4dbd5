import numpy as np
import torch

from hemalum.io.models import load_model
from hemalum.models.cell_types.planes import ZERO
from training.cell_types import __main__ as training
from training.cell_types.crops import draw_crop
from training.cell_types.fields import TUMOR, drawn_fields


def test_a_short_training_on_drawn_glands_learns_and_survives_the_export(monkeypatch):
    monkeypatch.setattr(training, "BATCH", 6)
    monkeypatch.setattr(training, "FRESH", 1)
    torch.set_num_threads(1)
    rng = np.random.default_rng(0)
    fields = list(drawn_fields(rng, [], load_model("network"), 3))
    model = training.train({training.DRAWN: fields, "ocdc": fields}, steps=96)
    odds = {True: [], False: []}
    for field in fields * 4:
        crop = draw_crop(rng, field, as_he=True).turned(rng)
        x, y = crop.centers.astype(int).T
        assert (crop.planes[y, x, 1] > ZERO).mean() > 0.8  # The centers lie on their nuclei.
        found = model.run(crop.planes[..., :4].copy(), 0) @ model.region[0, :-1]
        for is_tumor, each in odds.items():
            each += found[(crop.region == TUMOR) == is_tumor].tolist()
    assert np.median(odds[True]) > np.percentile(odds[False], 70)

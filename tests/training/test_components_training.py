import numpy as np
import torch

from hemalum.color.referee import NUCLEI, rule
from hemalum.color.segmentation import evidence, tissue_colors
from hemalum.core.arrays import Patch
from hemalum.io.models import load_model
from hemalum.stains.density import optical_density
from tests.commands import he
from training.components.fields import Field
from training.components.fit import draw_examples, fit_referee


def test_brief_training_gives_a_referee_that_the_product_runs():
    torch.set_num_threads(1)
    model, scene = load_model("components"), he(size=256, sheet=True)
    labels = np.uint8(scene.components != 1)
    field = Field(optical_density(scene.rgb, (243, 242, 245)), labels, scene.mpp, "drawn", 1)
    weights = fit_referee(*draw_examples(model, [field], 40), steps=150)
    patches = [Patch(scene.rgb, np.ones((256, 256), bool))]
    ruling = rule(weights[None], evidence(model, patches, tissue_colors(patches)))
    found = ruling.classify(scene.rgb.reshape(-1, 3)) == NUCLEI
    assert np.corrcoef(found, labels.ravel() == NUCLEI)[0, 1] > 0.7

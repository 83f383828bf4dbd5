import numpy as np
import pytest
import torch

from hemalum.measure.chromogen import stain_table
from hemalum.measure.rays import cast_rays
from hemalum.models.membrane import PLACES, RAYS, MembraneModel
from hemalum.stains.immunostain import Stains
from training.membrane import fields
from training.membrane.network import fit, to_onnx


def test_a_briefly_trained_network_is_saved_as_it_learned():
    rng = np.random.default_rng(0)
    field = fields.crop(rng, fields.drawn_field(rng), 160)
    rgb = fields.photograph(rng, fields.draw_stain(rng, field).amount[..., None] * (0.3, 0.6, 0.8))
    centers = np.argwhere(field.nuclei)[::97, ::-1] + 0.5
    rays = cast_rays(rgb, field.nuclei, centers, stain_table((243, 242, 245), Stains()), 0.5)
    given, stained = [torch.from_numpy(each) for each in rays], rays.gap > np.median(rays.gap)
    network = fit([*given, torch.from_numpy(stained), torch.zeros(len(centers), RAYS)], 60)
    model = MembraneModel(np.frombuffer(to_onnx(network, [t[:2] for t in given]), np.uint8))
    chance, place = model.trace(rays)
    assert chance == pytest.approx(network(*given)[0].sigmoid().detach().numpy(), abs=1e-4)
    assert np.mean((chance > 0.5) == stained) > 0.8 and set(place.ravel()) <= set(PLACES)

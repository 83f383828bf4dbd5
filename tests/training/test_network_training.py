from functools import partial

import cv2
import numpy as np
import pytest
import torch

from hemalum.io.models import load_model
from hemalum.metrics.objects import object_scores
from hemalum.models.nuclei.network import input_table
from hemalum.scenes.stained import GLASS, draw_he
from training.network import fit as fitting
from training.network.collage import collage
from training.network.examples import SIDE, Source, draw
from training.network.fields import Labeled, prepare
from training.network.fit import fit
from training.network.model import to_model
from training.network.start import from_model
from training.network.teacher import outlined, train_teacher
from training.network.unet import UNet


@pytest.fixture(scope="module")
def image():
    scene = draw_he(size=192, sheet=True)
    return Labeled(scene.mpp, scene.rgb, scene.nuclei)


@pytest.fixture(scope="module")
def example(image):
    return partial(draw, [Source([prepare(image)], 1, (0.7, 1.4))])


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(fitting, "POOL", 64)
    monkeypatch.setattr(fitting, "BATCH", 8)


def test_a_collage_adds_nuclei_and_keeps_the_old_ones(image):
    crowded = collage(np.random.default_rng(0), image)
    assert set(np.unique(crowded.labels)) > set(np.unique(image.labels))
    added = crowded.labels > image.labels.max()
    assert (
        crowded.rgb[added & (image.labels == 0)].mean() < image.rgb[image.labels == 0].mean() - 20
    )


def test_restained_crops_keep_their_truth_on_the_stain(example):
    rng = np.random.default_rng(0)
    darker = []
    for levels, truth in (example(rng) for _ in range(200)):
        assert levels.shape == truth.shape == (SIDE, SIDE, 3)
        assert truth[..., :2].min() >= 0 and truth[..., :2].max() <= 1.001
        inside = truth[..., 0] > 0.5
        if inside.any():
            darker.append(levels[inside, 0].mean() > levels[~inside, 0].mean())
    assert np.mean(darker) > 0.9


def test_a_short_training_learns_and_survives_the_export(image, example):
    rng = np.random.default_rng(0)
    torch.manual_seed(0)
    network = UNet()
    fit(network, example, rng, steps=100, rate=0.01)
    model = to_model(network, np.stack([example(rng)[0] for _ in range(16)]))
    glass = tuple(GLASS)
    found = model.adapt([], glass)(image.rgb).probability
    levels = torch.from_numpy(cv2.LUT(image.rgb, input_table(glass)[None])).permute(2, 0, 1)
    exact = network(levels[None].float())[0, 0].sigmoid().detach().numpy()
    assert np.corrcoef(found.ravel(), exact.ravel())[0, 1] > 0.99
    assert np.corrcoef(found.ravel(), image.labels.ravel() > 0)[0, 1] > 0.6


def test_training_goes_on_from_the_shipped_model_and_its_teacher_outlines_points(image, example):
    rng = np.random.default_rng(0)
    network = from_model(load_model("network"), np.stack([example(rng)[0] for _ in range(16)]))
    teacher = train_teacher(network, *example.args, rng, steps=8)
    centers = [np.argwhere(image.labels == n).mean(0)[::-1] for n in np.unique(image.labels)[1:]]
    found = outlined(teacher, image.rgb, image.mpp, np.array(centers), complete=True, least=0.7)
    assert object_scores(image.labels, found.labels).f1 > 0.8

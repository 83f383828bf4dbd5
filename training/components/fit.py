"""Train the referee on the published method's results for random fields."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from hemalum.color import referee
from hemalum.color.referee import FEATURES, HIDDEN, LAYERS
from hemalum.color.segmentation import ComponentModel, averaged, evidence, tissue_colors
from hemalum.core.arrays import Array, Patch
from training.components.examples import example
from training.components.fields import UNKNOWN, Field

PIXELS = 384  # kept of each example
BATCH, BATCH_PIXELS = 96, 96
# Overlap with the truth is greatest when a rare class is called readily. Real red cells also stand
# out less than drawn ones.
CLASS_WEIGHTS = (1.6, 1.0, 0.7, 9.0, 1.0)
# Added to the trained scores, and chosen on the public sets.
LEANING = (0.0, 0.0, -0.4, 0.25, 0.0)
SUMMARY_NOISE = 0.025  # so that a summary does not give away which training image it is of


def draw_examples(
    model: ComponentModel, fields: Sequence[Field], count: int, seed: int = 0
) -> list[Array]:
    """Each example's summary, and the features and the label of some of its pixels."""
    rng, rows = np.random.default_rng(seed), []
    odds = np.array([field.weight for field in fields])
    for number in rng.choice(len(fields), count, p=odds / odds.sum()):
        rgb, labels = example(rng, fields[number])
        # `segment` fits on means of 2 x 2 pixels, and `normalize` of 4 x 4.
        means = [averaged(Patch(rgb, np.ones(labels.shape, bool)), rng.choice([2, 2, 4]))]
        shown = evidence(model, means, tissue_colors(means))
        chosen = rng.integers(labels.size, size=PIXELS)
        features = referee.color_terms(rgb.reshape(-1, 3)[chosen]) @ shown.features
        rows.append((shown.summary, features, labels.ravel()[chosen]))
    return [np.array(column) for column in zip(*rows, strict=True)]


def fit_referee(
    summaries: Array, features: Array, labels: Array, steps: int, seed: int = 0
) -> Array:
    """One row of the weights that `referee.rule` takes."""
    torch.manual_seed(seed)
    layers = nn.ModuleList(nn.Linear(*sizes) for sizes in pairwise(LAYERS))
    first, _, last = (layer for layer in layers if isinstance(layer, nn.Linear))
    nn.init.normal_(last.weight, std=0.01)
    nn.init.normal_(last.bias, std=0.3)
    center = torch.tensor(summaries.mean(axis=0))
    shown, pixels = torch.tensor(summaries) - center, torch.tensor(features)
    truth, weights = torch.tensor(labels).long(), torch.tensor(CLASS_WEIGHTS)
    groups = [
        {"params": [p for p in layers.parameters() if p.ndim == n], "weight_decay": decay}
        for n, decay in ((2, 0.15), (1, 0))
    ]
    optimizer = torch.optim.AdamW(groups, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 4e-3, steps, pct_start=0.1)
    for _ in range(steps):
        rows = torch.randint(len(shown), (BATCH,))
        start = int(torch.randint(PIXELS - BATCH_PIXELS + 1, ()))
        some = rows, slice(start, start + BATCH_PIXELS)
        noisy = shown[rows] + SUMMARY_NOISE * torch.randn(BATCH, LAYERS[0])
        scores = _scores(layers, noisy, pixels[some])
        loss = nn.functional.cross_entropy(scores, truth[some], weights, ignore_index=UNKNOWN)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
    first.bias.data -= first.weight.data @ center
    last.bias.data[-len(LEANING) :] += torch.tensor(LEANING)
    flat = [part.detach().t().ravel() for part in layers.parameters()]
    return torch.cat(flat).numpy().astype(np.float16)


def _scores(layers: nn.ModuleList, values: Tensor, features: Tensor) -> Tensor:
    """B x 5 x N, as `referee.rule` and `Ruling.classify` work them out."""
    for number, layer in enumerate(layers):
        values = layer(values.relu() if number else values)
    hidden = values[:, : (FEATURES + 1) * HIDDEN].reshape(BATCH, FEATURES + 1, HIDDEN).mT
    output = values[:, (FEATURES + 1) * HIDDEN :].reshape(BATCH, HIDDEN + 1, -1).mT
    active = torch.baddbmm(hidden[..., -1:], hidden[..., :-1], features.mT).relu()
    return torch.baddbmm(output[..., -1:], output[..., :-1], active)

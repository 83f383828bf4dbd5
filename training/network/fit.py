"""What the network learns: its loss, on batches from a pool of examples."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional

from hemalum.core.arrays import Array
from training.descent import descend, fast_arithmetic

BATCH = 16
# Staining a crop costs nearly as much as learning from it, so each is used about four times.
POOL, FRESH = 1024, 4

SETTLED = 0.75  # the share of the steps after which batch statistics are fixed

Draw = Callable[[Generator], tuple[Array, Array]]


def fit(
    network: nn.Module,
    draw: Draw,
    rng: Generator,
    *,
    steps: int,
    rate: float,
    checkpoint: Path | None = None,
) -> None:
    """Train in place on examples from `draw`."""
    inputs, truths = (
        np.stack(part) for part in zip(*(draw(rng) for _ in range(POOL)), strict=True)
    )

    def loss_at(step: int) -> Tensor:
        for slot in range(step * FRESH, (step + 1) * FRESH):
            inputs[slot % POOL], truths[slot % POOL] = draw(rng)
        if step == int(SETTLED * steps):
            _freeze_normalization(network, inputs)
        chosen = rng.choice(POOL, BATCH, replace=False)
        levels, truth = (_turned(torch.from_numpy(a[chosen]), step) for a in (inputs, truths))
        with fast_arithmetic():
            logits = network(levels.float())
        return _loss(logits.float(), truth)

    descend(network, loss_at, steps=steps, rate=rate, decay=0.03, checkpoint=checkpoint)


def _freeze_normalization(network: nn.Module, inputs: Array) -> None:
    """Batches of such varied stains have noisy statistics; the last steps use the whole pool's."""
    batches = torch.from_numpy(inputs).permute(0, 3, 1, 2).float().split(64)
    torch.optim.swa_utils.update_bn(batches, network)
    network.eval()


def _turned(batch: Tensor, step: int) -> Tensor:
    """One of the square's eight symmetries, with channels second."""
    batch = batch.transpose(1, 2) if step & 1 else batch
    batch = batch.flip([axis for axis in (1, 2) if step >> axis & 1])
    return batch.contiguous().permute(0, 3, 1, 2)


def _loss(logits: Tensor, truth: Tensor) -> Tensor:
    inside, depth, weight = truth.contiguous().unbind(1)
    inside_logit, depth_logit = logits.contiguous().unbind(1)
    entropy = functional.binary_cross_entropy_with_logits
    found = inside_logit.sigmoid()
    dice = 1 - (2 * (found * inside).sum() + 1) / (found.sum() + inside.sum() + 1)
    return entropy(inside_logit, inside) + dice + 3 * entropy(depth_logit, depth, weight)

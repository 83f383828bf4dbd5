"""The training loop."""

import time
from collections.abc import Callable

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional

from hemalum.core.arrays import Array

BATCH = 16
RATE = 0.006
# Staining a crop costs nearly as much as learning from it, so each is used about three times.
POOL, FRESH = 1024, 5

SETTLED = 0.8  # the share of the steps after which batch statistics are fixed

Draw = Callable[[Generator], tuple[Array, Array]]


def fit(network: nn.Module, draw: Draw, rng: Generator, *, steps: int) -> None:
    """Train in place on examples from `draw`."""
    inputs, truths = (
        np.stack(part) for part in zip(*(draw(rng) for _ in range(POOL)), strict=True)
    )
    network.to(memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    kernels = [p for p in network.parameters() if p.ndim > 1][1:-1]
    others = [p for p in network.parameters() if all(p is not kernel for kernel in kernels)]
    # Muon learns faster than Adam here. It takes matrices, so it is given views.
    matrices = [_as_matrix(kernel.detach()) for kernel in kernels]
    optimizers = [
        torch.optim.Muon(matrices, RATE, weight_decay=0.03, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(others, RATE, betas=(0.9, 0.98), weight_decay=0, fused=True),
    ]
    # Without hardware support, 16-bit arithmetic is slower than 32-bit.
    half = torch.cpu._is_avx512_bf16_supported()
    total, start = 0.0, time.process_time()
    for step in range(steps):
        for slot in range(step * FRESH, (step + 1) * FRESH):
            inputs[slot % POOL], truths[slot % POOL] = draw(rng)
        if step == int(SETTLED * steps):
            _freeze_normalization(network, inputs)
        chosen = rng.choice(POOL, BATCH, replace=False)
        levels, truth = (_turned(torch.from_numpy(a[chosen]), step) for a in (inputs, truths))
        with torch.autocast("cpu", torch.bfloat16, enabled=half):
            logits = network(levels.float())
        loss = _loss(logits.float(), truth)
        network.zero_grad()
        loss.backward()
        for matrix, kernel in zip(matrices, kernels, strict=True):
            assert kernel.grad is not None
            matrix.grad = _as_matrix(kernel.grad)
        for optimizer in optimizers:
            share = min((step + 1) / 100, 1, (1 - step / steps) / 0.7)
            optimizer.param_groups[0]["lr"] = RATE * share
            optimizer.step()
        total += loss.item()
        if (step + 1) % 1000 == 0:
            seconds = time.process_time() - start
            print(
                f"step {step + 1} of {steps}: loss {total / 1000:.4f}, {seconds:.0f} s", flush=True
            )
            total = 0.0
    network.eval()


def _freeze_normalization(network: nn.Module, inputs: Array) -> None:
    """Batches of such varied stains have noisy statistics; the last steps use the whole pool's."""
    batches = torch.from_numpy(inputs).permute(0, 3, 1, 2).float().split(64)
    torch.optim.swa_utils.update_bn(batches, network)
    network.eval()


def _as_matrix(kernel: Tensor) -> Tensor:
    return kernel.permute(0, 2, 3, 1).view(len(kernel), -1)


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

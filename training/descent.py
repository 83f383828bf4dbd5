"""The training loop of every network."""

import time
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn

CHANNELS_LAST = torch.channels_last
REPORT = 1000  # steps


def descend(
    network: nn.Module,
    loss_at: Callable[[int], Tensor],
    *,
    steps: int,
    rate: float,
    decay: float,
    checkpoint: Path | None = None,
) -> None:
    """Train in place on the loss of each step, and keep the weights in `checkpoint` on the way."""
    network.to(memory_format=CHANNELS_LAST).train()  # type: ignore[call-overload]
    kernels = [p for p in network.parameters() if p.ndim > 1 and min(p.shape[:2]) > 8]
    others = [p for p in network.parameters() if all(p is not kernel for kernel in kernels)]
    # Muon learns faster than Adam here. It takes matrices, so it is given views.
    matrices = [_as_matrix(kernel.detach()) for kernel in kernels]
    optimizers = [
        torch.optim.Muon(matrices, rate, weight_decay=decay, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(others, rate, betas=(0.9, 0.98), weight_decay=0, fused=True),
    ]
    total, start = 0.0, time.process_time()
    for step in range(steps):
        loss = loss_at(step)
        network.zero_grad()
        loss.backward()
        for matrix, kernel in zip(matrices, kernels, strict=True):
            assert kernel.grad is not None
            matrix.grad = _as_matrix(kernel.grad)
        for optimizer in optimizers:
            share = min((step + 1) / 100, 1, (1 - step / steps) / 0.7)
            optimizer.param_groups[0]["lr"] = rate * share
            optimizer.step()
        total += loss.item()
        if (step + 1) % REPORT == 0:
            seconds = time.process_time() - start
            print(f"step {step + 1}: loss {total / REPORT:.4f}, {seconds:.0f} s", flush=True)
            total = 0.0
            if checkpoint:
                torch.save(network.state_dict(), checkpoint)
    network.eval()


def fast_arithmetic() -> torch.autocast:
    """16-bit arithmetic where the processor has it; elsewhere it is slower than 32-bit."""
    return torch.autocast("cpu", torch.bfloat16, enabled=torch.cpu._is_avx512_bf16_supported())


def _as_matrix(kernel: Tensor) -> Tensor:
    return kernel.movedim(1, -1).view(len(kernel), -1)

"""Fitting each of the survey's networks to examples that are drawn as it learns."""

import math
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional

from hemalum.core.arrays import Array
from hemalum.models.survey.inputs import SQUARE, cover_input, scale_input
from hemalum.stains.staining import KINDS
from training.survey import examples
from training.survey.staining import Stainer
from training.survey.thumbnails import Thumbnail, thumbnail_square

REPORT_STEPS, WARM_STEPS = 500, 100
THUMBNAIL_MPP = 12  # they state none, and are at least this coarse
REAL_SHARE = 0.09  # of the cover network's examples are cut from real thumbnails
POOL = 1200  # examples that batches are drawn from, so that each is seen a few times


class Material(NamedTuple):
    stainer: Stainer
    thumbnails: list[Thumbnail]


class Plan(NamedTuple):
    steps: int
    rate: float
    checkpoint: Path  # a fit that was stopped goes on from here


def fit_cover(network: nn.Module, rng: Generator, material: Material, plan: Plan) -> None:
    def example() -> tuple[Array, ...]:
        if rng.random() < REAL_SHARE:
            rgb, right = thumbnail_square(rng, material.thumbnails, examples.SIDE)
        else:
            rgb, right = examples.overview(rng, material.stainer)
        # A scale bar or a fleck of dye has few pixels, and would be given up.
        weights = (np.bincount(right.ravel()) / right.size + 0.01) ** -0.4
        return cover_input(rgb), right, weights.astype(np.float32)[right]

    def loss(logits: Tensor, right: Tensor, weights: Tensor) -> Tensor:
        """Of the chance given to the right answers together, at every other pixel."""
        some = np.s_[..., rng.integers(2) :: 2, rng.integers(2) :: 2]
        chances = logits[some].contiguous().softmax(1)
        allowed = right[some][:, None] >> torch.arange(4).byte()[:, None, None] & 1
        return -(((chances * allowed).sum(1) + 1e-6).log() * weights[some]).mean()

    _fit(network, _batches(rng, example, size=7, fresh=2), loss, plan)


def fit_scale(network: nn.Module, rng: Generator, material: Material, plan: Plan) -> None:
    def example() -> tuple[Array, float]:
        if rng.random() > REAL_SHARE / 4:
            return examples.square(rng, material.stainer)
        rgb, _ = thumbnail_square(rng, material.thumbnails, SQUARE)
        return scale_input(rgb[None], tuple(rgb.max(axis=(0, 1))))[0], math.log(THUMBNAIL_MPP)

    def loss(output: Tensor, truth: Tensor) -> Tensor:
        """Laplace's likelihood, weighted so that hard squares are not given up."""
        error = output[:, 1].exp()
        return (
            ((output[:, 0] - truth).abs() / error + output[:, 1]) * error.detach().sqrt()
        ).mean()

    _fit(network, _batches(rng, example, size=32, fresh=9), loss, plan)


def fit_palette(network: nn.Module, rng: Generator, material: Material, plan: Plan) -> None:
    drawn = [examples.colors(rng, material.stainer) for _ in range(10 * plan.steps)]
    columns = [torch.from_numpy(np.array(column)) for column in zip(*drawn, strict=True)]

    def batches() -> Iterator[list[Tensor]]:
        while True:
            rows = torch.from_numpy(rng.integers(len(drawn), size=256))
            features, *truth = (column[rows] for column in columns)
            yield [features + 0.03 * torch.randn_like(features), *truth]

    def loss(output: Tensor, kind: Tensor, glass: Tensor) -> Tensor:
        logits, error = output[:, : len(KINDS)], output[:, len(KINDS) :] - 10 * glass
        # A wrong tint of the glass does more harm than a wrong brightness.
        tint = error - error.mean(dim=1, keepdim=True)
        return functional.cross_entropy(logits, kind) + error.abs().mean() + 2 * tint.abs().mean()

    _fit(network, batches(), loss, plan)


def _batches(
    rng: Generator, example: Callable[[], tuple], size: int, fresh: int
) -> Iterator[list[Tensor]]:
    """Batches of images, turned and mirrored, from a pool that gains `fresh` examples each time."""
    pool = [example() for _ in range(POOL // 5)]
    while True:
        pool = pool[-POOL:] + [example() for _ in range(fresh)]
        chosen = [pool[index] for index in rng.integers(len(pool), size=size)]
        batch = [torch.from_numpy(np.array(column)) for column in zip(*chosen, strict=True)]
        batch[0] = batch[0].bfloat16()
        axes, turn = [axis for axis in (-1, -2) if rng.random() < 0.5], rng.random() < 0.5
        batch = [(t.mT if turn else t).flip(axes) if t.ndim > 2 else t for t in batch]
        yield [batch[0].contiguous(memory_format=torch.channels_last), *batch[1:]]


def _fit(
    network: nn.Module, batches: Iterator[list[Tensor]], loss: Callable[..., Tensor], plan: Plan
) -> None:
    network.train().to(memory_format=torch.channels_last)
    # Muon learns more than Adam from few steps. It takes matrices, so it gets views of kernels.
    weights = [weight for weight in network.parameters() if weight.ndim > 1][:-1]
    matrices = [_matrix(weight.detach()) for weight in weights]
    others = [each for each in network.parameters() if all(each is not w for w in weights)]
    optimizers = (
        torch.optim.Muon(matrices, weight_decay=0.03, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(others, weight_decay=0.01, fused=True),
    )
    done, losses = 0, []
    if plan.checkpoint.exists():
        done, state = torch.load(plan.checkpoint)
        network.load_state_dict(state)
    for step in range(done + 1, plan.steps + 1):
        given, *truth = next(batches)
        with torch.autocast("cpu", torch.bfloat16, enabled=given.dtype == torch.bfloat16):
            output = network(given)
        value = loss(output.float(), *truth)
        network.zero_grad()
        value.backward()
        for matrix, weight in zip(matrices, weights, strict=True):
            matrix.grad = _matrix(weight.grad)
        for optimizer in optimizers:
            share = min(step / WARM_STEPS, 1.01 - step / plan.steps)
            optimizer.param_groups[0]["lr"] = plan.rate * share
            optimizer.step()
        losses.append(value.item())
        if step % REPORT_STEPS == 0:
            torch.save((step, network.state_dict()), plan.checkpoint)
            mean = np.mean(losses[-REPORT_STEPS:])
            print(f"{step}: loss {mean:.3f}, {time.process_time():.0f} s", flush=True)


def _matrix(weight: Tensor) -> Tensor:
    return weight.movedim(1, -1).view(len(weight), -1)

"""Fitting each of the survey's networks to examples that are drawn as it learns."""

import math
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional

from hemalum.core.arrays import Array
from hemalum.models.survey.inputs import SQUARE, cover_input, scale_input
from hemalum.models.survey.model import SurveyModel
from hemalum.stains.staining import KINDS
from training.descent import CHANNELS_LAST, descend, fast_arithmetic
from training.survey import examples, networks
from training.survey.staining import Stainer
from training.survey.thumbnails import Thumbnail, thumbnail_square

THUMBNAIL_MPP = 12  # they state none, and are at least this coarse
REAL_SHARE = 0.09  # of the cover network's examples are cut from real thumbnails
POOL = 1200  # examples that batches are drawn from, so that each is seen a few times


class Material(NamedTuple):
    stainer: Stainer
    thumbnails: list[Thumbnail]


def train(material: Material, *, cover: int, palette: int, scale: int) -> SurveyModel:
    """Fit each network for that many steps."""
    torch.manual_seed(0)
    rng, graphs = np.random.default_rng(0), []
    for network, fit, steps in (
        (networks.Cover(), fit_cover, cover),
        (networks.Palette(), fit_palette, palette),
        (networks.Scale(), fit_scale, scale),
    ):
        fit(network, rng, material, steps)
        graphs.append(np.frombuffer(networks.to_onnx(network), np.uint8))
    return SurveyModel(*graphs)


def fit_cover(network: nn.Module, rng: Generator, material: Material, steps: int) -> None:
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

    _fit(network, _batches(rng, example, size=7, fresh=2), loss, steps)


def fit_scale(network: nn.Module, rng: Generator, material: Material, steps: int) -> None:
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

    _fit(network, _batches(rng, example, size=32, fresh=9), loss, steps)


def fit_palette(network: nn.Module, rng: Generator, material: Material, steps: int) -> None:
    drawn = [examples.colors(rng, material.stainer) for _ in range(10 * steps)]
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

    _fit(network, batches(), loss, steps)


def _batches(
    rng: Generator, example: Callable[[], tuple], size: int, fresh: int
) -> Iterator[list[Tensor]]:
    """Batches of images, turned and mirrored, from a pool that gains `fresh` examples each time."""
    pool = [example() for _ in range(POOL // 5)]
    while True:
        pool = pool[-POOL:] + [example() for _ in range(fresh)]
        chosen = [pool[index] for index in rng.integers(len(pool), size=size)]
        batch = [torch.from_numpy(np.array(column)) for column in zip(*chosen, strict=True)]
        axes, turn = [axis for axis in (-1, -2) if rng.random() < 0.5], rng.random() < 0.5
        batch = [(t.mT if turn else t).flip(axes) if t.ndim > 2 else t for t in batch]
        yield [batch[0].contiguous(memory_format=CHANNELS_LAST), *batch[1:]]


def _fit(
    network: nn.Module, batches: Iterator[list[Tensor]], loss: Callable[..., Tensor], steps: int
) -> None:
    def loss_at(_: int) -> Tensor:
        given, *truth = next(batches)
        with fast_arithmetic() if given.ndim == 4 else nullcontext():
            output = network(given)
        return loss(output.float(), *truth)

    descend(network, loss_at, steps=steps, rate=4e-3, decay=0.03)

"""The membrane network: each ray is read alone, then with the rays around it."""

import io

import torch
from torch import Tensor, nn
from torch.nn import functional

from hemalum.models.membrane import LENGTH, PLACES, RAYS, Rays
from training.descent import descend

NOISE = 0.04  # optical density; added to the scale, so that noise is not blown up into ridges
WIDE, NARROW = 96, 32
BATCH = 160


class Dense(nn.Conv2d):
    """A linear layer. Its weights have a kernel's shape, which `descend` trains the faster way."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, 1)

    def forward(self, input: Tensor) -> Tensor:
        return functional.linear(input, self.weight.flatten(1), self.bias)


class RayNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.read = Dense(LENGTH + LENGTH // 2 + len(PLACES) + 4, WIDE)
        self.squeeze = Dense(WIDE, NARROW)
        self.near, self.far = Dense(3 * NARROW, NARROW), Dense(3 * NARROW, NARROW)
        self.whole = nn.Sequential(Dense(NARROW, 64), nn.ReLU(), Dense(64, NARROW))
        self.stained, self.place = Dense(NARROW, 1), Dense(NARROW, len(PLACES))
        # How far each place rises above what lies 1 to 1.5 µm to its sides.
        apart = (torch.arange(LENGTH)[:, None] - torch.tensor(PLACES)).abs().clamp(max=4)
        self.rises = torch.tensor([0.6, 0.2, -0.25, -0.25, 0])[apart]

    def forward(
        self, amount: Tensor, tint: Tensor, edge: Tensor, gap: Tensor
    ) -> tuple[Tensor, ...]:
        """Each ray's log odds of crossing a stained membrane, and of that lying at each place."""
        gain = 1 / (amount.amax(2).mean(1).relu()[:, None] + NOISE)
        # Ridges have a scale of their own, since they are slight on a brown cytoplasm.
        ridge = (amount @ self.rises).relu()
        ridge_gain = 1 / (8 * ridge.mean((1, 2))[:, None] + NOISE / 4)
        ridge = ridge * ridge_gain[..., None]
        scales = [each.expand_as(edge) for each in (2 * NOISE * gain, 2 * gain / ridge_gain)]
        sizes = torch.stack([edge / 8 - 1, gap / 12 - 1, *scales], 2)
        rays = torch.cat([amount * gain[..., None], tint * gain[..., None], ridge, sizes], 2)
        own = self.squeeze(self.read(rays).relu()).relu()
        near = self.near(_with_sides(own, 1)).relu()
        far = (self.far(_with_sides(near, 2)) + self.whole(near.mean(1))[:, None]).relu()
        return self.stained(far)[..., 0], self.place(far + own) + 2 * ridge


def _with_sides(rays: Tensor, apart: int) -> Tensor:
    around = (torch.arange(RAYS)[:, None] + apart * torch.arange(-1, 2)) % RAYS
    return rays.index_select(1, around.ravel()).reshape(-1, RAYS, 3 * NARROW)


def fit(examples: list[Tensor], steps: int) -> RayNetwork:
    """Learn from the arrays of the examples, end to end. Cells are mirrored at random."""
    torch.manual_seed(0)
    network = RayNetwork()

    def loss_at(step: int) -> Tensor:
        rows = torch.randint(len(examples[0]), (BATCH,))
        batch = (t[rows].flip(1) if step % 2 else t[rows] for t in examples)
        *rays, stained, place = (values.float() for values in batch)
        odds, places = network(*rays)
        misplaced = -places.log_softmax(2).gather(2, place.long()[..., None])[..., 0]
        loss = functional.binary_cross_entropy_with_logits(odds, stained)
        return loss + 0.15 * (misplaced * stained).mean()

    descend(network, loss_at, steps=steps, rate=0.01, decay=0.01)
    return network


class _Traced(nn.Module):
    def __init__(self, network: RayNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, *rays: Tensor) -> tuple[Tensor, Tensor]:
        odds, places = self.network(*rays)
        return odds.sigmoid(), places.argmax(2)


def to_onnx(network: RayNetwork, sample: list[Tensor]) -> bytes:
    """The graph of `MembraneModel`, traced on some cells' rays."""
    file, names = io.BytesIO(), [*Rays._fields, "stained", "place"]
    torch.onnx.export(
        _Traced(network),
        tuple(values.float() for values in sample),
        file,
        input_names=names[:-2],
        output_names=names[-2:],
        dynamic_axes={name: {0: "cells"} for name in names},
        dynamo=False,
    )
    return file.getvalue()

"""What the network learns: the types of cells, and where the tumor is."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from hemalum.models.cell_types.planes import UNIT, ZERO
from training.cell_types.crops import SIDE, Crop
from training.cell_types.fields import TUMOR, UNKNOWN
from training.cell_types.network import Network
from training.descent import descend, fast_arithmetic

BITS = torch.arange(3)
DOUBT = 0.03  # the share of labels taken to be wrong: a tumor's outline holds other cells too


def fit(
    network: Network,
    draw: Callable[[], Sequence[Crop]],
    *,
    steps: int,
    teacher: Network | None = None,
    checkpoint: Path | None = None,
) -> None:
    """Train in place on batches from `draw`. A `teacher` gives the types of cells on IHC."""

    def loss_at(step: int) -> Tensor:
        return _loss(network, draw(), teacher)

    descend(network, loss_at, steps=steps, rate=0.005, decay=0.1, checkpoint=checkpoint)
    # One batch's statistics are noisy, so the kept ones are averaged over many.
    batches = (as_input([crop for _ in range(4) for crop in draw()]) for _ in range(min(steps, 16)))
    torch.optim.swa_utils.update_bn(batches, network.encoder)


def as_input(crops: Sequence[Crop], *, clean: bool = False) -> Tensor:
    chosen = np.s_[..., 4:] if clean else np.s_[..., :4]
    planes = torch.from_numpy(np.stack([crop.planes[chosen] for crop in crops])).permute(0, 3, 1, 2)
    return planes.float().sub_(ZERO).div_(UNIT)


def _loss(network: Network, crops: Sequence[Crop], teacher: Network | None) -> Tensor:
    features, shares = _answers(network, crops)
    allowed = torch.from_numpy(np.concatenate([c.types for c in crops]))[:, None] >> BITS & 1
    errors = -((shares * allowed).sum(1) + DOUBT).log()
    counts = torch.tensor([len(crop.types) for crop in crops])
    if teacher and (restained := [crop for crop in crops if not crop.as_he]):
        rows = ~torch.tensor([crop.as_he for crop in crops]).repeat_interleave(counts)
        with torch.no_grad():
            taught = _answers(teacher, restained, clean=True)[1]
        errors = errors.index_put((rows,), -(taught * (shares[rows] + 1e-6).log()).sum(1))
    # The cells of one crop are much alike, so a crowded one does not count in full.
    weights = (counts + 10.0).rsqrt().repeat_interleave(counts)
    cells = errors @ weights / (weights.sum() + 1e-6)

    region = torch.from_numpy(np.stack([crop.region for crop in crops]))
    logits = network.region(features.permute(0, 2, 3, 1))[..., 0]
    right = torch.where(region == TUMOR, logits, -logits).sigmoid()
    return cells - 0.5 * ((right + DOUBT).log() * (region != UNKNOWN)).mean()


def _answers(
    network: Network, crops: Sequence[Crop], *, clean: bool = False
) -> tuple[Tensor, Tensor]:
    """The map of features, and each cell's probabilities."""
    with fast_arithmetic():
        features = network.encoder(as_input(crops, clean=clean))
    features = features.float()
    counts = torch.tensor([len(crop.types) for crop in crops])
    places = torch.nn.utils.rnn.pad_sequence([torch.from_numpy(c.centers) for c in crops], True)
    read = functional.grid_sample(
        features, places[:, None] * (2 / SIDE) - 1, padding_mode="border", align_corners=False
    )
    rows = read[:, :, 0].transpose(1, 2)[torch.arange(places.shape[1]) < counts[:, None]]
    shapes = torch.from_numpy(np.concatenate([crop.shapes for crop in crops]))
    return features, network.cell(torch.cat([rows, shapes], 1)).softmax(1)

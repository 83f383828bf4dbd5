"""From a trained network to the product's model."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy.linalg import block_diag

from hemalum.core.arrays import Array
from hemalum.models.cell_types.network import HALF, TypeNetwork
from hemalum.models.cell_types.planes import UNIT, ZERO
from hemalum.models.regions.tumor import TumorRegions
from training.cell_types.crops import Crop
from training.cell_types.fit import as_input
from training.cell_types.network import FEATURES, MIDDLE, Network
from training.graph import End, Graph, quantized

CLASSES = "tumor", "immune", "stromal"
REGIONS = TumorRegions(("Other", "Tumor"), (0, 1), 0.5, 0.5, True, False, 2.0, 0.0)
# Chosen among a few on the Ki-67 sets. A cell on H&E shows enough by itself.
LEAN, VOTE = (0.0, 0.05), (0.0, 0.5)


def to_model(he: Network, other: Network, sample: Sequence[Crop]) -> TypeNetwork:
    """The product's model, quantized for the ranges that it meets on `sample`."""
    graphs, hidden, output, region = zip(
        _parts(he, [crop for crop in sample if crop.as_he]),
        _parts(other, [crop for crop in sample if not crop.as_he]),
        strict=True,
    )
    # Each half has its own biases, which the one at the end of its features turns on.
    one = np.eye(HALF, dtype=np.float32)[:, -1:]
    joined = block_diag(*(np.hstack([layer, one]) for layer in hidden))
    head = (np.pad(layer, ((0, 1), (0, 0))) for layer in (joined, np.vstack(output)))
    return TypeNetwork(CLASSES, "", *head, *graphs, np.stack(region), lean=LEAN, vote=VOTE)


def _parts(network: Network, sample: Sequence[Crop]) -> tuple[Array, Array, Array, Array]:
    encoder, graph = network.eval().encoder, Graph()
    fine = graph.run(encoder.fine, "given")
    middle = graph.run(encoder.middle, fine)
    middle = graph.add("Add", middle, graph.doubled(graph.run(encoder.coarse, middle), MIDDLE))
    fine = graph.add("Add", fine, graph.doubled(graph.run(encoder.middle_up, middle), FEATURES))
    exact = graph.model("given", 4, graph.run(encoder.fine_up, fine), FEATURES)
    with torch.no_grad():
        step = float(encoder(as_input(sample)).max()) / 255
    ends = End("planes", 1 / UNIT, ZERO), End("map", step, 0)
    hidden, output, region = (
        np.vstack([layer.weight.detach().numpy().T, layer.bias.detach().numpy()])
        for layer in (network.cell[0], network.cell[2], network.region)
    )
    hidden[:FEATURES] *= step
    region[:FEATURES] *= step
    packed = quantized(exact, (crop.planes[..., :4] for crop in sample), *ends)
    return packed, hidden, output, region.ravel()

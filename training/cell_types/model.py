"""From a trained network to the product's model."""

from collections.abc import Sequence

import numpy as np
import torch

from hemalum.models.cell_types.network import TypeNetwork
from hemalum.models.cell_types.planes import UNIT, ZERO
from hemalum.models.regions.tumor import TumorRegions
from training.cell_types.crops import Crop
from training.cell_types.fit import as_input
from training.cell_types.network import FEATURES, MIDDLE, Network
from training.graph import End, Graph, quantized

CLASSES = "tumor", "immune", "stromal"
REGIONS = TumorRegions(("Other", "Tumor"), (0, 1), 0.5, 0.5, True, False, 2.0, 0.0)


def to_model(network: Network, sample: Sequence[Crop]) -> TypeNetwork:
    """The product's model, quantized for the ranges that it meets on `sample`."""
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
    packed = quantized(exact, (crop.planes for crop in sample), *ends)
    return TypeNetwork(CLASSES, "", hidden, output, packed, region.ravel())

"""From a trained network to the product's model."""

from typing import Any

import numpy as np
from scipy.special import expit

from hemalum.core.arrays import Array
from hemalum.models.nuclei.network import NetworkModel
from training.graph import End, Graph, folded, quantized
from training.network.crops import MPP
from training.network.unet import FINE, HEAD, MIDDLE, UNIT, ZERO, UNet

STANDARD_AREA = 36.0  # µm²
OUTLINE_LOGIT = 0.1  # The training outlines are generous; this draws them a little tighter.
LEAST_PROBABILITY = 0.7
GIVEN, FOUND = End("cells", 1 / UNIT, ZERO), End("maps", 1 / 20, 128)


def to_model(network: UNet, sample: Array) -> NetworkModel:
    """The product's model, quantized for `sample`: N x H x W x 3 input levels."""
    framed = np.pad(sample, ((0, 0), (1, 1), (1, 1), (0, 0)), "edge")
    rows, columns = framed.shape[1] // 2, framed.shape[2] // 2
    cells = framed.reshape(-1, rows, 2, columns, 6).swapaxes(2, 3).reshape(-1, rows, columns, 12)
    graph = quantized(_float_graph(network.eval()), cells, GIVEN, FOUND)
    logits = (np.arange(256) - FOUND.zero) * FOUND.step
    levels = expit([logits - OUTLINE_LOGIT, logits]).astype(np.float32)
    return NetworkModel(graph, levels, MPP, STANDARD_AREA, LEAST_PROBABILITY)


def _float_graph(network: UNet) -> Any:
    """`UNet.forward` on the cells of 2 x 2 pixels that `NetworkModel` describes."""
    graph = Graph()
    kernel, bias = folded(network.fine[0])
    kernel = kernel.reshape(-1, 3, 2, 2, 2, 2).transpose(0, 3, 5, 1, 2, 4).reshape(-1, 12, 2, 2)
    fine = graph.convolve("levels", kernel, bias, rectified=True)
    middle = graph.run(network.middle, fine)
    middle = graph.add("Add", middle, graph.doubled(graph.run(network.coarse, middle), MIDDLE))
    fine = graph.add("Add", fine, graph.doubled(graph.run(network.middle_up, middle), FINE))
    # The runtime is slow with fewer than 16 outputs, so the last layer takes two cells at once.
    pairs = graph.add("Reshape", graph.run(network.head[:1], fine), [0, 0, -1, 2 * HEAD])
    kernel, bias = folded(network.head[1])
    twice = np.kron(np.eye(2, dtype=np.float32)[..., None, None], kernel), np.tile(bias, 2)
    logits = graph.add("Reshape", graph.convolve(pairs, *twice, rectified=False), [0, 0, -1, 8])
    return graph.model("levels", 12, logits, 8)

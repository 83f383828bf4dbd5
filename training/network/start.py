"""A trainable network from a model's 8-bit graph, so that training can go on where it ended."""

from typing import Any

import onnx
import torch
from onnx import numpy_helper

from hemalum.core.arrays import Array
from hemalum.models.nuclei.network import NetworkModel
from training.network.unet import UNet

WEIGHT_SIZE = 0.1  # the root mean square at which weight decay holds a normalized layer


def from_model(model: NetworkModel, sample: Array) -> UNet:
    """The network that a model holds. `sample` is N x H x W x 3 input levels."""
    network = UNet().eval()
    layers: list[Any] = [layer for part in network.children() for layer in part.children()]
    for layer, (kernel, bias) in zip(layers, _convolutions(model), strict=True):
        if kernel.shape[1] == 12:  # cells of 2 x 2 pixels: row, column, color
            kernel = kernel.reshape(-1, 2, 2, 3, 2, 2).transpose(0, 3, 4, 1, 5, 2)
            kernel = kernel.reshape(-1, 3, 4, 4)
        outputs, inputs = layer[0].weight.shape[:2]  # The graph has the last layer twice over.
        kernel, bias = kernel[:outputs, :inputs], bias[:outputs]
        layer[0].weight.data = torch.tensor(kernel, dtype=torch.float32)
        layer[min(len(layer) - 1, 1)].bias.data = torch.tensor(bias, dtype=torch.float32)
    hooks = [layer.register_forward_pre_hook(_unfold) for layer in layers if len(layer) > 1]
    with torch.no_grad():
        network(torch.from_numpy(sample).permute(0, 3, 1, 2).float())
    for hook in hooks:
        hook.remove()
    return network


def _convolutions(model: NetworkModel) -> list[tuple[Array, Array]]:
    graph = onnx.load_from_string(model.graph.tobytes()).graph
    constants = {item.name: numpy_helper.to_array(item) for item in graph.initializer}
    found = []
    for node in graph.node:
        if node.op_type == "QLinearConv":
            given, kernel, steps, bias = (constants[node.input[k]] for k in (1, 3, 4, 8))
            found.append((kernel * steps[:, None, None, None], bias * steps * given))
    return found


def _unfold(layer: Any, given: tuple[torch.Tensor]) -> None:
    """Give a layer's batch normalization its statistics back, without changing its result."""
    convolution, normalization = layer[:2]
    size = convolution.weight.square().mean((1, 2, 3)).sqrt().clamp(min=1e-6) / WEIGHT_SIZE
    convolution.weight /= size[:, None, None, None]
    variance, mean = torch.var_mean(convolution(given[0]), (0, 2, 3))
    normalization.running_mean, normalization.running_var = mean, variance
    normalization.weight.data = size * (variance + normalization.eps).sqrt()
    normalization.bias += size * mean

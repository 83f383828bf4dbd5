"""The trained network as an 8-bit ONNX graph.

The graph is written out layer by layer so that it stays in bytes, with channels last, from end
to end. A general exporter leaves conversions that cost more than the convolutions do.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor, nn

from hemalum.core.arrays import Array
from training.network.unet import UNIT, ZERO, UNet

WEIGHT_LIMIT = 63  # Seven bits: with eight, sums overflow on processors that have only AVX2.
LOGIT_STEP, LOGIT_ZERO = 1 / 20, 128
LOGITS = (np.arange(256) - LOGIT_ZERO) * LOGIT_STEP  # what each output byte stands for


class Value(NamedTuple):
    """A tensor of the graph, which stands for `(byte - zero) * step`."""

    name: str
    step: float
    zero: int


class Convolution(NamedTuple):
    kernel: Array
    bias: Array
    mean: Array  # of each input channel
    stride: int
    padding: int


class Graph:
    """ONNX nodes, and their constants, in the order they were added."""

    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def add(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """Add a node on names and constants, and return the name of its output."""
        names = [item if isinstance(item, str) else self._constant(item) for item in inputs]
        output = f"v{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def _constant(self, value: Any) -> str:
        name = f"c{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name


def to_onnx(network: UNet, sample: Array) -> bytes:
    """Quantize to the ranges that the network meets on `sample`, N x H x W x 3 input levels."""
    seen = _activations(network, sample)
    graph = Graph()

    def run(layers: nn.Sequential, value: Value) -> Value:
        for layer in layers:
            before, after = seen[layer]
            step, zero = (LOGIT_STEP, LOGIT_ZERO) if layer is network.head[-1] else _range(after)
            value = _convolve(graph, _folded(layer, before), value, Value("", step, zero))
        return value

    def join(skip: Value, below: Value, reader: nn.Sequential) -> Value:
        """The sum of `skip` and `below` at twice its size; two copies beat the Resize operator."""
        wider = graph.add("Concat", below.name, below.name, axis=3)
        taller = graph.add("Concat", wider, wider, axis=2)
        below = below._replace(name=graph.add("Reshape", taller, graph.add("Shape", skip.name)))
        total = Value("", *_range(seen[reader[0]][0]))
        operands = *_operands(skip), *_operands(below), *_operands(total)[1:]
        return total._replace(name=graph.add("QLinearAdd", *operands, domain="com.microsoft"))

    fine = run(network.fine, Value("cells", 1 / UNIT, ZERO))
    middle = run(network.middle, fine)
    middle = join(middle, run(network.coarse, middle), network.middle_up)
    fine = join(fine, run(network.middle_up, middle), network.head)
    graph.nodes.append(helper.make_node("Identity", [run(network.head, fine).name], ["maps"]))
    return _serialized(graph)


def _activations(network: UNet, sample: Array) -> dict[nn.Module, tuple[Tensor, Tensor]]:
    """What goes into and comes out of each layer."""
    seen: dict[nn.Module, tuple[Tensor, Tensor]] = {}
    hooks = [
        layer.register_forward_hook(lambda at, given, made: seen.update({at: (given[0], made)}))
        for part in network.children()
        for layer in part.children()
    ]
    with torch.no_grad():
        network.eval()(torch.from_numpy(sample).permute(0, 3, 1, 2).float())
    for hook in hooks:
        hook.remove()
    return seen


def _range(values: Tensor) -> tuple[float, int]:
    """The step and zero of bytes that span all but the rarest values."""
    low, high = np.percentile(values.numpy(), [0.001, 99.999])
    step = float(high - min(low, 0)) / 255
    return step, round(-min(low, 0) / step)


def _folded(layer: Any, given: Tensor) -> Convolution:
    """A layer with its batch normalization folded in."""
    plain = layer[0] if len(layer) == 1 else nn.utils.fuse_conv_bn_eval(layer[0], layer[1])
    kernel, bias = plain.weight.detach().numpy(), plain.bias.detach().numpy()
    mean = given.mean((0, 2, 3)).numpy()
    if plain.in_channels == 3:  # The graph takes cells of 2 x 2 pixels: row, column, color.
        kernel = kernel.reshape(-1, 3, 2, 2, 2, 2).transpose(0, 3, 5, 1, 2, 4).reshape(-1, 12, 2, 2)
        return Convolution(kernel, bias, np.tile(mean, 4), stride=1, padding=0)
    return Convolution(kernel, bias, mean, plain.stride[0], plain.padding[0])


def _operands(value: Value) -> tuple[Any, ...]:
    return value.name, np.float32(value.step), np.uint8(value.zero)


def _convolve(graph: Graph, layer: Convolution, given: Value, result: Value) -> Value:
    """One layer. A result whose zero is 0 cannot go below it, which is the rectifier."""
    kernel, bias, mean, stride, padding = layer
    steps = np.maximum(np.abs(kernel).max(axis=(1, 2, 3)), 1e-4) / WEIGHT_LIMIT
    whole = np.round(kernel / steps[:, None, None, None])
    # Rounding shifts each channel's average; the bias takes that back.
    bias = bias + (kernel - whole * steps[:, None, None, None]).sum(axis=(2, 3)) @ mean
    # ONNX has channels first. The runtime works with them last, and drops both transposes.
    first = given._replace(name=graph.add("Transpose", given.name, perm=[0, 3, 1, 2]))
    output = graph.add(
        "QLinearConv",
        *_operands(first),
        *(whole.astype(np.int8), steps.astype(np.float32), np.zeros(len(steps), np.int8)),
        *_operands(result)[1:],
        np.round(bias / (steps * given.step)).astype(np.int32),
        strides=[stride] * 2,
        pads=[padding] * 4,
    )
    return result._replace(name=graph.add("Transpose", output, perm=[0, 2, 3, 1]))


def _serialized(graph: Graph) -> bytes:
    cells = helper.make_tensor_value_info("cells", TensorProto.UINT8, [1, None, None, 12])
    maps = helper.make_tensor_value_info("maps", TensorProto.UINT8, [1, None, None, 8])
    whole = helper.make_graph(graph.nodes, "nuclei", [cells], [maps], graph.constants)
    operators = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
    return bytes(
        helper.make_model(whole, opset_imports=operators, ir_version=8).SerializeToString()
    )

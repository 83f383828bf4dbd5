"""Trained networks as 8-bit ONNX graphs that work on bytes, channels last, end to end."""

import tempfile
from collections.abc import Iterable
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper
from onnxruntime import quantization
from torch import nn

from hemalum.core.arrays import Array


class End(NamedTuple):
    """A graph's input or output, of which a byte stands for (byte - zero) * step."""

    name: str
    step: float
    zero: int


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

    def convolve(self, value: str, *weights: Array, rectified: bool, **attributes: Any) -> str:
        # ONNX has channels first. The runtime works with them last, and drops both transposes.
        value = self.add("Transpose", value, perm=[0, 3, 1, 2])
        value = self.add("Conv", value, *weights, **attributes)
        value = self.add("Relu", value) if rectified else value
        return self.add("Transpose", value, perm=[0, 2, 3, 1])

    def run(self, layers: Any, value: str) -> str:
        for layer in layers:
            steps = {"strides": layer[0].stride, "pads": layer[0].padding * 2}
            value = self.convolve(value, *folded(layer), rectified=len(layer) > 1, **steps)
        return value

    def doubled(self, value: str, channels: int) -> str:
        """Twice as wide and tall. These copies take a tenth of the time of `Resize`."""
        rows = self.add("Reshape", self.add("Concat", value, value, axis=3), [-1, 1, 0, 0])
        taller = self.add("Reshape", self.add("Concat", rows, rows, axis=1), [1, -1, 0, 0])
        return self.add("Reshape", taller, [0, 0, -1, channels])

    def model(self, given: str, inputs: int, found: str, outputs: int) -> Any:
        """The nodes as a model, from one image with channels last to another."""
        ends = [
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, None, None, channels])]
            for name, channels in ((given, inputs), (found, outputs))
        ]
        whole = helper.make_graph(self.nodes, "network", ends[0], ends[1], self.constants)
        return helper.make_model(whole, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)

    def _constant(self, value: Any) -> str:
        name = f"c{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name


def folded(layer: Any) -> tuple[Array, Array]:
    """A layer's kernel and bias, with its batch normalization folded in."""
    plain = layer[0] if len(layer) == 1 else nn.utils.fuse_conv_bn_eval(layer[0], layer[1])
    return plain.weight.detach().numpy(), plain.bias.detach().numpy()


def quantized(model: Any, sample: Iterable[Array], given: End, found: End) -> Array:
    """The bytes of a graph in 8 bits, for the ranges that it meets on images of input bytes."""
    nodes = model.graph.node
    name = nodes[0].input[0]
    feeds = ({name: (image[None].astype(np.float32) - given.zero) * given.step} for image in sample)
    last = [node for node in nodes if node.op_type in ("Conv", "Relu")][-1]
    ends = dict.fromkeys([name, *nodes[0].output], given) | dict.fromkeys(last.output, found)
    fixed = {
        name: [{"scale": np.array(step, np.float32), "zero_point": np.array(zero, np.uint8)}]
        for name, (_, step, zero) in ends.items()
    }
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "network.onnx")
        quantization.quantize_static(
            model,
            path,
            SimpleNamespace(get_next=lambda: next(feeds, None)),
            activation_type=quantization.QuantType.QUInt8,
            per_channel=True,
            reduce_range=True,  # With eight bits, sums overflow on processors without VNNI.
            extra_options={"ForceQuantizeNoInputCheck": True, "TensorQuantOverrides": fixed},
        )
        # The runtime fuses the quantizer's nodes into 8-bit ones. Saving that spares each start.
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
        options.optimized_model_filepath = str(path)
        onnxruntime.InferenceSession(
            _between_bytes(onnx.load(path), given.name, found.name), options
        )
        fused = onnx.load(path)
    used = {node.domain for node in fused.graph.node}  # Older runtimes may not know the others.
    operators = [each for each in fused.opset_import if each.domain in used]
    whole = helper.make_model(fused.graph, opset_imports=operators, ir_version=8)
    return np.frombuffer(whole.SerializeToString(), np.uint8)


def _between_bytes(model: Any, given: str, found: str) -> bytes:
    """Cut off the conversions from and to floats, and name the new ends."""
    steps = [node.output[0] for node in model.graph.node if node.op_type == "QuantizeLinear"]
    names = {steps[0]: given, steps[-1]: found}
    for node in model.graph.node:
        node.input[:] = [names.get(name, name) for name in node.input]
        node.output[:] = [names.get(name, name) for name in node.output]
    extractor = onnx.utils.Extractor(onnx.shape_inference.infer_shapes(model))
    return bytes(extractor.extract_model([given], [found]).SerializeToString())

"""The convolutions of an ANN that is stored as ONNX, and what they read on a real frame."""

from collections import Counter
from math import prod
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from neurobgs.arrays import Planes
from neurobgs.converters.run_onnx import OnnxRuntime
from neurobgs.energy.activity import Activities, LayerActivity
from neurobgs.energy.events import Signal, Wiring, fed_by
from neurobgs.energy.workload import Workload, dense_workload, role_at
from neurobgs.errors import UserError
from neurobgs.graph.topology import Topology

_CONVOLUTIONS = {"Conv", "ConvTranspose"}
_NO_ARITHMETIC = {
    *("Cast", "Clip", "Concat", "Constant", "ConstantOfShape", "Flatten", "Gather", "Identity"),
    *("MaxPool", "Pad", "Relu", "Reshape", "Shape", "Slice", "Split", "Squeeze", "Transpose"),
    "Unsqueeze",
}


class OnnxLayers:
    """For inputs of the example's size. Sizes come from running, since a network that resizes to
    its input's size defeats shape inference."""

    def __init__(self, network: bytes, example: Planes, threads: int | None) -> None:
        OnnxRuntime(network).logits(example)  # Reports a damaged network before it is edited.
        model = onnx.ModelProto.FromString(network)
        self._nodes = nodes = [node for node in model.graph.node if node.op_type in _CONVOLUTIONS]
        others = Counter(node.op_type for node in model.graph.node)
        left = sorted(others.keys() - _CONVOLUTIONS - _NO_ARITHMETIC)
        self.uncounted = [f"{operator} ×{others[operator]}" for operator in left]

        tensors = {name for node in nodes for name in (*node.input[:2], node.output[0])}
        wanted = [("Shape", name) for name in sorted(tensors)]
        for operator, name in wanted + sorted({("Identity", node.input[0]) for node in nodes}):
            model.graph.node.append(onnx.helper.make_node(operator, [name], [f"{name}:{operator}"]))
            model.graph.output.append(onnx.ValueInfoProto(name=f"{name}:{operator}"))
        self._runtime = OnnxRuntime(model.SerializeToString(), threads)
        measured = self._runtime.outputs(example, [f"{name}:Shape" for _, name in wanted])
        shapes = {name: each.tolist() for (_, name), each in zip(wanted, measured, strict=True)}
        described = [
            _described(node, shapes, role_at(at, len(nodes))) for at, node in enumerate(nodes)
        ]
        self.workloads = [layer for layer, _ in described]
        self._wirings = [wiring for _, wiring in described]

    def activities(self, inputs: Planes) -> Activities:
        """Of any network. Each convolution is a layer that only sums."""
        found, reads = {}, self._read(inputs)
        for layer, wiring, read in zip(self.workloads, self._wirings, reads, strict=True):
            arrivals = wiring.deliver([Signal.of_values(read, wiring.groups)])
            found[layer.name] = LayerActivity.of(arrivals, None)
        return found

    def activations(self, inputs: Planes, topology: Topology) -> dict[str, NDArray]:
        """Of a network with this topology: what each layer but the readout puts out."""
        reads, channels = self._read(inputs, 1), topology.channels
        if [len(read) for read in reads] != [topology.in_channels(s) for s in topology.layers[1:]]:
            raise UserError("The model's ONNX network does not have its layers. Train it again.")
        found: dict[str, NDArray] = {}
        for spec, read in zip(topology.layers[1:], reads, strict=True):
            ends = np.cumsum([channels[name] for name in spec.inputs])
            found.update(zip(spec.inputs, np.split(read, ends[:-1]), strict=True))
        return found

    def _read(self, inputs: Planes, first: int = 0) -> list[NDArray]:
        names = [f"{node.input[0]}:Identity" for node in self._nodes[first:]]
        distinct = sorted(set(names))
        values = dict(zip(distinct, self._runtime.outputs(inputs, distinct), strict=True))
        return [values[name][0] for name in names]


def _described(node: Any, shapes: dict[str, list[int]], role: Any) -> tuple[Workload, Wiring]:
    options = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
    read, weight, written = (shapes[name] for name in (*node.input[:2], node.output[0]))
    strides, groups = tuple(options.get("strides", (1, 1))), options.get("group", 1)
    transposed = node.op_type == "ConvTranspose"
    layer = dense_workload(
        _module_path(node.name),
        role,
        tuple(weight),
        prod(read),
        prod(written),
        strides,
        groups,
        transposed,
    )
    spacing = strides, options.get("pads", (0, 0))[:2], options.get("dilations", (1, 1))
    sides = zip(read[2:], written[2:], weight[2:], *spacing, [transposed] * 2, strict=True)
    rows, columns = (fed_by(*side) for side in sides)
    return layer, Wiring(rows, columns, (written[2], written[3]), written[1], groups)


def _module_path(node_name: str) -> str:
    """torch's "/network/layer1/layer1.0/conv1/Conv" to "layer1.0.conv1"."""
    *scopes, operator = node_name.removeprefix("/").removeprefix("network/").split("/")
    inner = [*scopes[1:], ""]
    kept = [scope for scope, after in zip(scopes, inner, strict=False) if f"{scope}." not in after]
    _, mark, repeat = operator.partition("_")  # A module's second convolution is "Conv_1".
    return ".".join(kept) + mark + repeat if kept else node_name

"""The workloads of an ANN that is stored as ONNX."""

from collections import Counter
from collections.abc import Callable, Sequence
from math import prod

import onnx
from numpy.typing import NDArray

from neurobgs.energy.workload import Workload, dense_workload, role_at

_CONVOLUTIONS = {"Conv", "ConvTranspose"}
_NO_ARITHMETIC = {
    *("Cast", "Clip", "Concat", "Constant", "ConstantOfShape", "Flatten", "Gather", "Identity"),
    *("MaxPool", "Pad", "Relu", "Reshape", "Shape", "Slice", "Split", "Squeeze", "Transpose"),
    "Unsqueeze",
}


def onnx_workloads(
    network: bytes, run: Callable[[bytes, list[str]], Sequence[NDArray]]
) -> tuple[list[Workload], list[str]]:
    """Every convolution's workload, and the operators that are left uncounted.

    `run(network, names)` gives those outputs for one frame. Sizes come from running, since a
    network that resizes to its input's size defeats shape inference.
    """
    model = onnx.ModelProto.FromString(network)
    nodes = [node for node in model.graph.node if node.op_type in _CONVOLUTIONS]
    others = Counter(node.op_type for node in model.graph.node)
    tensors = sorted({name for node in nodes for name in (*node.input[:2], node.output[0])})
    for name in tensors:
        model.graph.node.append(onnx.helper.make_node("Shape", [name], [f"{name}:shape"]))
        model.graph.output.append(onnx.ValueInfoProto(name=f"{name}:shape"))
    measured = run(model.SerializeToString(), [f"{name}:shape" for name in tensors])
    shapes = {name: tuple(shape.tolist()) for name, shape in zip(tensors, measured, strict=True)}

    layers = []
    for position, node in enumerate(nodes):
        options = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
        layer = dense_workload(
            _module_path(node.name),
            role_at(position, len(nodes)),
            shapes[node.input[1]],
            inputs=prod(shapes[node.input[0]]),
            outputs=prod(shapes[node.output[0]]),
            strides=tuple(options.get("strides", (1, 1))),
            groups=options.get("group", 1),
            transposed=node.op_type == "ConvTranspose",
        )
        layers.append(layer)
    left = sorted(others.keys() - _CONVOLUTIONS - _NO_ARITHMETIC)
    return layers, [f"{operator} ×{others[operator]}" for operator in left]


def _module_path(node_name: str) -> str:
    """torch's "/network/layer1/layer1.0/conv1/Conv" to "layer1.0.conv1"."""
    *scopes, operator = node_name.removeprefix("/").removeprefix("network/").split("/")
    inner = [*scopes[1:], ""]
    kept = [scope for scope, after in zip(scopes, inner, strict=False) if f"{scope}." not in after]
    _, mark, repeat = operator.partition("_")  # A module's second convolution is "Conv_1".
    return ".".join(kept) + mark + repeat if kept else node_name

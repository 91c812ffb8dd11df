"""The graph's arithmetic in plain NumPy: slow, dense and easy to check."""

import numpy as np
from numpy.typing import NDArray

from neurobgs.arrays import Planes
from neurobgs.graph.graph import Graph, Layer, SpikeTrains, inputs_of, pack_train
from neurobgs.graph.neuron import Trace
from neurobgs.graph.topology import INPUT


def current(layer: Layer, inputs: NDArray) -> NDArray[np.int64]:
    """One step's current [C, H, W] from that step's inputs."""
    spec, weight = layer.spec, layer.weight.astype(np.float64)  # Exact, and uses BLAS.
    stride, pad, (_, height, width) = spec.stride, spec.padding, inputs.shape
    if spec.transposed:
        height, width = height * stride, width * stride
        total = np.zeros((spec.channels, height + spec.kernel, width + spec.kernel))
        for y, x in np.ndindex(spec.kernel, spec.kernel):
            spread = np.tensordot(weight[:, :, y, x].T, inputs, 1)
            total[:, y : y + height : stride, x : x + width : stride] += spread
        total = total[:, pad : pad + height, pad : pad + width]
    else:
        inputs = np.pad(inputs, ((0, 0), (pad, spec.kernel), (pad, spec.kernel)))
        total = np.zeros((spec.channels, height // stride, width // stride))
        for y, x in np.ndindex(spec.kernel, spec.kernel):
            window = inputs[:, y : y + height : stride, x : x + width : stride]
            total += np.tensordot(weight[:, :, y, x], window, 1)
    cells = total.reshape(spec.channels, -1, spec.pool, total.shape[2] // spec.pool, spec.pool)
    return cells.max(axis=(2, 4)).astype(np.int64) + layer.bias[:, None, None]


def trace(graph: Graph, planes: Planes) -> tuple[NDArray[np.int32], dict[str, Trace]]:
    """The logits [classes, H, W], and every spiking layer's spikes and membranes [T, C, h, w]."""
    _, height, width = planes.shape
    padded_height, padded_width = graph.topology.padded((height, width))
    padded = np.pad(planes, ((0, 0), (0, padded_height - height), (0, padded_width - width)))
    signals: dict[str, NDArray] = {
        INPUT: np.stack([inputs_of(graph.topology, padded)] * graph.steps)
    }
    traces = {}
    for layer in graph.layers:
        inputs = np.concatenate([signals[name] for name in layer.spec.inputs], axis=1)
        currents = np.stack([current(layer, step_inputs) for step_inputs in inputs])
        if layer is not graph.layers[-1]:
            traces[layer.spec.name] = layer.neuron.trace(currents)
            signals[layer.spec.name] = traces[layer.spec.name].spikes
    return currents.sum(axis=0)[:, :height, :width].astype(np.int32), traces


def run(graph: Graph, planes: Planes) -> tuple[NDArray[np.int32], SpikeTrains]:
    """As the engine gives them: the logits, and every spiking layer's spike trains."""
    logits, traces = trace(graph, planes)
    return logits, {name: pack_train(each.spikes) for name, each in traces.items()}

"""A spiking network's activity on one frame, to look at."""

import numpy as np
from numpy.typing import NDArray

from neurobgs.arrays import Planes
from neurobgs.engine import reference
from neurobgs.engine.engine import Engine
from neurobgs.graph.graph import Graph, inputs_of, unpack_train
from neurobgs.graph.topology import INPUT


def spikes_of(engine: Engine, planes: Planes) -> dict[str, NDArray[np.bool_]]:
    graph, trains = engine.graph, engine.spike_trains(planes)
    retina = {"retina": _first_inputs(graph, planes) > 0} if graph.topology.levels else {}
    return retina | {name: unpack_train(train, graph.steps) for name, train in trains.items()}


def membranes_of(engine: Engine, planes: Planes) -> dict[str, NDArray[np.int64]]:
    """The engine keeps no membranes, so the plain reference works them out from its spikes."""
    signals = spikes_of(engine, planes) | {INPUT: _first_inputs(engine.graph, planes)}
    membranes = {}
    for layer in engine.graph.layers[:-1]:
        membrane, steps = np.array(layer.neuron.initial), []
        for inputs in np.concatenate([signals[name] for name in layer.spec.inputs], axis=1):
            _, membrane = layer.neuron.step(membrane, reference.current(layer, inputs))
            steps.append(membrane)
        membranes[layer.spec.name] = np.stack(steps)
    return membranes


def _first_inputs(graph: Graph, planes: Planes) -> NDArray[np.int8]:
    """What the first layer reads at each step, on the padded grid."""
    below, right = np.subtract(
        graph.topology.padded((planes.shape[1], planes.shape[2])), planes.shape[1:]
    )
    padded = np.pad(planes, ((0, 0), (0, below), (0, right)))
    return np.stack([inputs_of(graph.topology, padded)] * graph.steps)

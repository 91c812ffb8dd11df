"""The spiking graph as a standalone torch network."""

from neurobgs.converters.standalone import Layer, SpikingNetwork
from neurobgs.graph import Graph
from neurobgs.model import Arrays


def build(network: type[SpikingNetwork], graph: Graph) -> SpikingNetwork:
    return network(_layers(graph), graph.steps, graph.topology.multiple, _weights(graph))


def _layers(graph: Graph) -> list[Layer]:
    return [
        Layer(
            spec.name,
            spec.inputs,
            spec.stride,
            spec.padding,
            spec.transposed,
            spec.pool,
            int(layer.threshold),
            int(layer.initial),
        )
        for spec, layer in zip(graph.topology.layers, graph.layers, strict=True)
    ]


def _weights(graph: Graph) -> Arrays:
    return {
        f"{layer.spec.name}.{part}": array
        for layer in graph.layers
        for part, array in (("weight", layer.weight), ("bias", layer.bias))
    }

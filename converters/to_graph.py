"""A trained network to the integer graph: batch norm folded, weights rounded to 8 bits."""

import numpy as np

from neurobgs.graph import Graph, Layer
from neurobgs.saen.layers import Synapses, TandemLayer, to_integers
from neurobgs.saen.network import Autoencoder
from neurobgs.topology import LayerSpec


def to_graph(network: Autoencoder) -> Graph:
    """The graph gives the spikes that `network` gives in quantised `tandem` mode."""
    *spiking, last = network.topology.layers
    tandem = [layer for layer in network.layers if isinstance(layer, TandemLayer)]
    layers = [
        _integer_layer(spec, layer.synapses, layer.initial_membrane)
        for spec, layer in zip(spiking, tandem, strict=True)
    ]
    readout = _integer_layer(last, network.readout, 0.0)
    return Graph(network.topology, (*layers, readout), logit_scale=1 / readout.threshold)


def _integer_layer(spec: LayerSpec, synapses: Synapses, initial_membrane: float) -> Layer:
    weight, bias, threshold = to_integers(*synapses.folded())
    return Layer(
        spec,
        weight.cpu().numpy().astype(np.int8, order="C"),
        bias.cpu().numpy().astype(np.int32),
        threshold,
        int(initial_membrane * threshold),
    )

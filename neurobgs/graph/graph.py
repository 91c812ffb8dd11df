"""The spiking graph: frozen integer data whose arithmetic every back end reproduces exactly.

At each of T steps a layer's current is I = pool(conv(inputs) + bias), where the inputs are that
step's spikes, or for the first layer the same input every time: int8 planes, or the spikes that
they name. It drives the layer's neurons.
The readout's logits are its currents summed over the steps.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from neurobgs.arrays import Planes
from neurobgs.errors import UserError
from neurobgs.graph.neuron import Neuron
from neurobgs.graph.topology import LayerSpec, Topology

EXACT_LIMIT = 2**24
"""float32 holds every integer up to here, so float runtimes give the same spikes."""
PLANE_LIMIT = 128
WEIGHT_BITS = 8

SpikeTrains = dict[str, NDArray[np.uint32]]
"""For each spiking layer, [channels, height, width] on the padded grid; bit t is step t's spike."""


@dataclass(frozen=True, eq=False)
class Layer:
    spec: LayerSpec
    weight: NDArray[np.int8]
    bias: NDArray[np.int32]
    neuron: Neuron = Neuron()

    def phases(self, lead: int = 0) -> NDArray[np.int8]:
        """The layer as ordinary convolutions, one for each place in the `up` × `up` cell that an
        input pixel makes: [out, row in cell, column in cell, in, taps, taps].

        The cells start `lead` pixels before the uncropped output of a transposed convolution.
        """
        if not self.spec.transposed:
            return self.weight[:, None, None]
        up, taps = self.spec.up, -(-(lead + self.spec.kernel) // self.spec.up)
        margins = lead, taps * up - lead - self.spec.kernel
        weight = np.pad(self.weight, ((0, 0), (0, 0), margins, margins))
        cells = weight.reshape(*weight.shape[:2], taps, up, taps, up)
        return cells.transpose(1, 3, 5, 0, 2, 4)[..., ::-1, ::-1]

    @cached_property
    def _sums(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Of each neuron's positive weights, and of its negative ones, in magnitude."""
        phases = self.phases()
        weight = phases.reshape(*phases.shape[:3], -1)
        rise = np.maximum(weight, 0).sum(axis=3, dtype=np.int64)
        return rise, rise - weight.sum(axis=3, dtype=np.int64)

    def current_bound(self, topology: Topology) -> int:
        """No step's current, nor any partial sum of it, can be larger than this in magnitude."""
        rise, fall = self._sums
        dense = not topology.reads_spikes(self.spec)
        swing = PLANE_LIMIT * (rise + fall) if dense else np.maximum(rise, fall)
        return int((swing.max(axis=(1, 2)) + np.abs(self.bias.astype(np.int64))).max())

    def membrane_bound(self, topology: Topology) -> int:
        return self.neuron.membrane_bound(self.current_bound(topology), topology.steps)


@dataclass(frozen=True, eq=False)
class Graph:
    """`logit_scale` turns the integer logits into the real ones the network was trained on."""

    topology: Topology
    layers: tuple[Layer, ...]
    logit_scale: float
    weight_bits: int = WEIGHT_BITS

    def __post_init__(self) -> None:
        if tuple(layer.spec for layer in self.layers) != self.topology.layers:
            raise UserError("The graph's layers are not those of its topology")
        if not 0 < self.logit_scale < np.inf:
            raise UserError(f"The graph's logit scale must be positive, not {self.logit_scale}")
        if not 2 <= self.weight_bits <= WEIGHT_BITS:
            raise UserError(f"A weight has 2 to {WEIGHT_BITS} bits, not {self.weight_bits}")
        for layer in self.layers:
            spec, shape = layer.spec, self.topology.weight_shape(layer.spec)
            if layer.weight.dtype != np.int8 or layer.weight.shape != shape:
                raise spec.error(f"needs int8 weights of shape {shape}")
            if layer.bias.dtype != np.int32 or layer.bias.shape != (spec.channels,):
                raise spec.error(f"needs {spec.channels} int32 biases")
            ceiling = EXACT_LIMIT / layer.neuron.resolution(self.steps)
            if not 0 <= layer.neuron.initial < layer.neuron.threshold < ceiling:
                raise spec.error(f"needs 0 <= initial membrane < threshold < {ceiling:,.0f}")
            if layer.membrane_bound(self.topology) >= EXACT_LIMIT:
                raise spec.error(
                    "could drive a membrane past 2^24, where spikes stop being exact. "
                    "Use fewer steps or fewer input channels"
                )
        limit = weight_limit(self.weight_bits)
        for layer in self.layers[: -1 if self.shuffles else None]:
            if layer.weight.max() > limit or layer.weight.min() < -limit - 1:
                raise layer.spec.error(f"has weights of more than {self.weight_bits} bits")

    @property
    def steps(self) -> int:
        return self.topology.steps

    @property
    def shuffles(self) -> bool:
        """Whether the readout only moves the last layer's spike counts to their pixels, scales
        them and takes off an offset. A host can do that with no synapses."""
        weight, gain = self.layers[-1].weight, self.layers[-1].weight.item(0)
        return (
            self.topology.can_shuffle
            and gain > 0
            and np.array_equal(weight.reshape(len(weight), -1), gain * np.eye(len(weight)))
        )


def weight_limit(bits: int) -> int:
    return 2 ** (bits - 1) - 1


def firing_levels(levels: int) -> NDArray[np.int8]:
    """For each of a plane's neurons, in the order of their channels, the value that names it."""
    return np.outer([1, -1], np.arange(1, levels + 1)).ravel().astype(np.int8)


def inputs_of(topology: Topology, planes: Planes) -> NDArray[np.int8]:
    """What the first layer reads, [..., channels, height, width]: the planes, or their spikes."""
    return spikes_named(planes, topology.levels)


def spikes_named(planes: Planes, levels: int) -> NDArray[np.int8]:
    """A channel of 0 or 1 for each of a plane's neurons. With no levels, the planes themselves."""
    if not levels:
        return planes
    spikes = planes.clip(-levels, levels)[..., None, :, :] == firing_levels(levels)[:, None, None]
    return spikes.reshape(*planes.shape[:-3], -1, *planes.shape[-2:]).view(np.int8)


def unpack_train(train: NDArray[np.uint32], steps: int) -> NDArray[np.bool_]:
    """Bit-packed [...] to spikes [T, ...]."""
    return np.stack([(train >> step) & 1 == 1 for step in range(steps)])


def pack_train(spikes: NDArray) -> NDArray[np.uint32]:
    """Spikes [T, ...] to bit-packed [...]."""
    return np.bitwise_or.reduce([each.astype(np.uint32) << at for at, each in enumerate(spikes)])

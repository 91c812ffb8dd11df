"""The three energy models, in picojoules a frame for one layer. docs/energy.md derives them."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from neurobgs.energy.costs import Costs
from neurobgs.energy.workload import VALUE_BITS, Workload

Amount = float | NDArray[np.float64]
"""One figure, or one for each frame."""
Schedule = Literal["layer_by_layer", "step_by_step"]
SCHEDULES: tuple[Schedule, ...] = ("layer_by_layer", "step_by_step")


class Parts(NamedTuple):
    """Where the energy of `with_memory` goes."""

    arithmetic: Amount
    weights: Amount
    signals: Amount
    state: Amount
    """Membranes, and the background's memory."""


class AnnPricing:
    """A dense network: fp32 in `paper` and `counted`, int8 in `with_memory`."""

    def __init__(self, layers: Sequence[Workload], costs: Costs) -> None:
        self.costs = costs
        self.near_pj = costs.bit_pj()
        self.weight_store_pj = costs.bit_pj(VALUE_BITS * sum(layer.weights for layer in layers))

    def paper(self, layer: Workload) -> float:
        """Eq. 15."""
        return layer.paper_operations * self.costs.mac_pj

    def counted(self, layer: Workload) -> float:
        return layer.macs * self.costs.mac_pj

    def with_memory(self, layer: Workload) -> Parts:
        if layer.role == "background":
            return Parts(self.counted(layer), 0, 0, 2 * self.moved(8 * layer.state_bytes))
        add_pj = self.costs.add_pj(layer.dense_bits)
        return Parts(
            arithmetic=layer.macs * (self.costs.int8_multiply_pj + add_pj) + layer.neurons * add_pj,
            weights=self.weights_loaded(layer) + self.weights_shared(layer),
            signals=self.inputs_read(layer, VALUE_BITS) + self.moved(VALUE_BITS * layer.neurons),
            state=0,
        )

    def moved(self, bits: int) -> float:
        """A whole buffer, read from or written to the smallest memory that holds it."""
        return bits * self.costs.bit_pj(bits)

    def weights_loaded(self, layer: Workload) -> float:
        """From the memory that holds the whole network's, into the nearest."""
        return VALUE_BITS * layer.weights * self.weight_store_pj

    def weights_shared(self, layer: Workload) -> float:
        return VALUE_BITS * max(layer.macs / self.costs.reuse, layer.weights) * self.near_pj

    def inputs_read(self, layer: Workload, bits: int) -> float:
        """Brought near once, then fetched for each group of connections that shares them."""
        fetches = layer.macs / max(min(self.costs.reuse, layer.fan_out), 1)
        return self.moved(bits * layer.inputs) + bits * fetches * self.near_pj


class SnnPricing:
    """The same network, memory and costs, driven by spikes for `steps` steps."""

    def __init__(self, layers: Sequence[Workload], costs: Costs, steps: int) -> None:
        self.costs, self.steps, self.dense = costs, steps, AnnPricing(layers, costs)
        self.membrane_store_pj = costs.bit_pj(sum(map(self.membrane_bits, layers)))

    def macs(self, layer: Workload) -> int:
        return 0 if layer.spike_connections else layer.macs * layer.passes

    def updates(self, layer: Workload) -> int:
        return layer.neurons * self.steps * layer.integrates

    def membrane_bits(self, layer: Workload) -> int:
        return layer.neurons * layer.membrane_bits(self.steps) * layer.integrates

    def paper(self, layer: Workload, spikes: Amount) -> Amount:
        """Eq. 13, 14 and 16."""
        return layer.paper_operations * spikes / max(layer.neurons, 1) * self.costs.accumulate_pj

    def counted(self, layer: Workload, accumulates: Amount) -> Amount:
        return (
            self.macs(layer) * self.costs.mac_pj
            + accumulates * self.costs.accumulate_pj
            + self.updates(layer) * self.costs.neuron_update_pj
        )

    def with_memory(self, layer: Workload, accumulates: Amount, schedule: Schedule) -> Parts:
        dense, costs = self.dense, self.costs
        if layer.role == "background":
            return dense.with_memory(layer)
        visits = self.steps if schedule == "step_by_step" else 1
        train_bits = self.steps // visits
        # Every visit but the last stores the membranes, and every one but the first fetches them.
        transfers = 2 * (visits - 1)
        if layer.spike_connections:
            # Spikes come singly, so no two accumulates share a fetched weight.
            weights = (
                visits * dense.weights_loaded(layer) + accumulates * VALUE_BITS * dense.near_pj
            )
            inputs = visits * dense.inputs_read(layer, train_bits)
        else:
            weights = min(visits, layer.passes) * dense.weights_loaded(layer)
            weights += layer.passes * dense.weights_shared(layer)
            inputs = layer.passes * dense.inputs_read(layer, VALUE_BITS)
            if layer.passes == 1 < visits:  # The constant current is stored, then fetched.
                transfers += visits
        outputs = (
            visits * dense.moved(train_bits * layer.neurons)
            if layer.fires
            else dense.moved(VALUE_BITS * layer.neurons)
        )
        # An update is two adds: the current, and the threshold taken away to compare and reset.
        adds = self.macs(layer) + accumulates + 2 * self.updates(layer)
        return Parts(
            arithmetic=self.macs(layer) * costs.int8_multiply_pj
            + adds * costs.add_pj(layer.membrane_bits(self.steps)),
            weights=weights,
            signals=inputs + outputs,
            state=transfers * self.membrane_bits(layer) * self.membrane_store_pj,
        )

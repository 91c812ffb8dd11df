"""The work that real frames cause, by one rule for spiking networks and ANNs.

A zero costs nothing. On each connection, an input of 1 costs an accumulate and any other a
multiply-add. A neuron is updated in a step if an input reaches it, or if it puts something out.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from neurobgs.arrays import Planes, Size
from neurobgs.energy.events import Arrivals, Signal, Wiring
from neurobgs.energy.workload import Workload
from neurobgs.graph.graph import SpikeTrains
from neurobgs.graph.topology import INPUT, Topology


class LayerActivity(NamedTuple):
    """Of one layer: each is a number for one frame, or an array of them for many."""

    accumulates: Any = 0
    macs: Any = 0
    updates: Any = 0
    reached: Any = 0
    """Neurons that an input reached, summed over the passes."""
    inputs: Any = 0
    """Those that were not zero, as are `outputs`."""
    outputs: Any = 0
    peak_outputs: Any = 0
    """In the busiest step."""
    moved_bytes: Any = 0
    """By the front end."""

    @classmethod
    def of(cls, arrivals: Arrivals, fired: NDArray | None) -> "LayerActivity":
        """`fired` is the outputs at each [step, place], or `None` for a layer that only sums."""
        events, accumulates, macs, marks, width = arrivals
        reached = width * int(np.count_nonzero(marks))
        if fired is None:
            sums = width * int(np.count_nonzero(marks.any(axis=0)))
            return cls(accumulates, macs, sums, reached, events, sums)
        # A held input has one row of marks, and drives its neurons at every step.
        updates = reached * len(fired) // len(marks) + int((fired * ~marks).sum(dtype=np.uint32))
        at_step = fired.sum(axis=1, dtype=np.uint32).tolist()
        return cls(accumulates, macs, updates, reached, events, sum(at_step), max(at_step))

    @classmethod
    def dense(cls, layer: Workload) -> "LayerActivity":
        """Of one pass that skips nothing."""
        return cls(0, layer.macs, layer.neurons, layer.neurons, layer.inputs, layer.neurons)


Activities = dict[str, LayerActivity]


@dataclass
class Recording:
    """Frames of one size."""

    layers: list[Workload]
    frames: list[np.ndarray] = field(default_factory=list)

    def add(self, own: Activities, on_counts: Activities | None = None) -> None:
        """`on_counts` holds the layers that would do other work as an ANN."""
        views = own, own | (on_counts or {})
        rows = [[view.get(layer.name, LayerActivity()) for layer in self.layers] for view in views]
        self.frames.append(np.array(rows, np.int64))

    def activities(self) -> list[list[LayerActivity]]:
        """Every layer's over all the frames: as it runs, and as an ANN."""
        views = np.array(self.frames, float).transpose(1, 2, 3, 0)
        return [[LayerActivity(*layer) for layer in view] for view in views]


class Counter:
    """Counts a topology's work on planes of one size."""

    def __init__(self, topology: Topology, size: Size) -> None:
        sizes, self._topology = topology.sizes(size), topology
        self._wirings = {
            spec.name: Wiring.of_spec(spec, sizes[spec.inputs[0]], sizes[spec.name])
            for spec in topology.layers
        }

    def spikes(self, planes: Planes, trains: SpikeTrains) -> tuple[Activities, Activities]:
        """As the spiking network runs, and as an ANN would on the same spike counts."""
        spikes, counts, first = {}, {}, self._first(planes)
        for name, train in trains.items():
            spikes[name], counts[name] = Signal.of_trains(train, self._topology.steps)
        return self._count(first, spikes), self._count(first, counts)

    def activations(self, planes: Planes, values: Mapping[str, NDArray]) -> Activities:
        """Of an ANN, from the outputs [channels, height, width] of all but its readout."""
        signals = {name: Signal.of_values(each) for name, each in values.items()}
        return self._count(self._first(planes), signals)

    def _first(self, planes: Planes) -> Arrivals:
        signal = Signal.of_levels(planes) if self._topology.levels else Signal.of_values(planes)
        return self._wirings[self._topology.layers[0].name].deliver([signal])

    def _count(self, first: Arrivals, signals: dict[str, Signal]) -> Activities:
        found = {}
        for spec in self._topology.layers:
            arrivals = first
            if INPUT not in spec.inputs:
                arrivals = self._wirings[spec.name].deliver([signals[name] for name in spec.inputs])
            own = signals.get(spec.name)
            fired = own.events.reshape(len(own.events), -1) if own else None
            found[spec.name] = LayerActivity.of(arrivals, fired)
        return found

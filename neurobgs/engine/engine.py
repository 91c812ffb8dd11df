"""The event-driven engine: it does work only where there is a spike."""

from concurrent.futures import ThreadPoolExecutor
from math import prod

import numba
import numpy as np
from numpy.typing import NDArray

from neurobgs.arrays import Planes
from neurobgs.engine import kernels
from neurobgs.engine.plan import Plan
from neurobgs.engine.scheduler import Scheduler
from neurobgs.errors import UserError
from neurobgs.graph.graph import Graph, SpikeTrains


class Engine:
    """Runs a graph on planes of any size. It owns its buffers, so give each thread its own."""

    def __init__(self, graph: Graph, threads: int | None = None) -> None:
        self.graph, self.threads = graph, threads or numba.config.NUMBA_DEFAULT_NUM_THREADS
        self._pool = ThreadPoolExecutor(max(1, self.threads - 1), "neurobgs-engine")
        self._schedulers: dict[bool, Scheduler] = {}

    def logits(self, planes: Planes) -> NDArray[np.int32]:
        """[classes, height, width]"""
        return self._run(planes, keeps_spikes=False)

    def spike_trains(self, planes: Planes) -> SpikeTrains:
        """Every spiking layer's, with a bit for each step."""
        bits = np.uint32(1) << np.arange(self.graph.steps, dtype=np.uint32)
        return {name: batch[0] for name, batch in self._tallies(planes[None], bits).items()}

    def counts(self, batch: Planes) -> dict[str, NDArray[np.float32]]:
        """Each spiking layer's spikes summed over the steps, [N, C, H, W] and channels last."""
        return self._tallies(batch, np.ones(self.graph.steps, np.float32))

    def _run(self, planes: Planes, keeps_spikes: bool) -> NDArray[np.int32]:
        if planes.dtype != np.int8 or planes.shape[:-2] != (len(self.graph.topology.planes),):
            raise UserError(
                f"The graph reads {len(self.graph.topology.planes)} int8 planes, "
                f"not {planes.dtype} {planes.shape}."
            )
        scheduler, size = self._schedulers.get(keeps_spikes), (planes.shape[1], planes.shape[2])
        if scheduler is None or scheduler.plan.size != size:
            scheduler = Scheduler(Plan(self.graph, size, keeps_spikes), self.threads, self._pool)
            self._schedulers[keeps_spikes] = scheduler
        logits = np.empty(scheduler.plan.logits_shape, np.int32)
        scheduler.run(np.ascontiguousarray(planes), logits)
        return scheduler.plan.cropped(logits)

    def _tallies(self, batch: Planes, values: NDArray) -> dict[str, NDArray]:
        """For each neuron, the sum of the `values` of the steps at which it fired."""
        sizes = self.graph.topology.sizes((batch.shape[-2], batch.shape[-1]))
        shapes = {
            spec.name: (len(batch), *sizes[spec.name], spec.channels)
            for spec in self.graph.topology.spiking_layers
        }
        # The allocator keeps one large block between calls, but faults many small ones in afresh.
        ends = np.cumsum([prod(shape) for shape in shapes.values()])
        parts = np.split(np.zeros(ends[-1], values.dtype), ends[:-1])
        totals = {
            name: each.reshape(shapes[name]) for name, each in zip(shapes, parts, strict=True)
        }
        for sample, planes in enumerate(batch):
            self._run(planes, keeps_spikes=True)
            stages = self._schedulers[True].plan.stages
            for stage, total in enumerate(totals.values()):
                kernels.tally(stages, stage, values, total[sample])
        return {name: total.transpose(0, 3, 1, 2) for name, total in totals.items()}

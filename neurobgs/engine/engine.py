"""The event-driven engine: it does work only where there is a spike."""

import time
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numba
import numpy as np
from numpy.typing import NDArray

from neurobgs.engine import kernels
from neurobgs.engine.plan import Plan, Rows
from neurobgs.errors import UserError
from neurobgs.graph import Graph, Planes, Trains
from neurobgs.topology import INPUT, Size

MIN_BAND_ROWS = 96
"""A thinner band would spend more on the rows it shares with its neighbours than it saves."""
WORTH_SHARING_SECONDS = 1e-3
"""Waking other threads costs more than it saves on a frame with less work than this."""


class _Band:
    """Some rows of the logits, with its own copy of every row they need: threads never meet."""

    def __init__(self, plan: Plan, band: Rows) -> None:
        self.plan, self.rows = plan, plan.rows_needed(band)
        self.events, self.pairs = plan.new_events(), plan.new_pairs()
        self.first, *self.middle, self.readout = (
            (stage.window, stage.neurons, self.events, *self.rows[name])
            for name, stage in plan.stages.items()
        )

    def run(self, planes: Planes, logits: NDArray[np.int32]) -> None:
        kernels.pair_planes(planes, self.pairs, self.plan.margin, *self.rows[INPUT])
        kernels.first_layer(self.pairs, *self.first)
        for arguments in self.middle:
            kernels.spiking_layer(*arguments)
        kernels.readout_layer(*self.readout, logits)


class Engine:
    """Runs a graph on planes of any size. It owns its buffers, so give each thread its own."""

    def __init__(self, graph: Graph, threads: int | None = None) -> None:
        self.graph, self.threads = graph, threads or numba.config.NUMBA_DEFAULT_NUM_THREADS
        self._pool = ThreadPoolExecutor(max(1, self.threads - 1), "neurobgs-engine")
        self._shape: tuple[int, ...] | None = None
        self._work: float  # The last frame's, in seconds.

    def logits(self, planes: Planes) -> NDArray[np.int32]:
        """[classes, height, width]"""
        if planes.dtype != np.int8 or planes.shape[:-2] != (len(self.graph.topology.planes),):
            raise UserError(
                f"The graph reads {len(self.graph.topology.planes)} int8 planes, "
                f"not {planes.dtype} {planes.shape}."
            )
        _, height, width = planes.shape
        if planes.shape != self._shape:
            self._lay_out((height, width))
            self._shape = planes.shape
        planes = np.ascontiguousarray(planes)
        logits = np.empty(self._logits_shape, np.int32)
        rows = logits.reshape(len(logits), -1)
        self._bands = self._shared if self._work > WORTH_SHARING_SECONDS else self._alone
        others = [self._pool.submit(band.run, planes, rows) for band in self._bands[1:]]
        try:
            began = time.thread_time()
            self._bands[0].run(planes, rows)
            self._work = (time.thread_time() - began) * len(self._bands)
        finally:
            for other in others:
                other.result()
        return logits[:height, :width].transpose(2, 0, 1)

    def trains(self, planes: Planes) -> Trains:
        """Every spiking layer's spikes."""
        self.logits(planes)
        trains = {}
        for spec in self.graph.topology.spiking_layers:
            height, width = self._plan.sizes[spec.name]
            dense = np.zeros((height, width * spec.channels), np.uint32)
            neurons = self._plan.stages[spec.name].neurons
            for band in self._bands:
                kernels.spread_events(neurons, band.events, *band.rows[spec.name], dense)
            trains[spec.name] = dense.reshape(height, width, -1).transpose(2, 0, 1)
        return trains

    def _lay_out(self, size: Size) -> None:
        self._plan = Plan(self.graph, size)
        height, width = self._plan.sizes[INPUT]
        self._logits_shape = height, width, self.graph.layers[-1].spec.channels
        count = max(1, min(self.threads, height // MIN_BAND_ROWS))
        unit = self.graph.layers[-1].spec.stride
        edges = [height // unit * band // count * unit for band in range(count + 1)]
        self._shared = [_Band(self._plan, band) for band in pairwise(edges)]
        self._alone = [_Band(self._plan, (0, height))] if count > 1 else self._shared
        self._work = np.inf

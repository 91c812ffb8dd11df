"""The threads that share a frame's rows, and the memory that each works in."""

import time
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray

from neurobgs.engine import kernels
from neurobgs.engine.plan import Plan, aligned
from neurobgs.engine.records import TASK, WORKER
from neurobgs.graph import Planes

UPDATES_A_THREAD = 1_000_000
"""A thread costs more than it saves unless a frame has this many neuron steps for it."""
TASKS_A_THREAD = 3
"""In each stage. More would even out busy and quiet rows, at the cost of more meetings."""
PATIENCE = 20_000
"""Looks for a task before a thread sleeps: a few tenths of a millisecond."""
NAP_SECONDS = 1e-5
SPIKE_ROOM = 16
"""Room is made for one in this many of the possible spikes, and grown if a frame has more."""


class _Worker:
    def __init__(self, plan: Plan) -> None:
        self.record, self._scratch = np.zeros(1, WORKER), aligned(plan.scratch_bytes)
        self.record["scratch"], self.record["frame"] = self._scratch.ctypes.data, -1
        self.helping: Future[None] | None = None

    def make_room(self, size: int) -> None:
        self._spikes = np.empty(size, np.uint8)
        self.record["first_spike"] = self._spikes.ctypes.data
        self.record["spikes_end"] = self._spikes.ctypes.data + size


class Crew:
    """The calling thread does whatever tasks its helpers do not get to first."""

    def __init__(self, plan: Plan, threads: int, pool: ThreadPoolExecutor) -> None:
        self.plan, self._pool = plan, pool
        updates = plan.neurons * plan.graph.steps
        threads = max(1, min(threads, updates // UPDATES_A_THREAD))
        self._tasks = _tasks(plan, TASKS_A_THREAD * threads if threads > 1 else 1)
        self._counters = aligned(2 * kernels.LIMIT)
        self._counts = self._counters.ctypes.data
        self._workers = [_Worker(plan) for _ in range(threads)]
        self._make_room(int(plan.stages["most_spikes"].max()) + 4 * updates // SPIKE_ROOM)
        self._in_use: tuple[NDArray, ...] = ()

    def run(self, planes: Planes, logits: NDArray[np.int32]) -> None:
        leader, *helpers = self._workers
        if self._in_use:  # The last frame was interrupted, and helpers may still be in it.
            self._work(leader, False)
        self._in_use = planes, logits
        kernels.open_frame(self.plan.frames, self._counts, len(self._tasks), planes, logits)
        for helper in helpers:
            if helper.helping is None or helper.helping.done():
                helper.helping = self._pool.submit(self._work, helper, True)
        self._work(leader, False)
        self._in_use = ()
        if self.plan.frames[0]["overflowed"]:
            self._make_room(4 * self._room)
            self.run(planes, logits)

    def _work(self, worker: _Worker, lingers: bool) -> None:
        plan, tasks = self.plan, self._tasks
        while not kernels.work(
            plan.stages, plan.frames, tasks, worker.record, self._counts, PATIENCE, lingers
        ):
            time.sleep(NAP_SECONDS)  # The thread that is waited for may need this core.

    def _make_room(self, size: int) -> None:
        self._room = size
        for worker in self._workers:
            worker.make_room(size)


def _tasks(plan: Plan, shares: int) -> NDArray:
    tasks = []
    for stage, height in enumerate(plan.stages["height"].tolist()):
        count = min(shares, height)
        for rank in range(count):
            tasks.append((stage, height * rank // count, height * (rank + 1) // count, rank))
    return np.array(tasks, TASK)

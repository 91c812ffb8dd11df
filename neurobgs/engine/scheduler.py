"""Shares a frame's rows among threads, and gives each the memory that it works in."""

import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from neurobgs.arrays import Planes
from neurobgs.engine import kernels
from neurobgs.engine.backoff import BackOff
from neurobgs.engine.plan import Plan
from neurobgs.engine.records import Task, Worker, dtype_of
from neurobgs.simd import aligned

UPDATES_A_THREAD = 1_000_000
"""A thread costs more than it saves unless a frame has this many neuron steps for it."""
TASKS_A_THREAD = 6
"""In each stage. More would even out busy and quiet rows, at the cost of more meetings."""
SPINS = 20_000
"""Looks for a task before a thread sleeps: a few tenths of a millisecond."""
NAP_SECONDS = 1e-5
SPIKE_ROOM = 16
"""Room is made for one in this many of the possible spikes, and grown if a frame has more."""


class _Thread:
    def __init__(self, plan: Plan) -> None:
        self.record, self._scratch = np.zeros(1, dtype_of(Worker)), aligned(plan.scratch_bytes)
        self.fields = self.record[0]
        self.fields["scratch"], self.fields["frame"] = self._scratch.ctypes.data, -1
        self.helping: Future[None] | None = None

    def make_room(self, size: int) -> None:
        spikes = aligned(size)
        first = spikes.ctypes.data
        # With no call among them, Ctrl-C cannot part the addresses from their memory.
        self.fields["first_spike"], self.fields["spikes_end"] = first, first + size
        self._spikes = spikes


class Scheduler:
    """The calling thread does whatever tasks its helpers do not get to first."""

    def __init__(self, plan: Plan, threads: int, pool: ThreadPoolExecutor) -> None:
        self.plan, self._pool = plan, pool
        updates = plan.neurons * plan.graph.steps
        threads = max(1, min(threads, updates // UPDATES_A_THREAD))
        self._tasks = _tasks(plan, TASKS_A_THREAD * threads if threads > 1 else 1)
        self._counters = aligned(2 * kernels.LIMIT)
        self._counts = self._counters.ctypes.data
        self._workers = [_Thread(plan) for _ in range(threads)]
        self._make_room(int(plan.stages["max_row_bytes"].max()) + 4 * updates // SPIKE_ROOM)
        self._in_use: tuple[NDArray, ...] = ()
        self._back_off = BackOff()

    def run(self, planes: Planes, logits: NDArray[np.int32]) -> None:
        leader, *helpers = self._workers
        if self._in_use:  # The last frame was interrupted, and helpers may still be in it.
            self._work(leader)
        self._in_use = planes, logits
        kernels.open_frame(self.plan.frames, self._counts, len(self._tasks), planes, logits)
        if helpers and self._back_off.frames_alone <= 0:
            self._work_with(leader, helpers)
        else:
            self._back_off.frames_alone -= 1
            self._work(leader)
        self._in_use = ()
        if self.plan.frames[0]["overflowed"]:
            self._make_room(4 * self._room)
            self.run(planes, logits)

    def _work_with(self, leader: _Thread, helpers: list[_Thread]) -> None:
        for helper in helpers:
            helper.fields["awaits_frames"] = True
            if helper.helping is None or helper.helping.done():
                with suppress(RuntimeError):  # Pools take no work once the main thread has ended.
                    helper.helping = self._pool.submit(self._work, helper)
        began, used = time.perf_counter(), time.thread_time()
        self._work(leader)
        seconds, cpu_seconds = time.perf_counter() - began, time.thread_time() - used
        self._back_off.record(seconds, cpu_seconds, leader.fields["tasks_done"] / len(self._tasks))
        for helper in helpers if self._back_off.frames_alone > 0 else ():
            helper.fields["awaits_frames"] = False

    def _work(self, worker: _Thread) -> None:
        shared = self.plan.stages, self.plan.frames, self._tasks
        while not kernels.work(*shared, worker.record, self._counts, SPINS):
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
    return np.array(tasks, dtype_of(Task))

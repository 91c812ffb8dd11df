"""The compiled loops. Each fills a range of one layer's rows, and releases the GIL.

An event is a neuron that fired in this frame: its place in its row (x · channels + channel) and
its spike train, a bit a step. Events are kept in raster order, and `starts` holds where each
pixel's begin, so the part of a window that lies in one row is one run of events.
"""

from typing import NamedTuple

import numpy as np
from numba import njit
from numba import uint64 as u64
from numpy.typing import NDArray

from neurobgs.engine import vectors as simd
from neurobgs.engine.vectors import LANE_UNIT, Token, Vector

VECTORS_CHECKSUM = 1470925576
"""Of `vectors.py`. Numba's cache watches only this file, so it must change when that one does."""

# With Numba's reference counting off, passing arrays around costs nothing; nothing here allocates.
kernel = njit(cache=True, nogil=True, _nrt=False, error_model="numpy")
inlined = njit(inline="always", _nrt=False, error_model="numpy")


class Events(NamedTuple):
    """One thread's events, for all layers, and its scratch space."""

    starts: NDArray[np.uint32]
    places: NDArray[np.uint32]
    trains: NDArray[np.uint32]
    scratch: NDArray[np.int32]
    row: NDArray[np.int32]


class Neurons(NamedTuple):
    """A layer's neurons, and where their events go.

    A group is `up` pixels side by side, which share one window: the phases of a transposed
    convolution. Its `up · channels` neurons are split into blocks.
    """

    bias: NDArray[np.int32]
    lanes_before: NDArray[np.uint64]
    """[block, pixel]: the block's lanes that belong to the group's pixels up to that one."""
    threshold: int
    initial: int
    channels: int
    up: int
    groups: int
    origin: int
    """Where pixel (0, 0) is in `starts`; a row takes `pitch` entries, with `margin` each side."""
    pitch: int
    margin: int
    first_event: int
    width: Token
    steps: Token


class Window(NamedTuple):
    """How a layer reads its input, whose rows are `pitch` apart."""

    weights: NDArray
    runs: NDArray[np.int64]
    """For the first layer, each tap's offset. Otherwise [run, (offset, pixels, channels, row of
    weights, offset of the row)], for each part of the window that is one row of one input."""
    first_run: NDArray[np.int64]
    """[row phase · blocks + block]"""
    stride: int
    pool: int
    pitch: int
    left: int
    right: int
    rests: bool
    """Whether a neuron with no input stays silent, so that empty windows can be skipped."""


@inlined
def _fire(
    current: Vector, neurons: Neurons, block: int, events: Events, place: int, count: int
) -> int:
    """Run a block's neurons, store their events from `count` on, and return who fired, as bits."""
    lanes = len(neurons.width) * LANE_UNIT
    bias = simd.load_block(neurons.bias, block * lanes, neurons.width)
    trains = simd.fire(current, bias, neurons.threshold, neurons.initial, neurons.steps)
    return simd.store_events(trains, place + block * lanes, events.places, events.trains, count)


@inlined
def _fill(array: NDArray, start: int, length: int, value: int) -> None:
    for index in range(length):
        array[u64(start + index)] = value


@kernel
def pair_planes(planes: NDArray, pairs: NDArray, margin: int, top: int, bottom: int) -> None:
    """Pack the planes two to an int32, as one multiply-add instruction takes them."""
    count, height, width = planes.shape
    for plane in range(0, count, 2):
        for y in range(max(top, 0), min(bottom, height)):
            low, high = planes[plane, y], planes[min(plane + 1, count - 1), y]
            out = pairs[plane // 2, y + margin, margin:]
            for x in range(width):
                out[x] = (np.int32(low[x]) & 0xFFFF) | (np.int32(high[x]) << 16)


@inlined
def _dense_row(pairs: NDArray, window: Window, neurons: Neurons, y: int, row: NDArray) -> None:
    """One row's currents, four pixels at a time so that each weight is loaded once for four."""
    lanes, blocks = len(neurons.width) * LANE_UNIT, len(neurons.lanes_before)
    weights, taps, pool = window.weights, window.runs, window.pool
    hop = window.stride * pool
    zero = simd.no_current(row, neurons.width, (0,))
    for block in range(blocks):
        for x in range(0, neurons.groups, 4):
            best0 = best1 = best2 = best3 = zero
            for down in range(pool):
                for across in range(pool):
                    corner = ((y * pool + down) * window.pitch + x * pool + across) * window.stride
                    sum0 = sum1 = sum2 = sum3 = zero
                    for tap in range(len(taps)):
                        at, place = (block * len(taps) + tap) * 2 * lanes, corner + taps[tap, 0]
                        sum0 = simd.add_pair(sum0, weights, at, pairs, place)
                        sum1 = simd.add_pair(sum1, weights, at, pairs, place + hop)
                        sum2 = simd.add_pair(sum2, weights, at, pairs, place + 2 * hop)
                        sum3 = simd.add_pair(sum3, weights, at, pairs, place + 3 * hop)
                    if down + across:
                        sum0, sum1 = simd.larger(sum0, best0), simd.larger(sum1, best1)
                        sum2, sum3 = simd.larger(sum2, best2), simd.larger(sum3, best3)
                    best0, best1, best2, best3 = sum0, sum1, sum2, sum3
            at, apart = (x * blocks + block) * lanes, blocks * lanes
            simd.store_sum(best0, row, at)
            simd.store_sum(best1, row, at + apart)
            simd.store_sum(best2, row, at + 2 * apart)
            simd.store_sum(best3, row, at + 3 * apart)


@kernel
def first_layer(
    pairs: NDArray, window: Window, neurons: Neurons, events: Events, top: int, bottom: int
) -> None:
    """The layer that reads the planes. Its current is the same at each step: it is found once."""
    lanes, blocks = len(neurons.width) * LANE_UNIT, len(neurons.lanes_before)
    least = -((neurons.initial - neurons.threshold) // len(neurons.steps))  # That ever fires.
    count = neurons.first_event
    for y in range(top, bottom):
        _dense_row(pairs, window, neurons, y, events.row)
        start = neurons.origin + y * neurons.pitch
        _fill(events.starts, start - neurons.margin, neurons.margin + 1, count)
        for x in range(neurons.groups):
            for block in range(blocks):
                current = simd.load_block(events.row, (x * blocks + block) * lanes, neurons.width)
                bias = simd.load_block(neurons.bias, block * lanes, neurons.width)
                if simd.reaches(current, bias, least):
                    fired = _fire(current, neurons, block, events, x * neurons.channels, count)
                    count += simd.count_bits(fired)
            events.starts[u64(start + x + 1)] = count
        _fill(events.starts, start + neurons.groups, neurons.margin + 1, count)


@inlined
def _gather(window: Window, neurons: Neurons, events: Events, block: int, y: int, x: int) -> Vector:
    """A block's current at every step, from the events in its window at input pixel (y, x)."""
    lanes, runs = len(neurons.width) * LANE_UNIT, window.runs
    current = simd.no_current(window.weights, neurons.width, neurons.steps)
    run, last = u64(window.first_run[u64(block)]), u64(window.first_run[u64(block + 1)])
    while run < last:
        at = y * window.pitch + x + runs[run, 0]
        row = runs[run, 3] - x * runs[run, 2]
        event, end = u64(events.starts[u64(at)]), u64(events.starts[u64(at + runs[run, 1])])
        while event < end:
            weights_at = (row + events.places[event]) * lanes
            current = simd.add_event(current, window.weights, weights_at, events.trains[event])
            event += u64(1)
        run += u64(1)
    return current


@inlined
def _count_inputs(window: Window, neurons: Neurons, events: Events, y: int) -> None:
    """Sum `starts` over the rows that output row `y` reads: equal ends mean an empty window."""
    blocks = len(neurons.lanes_before)
    block, totals = y % neurons.up * blocks, events.row
    length = (neurons.groups * window.pool - 1) * window.stride + window.right - window.left + 1
    _fill(totals, 0, length, 0)
    for run in range(window.first_run[block], window.first_run[block + 1]):
        for down in range(window.pool):
            row = (y // neurons.up * window.pool + down) * window.stride
            at = row * window.pitch + window.runs[run, 4] + window.left
            for index in range(length):
                totals[u64(index)] += events.starts[u64(at + index)]


@kernel
def spiking_layer(window: Window, neurons: Neurons, events: Events, top: int, bottom: int) -> None:
    blocks = len(neurons.lanes_before)
    up, pool, stride, starts = neurons.up, window.pool, window.stride, events.starts
    span = (pool - 1) * stride + window.right - window.left
    count = neurons.first_event
    for y in range(top, bottom):
        _count_inputs(window, neurons, events, y)
        start, phase, above = neurons.origin + y * neurons.pitch, y % up * blocks, y // up * pool
        filled = -neurons.margin
        for group in range(neurons.groups):
            x = group * pool * stride
            if window.rests and events.row[u64(x)] == events.row[u64(x + span)]:
                continue
            _fill(starts, start + filled, (group + 1) * up + 1 - filled, count)
            filled = (group + 1) * up + 1
            for block in range(blocks):
                current = _gather(window, neurons, events, phase + block, above * stride, x)
                for cell in range(1, pool * pool):
                    row, column = (above + cell // pool) * stride, x + cell % pool * stride
                    other = _gather(window, neurons, events, phase + block, row, column)
                    current = simd.larger(current, other)
                fired = _fire(current, neurons, block, events, group * up * neurons.channels, count)
                for pixel in range(up):
                    earlier = fired & neurons.lanes_before[block, pixel]
                    starts[u64(start + group * up + pixel + 1)] += simd.count_bits(earlier)
                count += simd.count_bits(fired)
        _fill(starts, start + filled, neurons.groups * up + neurons.margin + 1 - filled, count)


@kernel
def readout_layer(
    window: Window, neurons: Neurons, events: Events, top: int, bottom: int, logits: NDArray
) -> None:
    """Write logits [height, width · classes]: each neuron's current, summed over the steps.

    A group here is all `up` rows of `up` pixels, so `top` and `bottom` are multiples of `up`.
    """
    lanes, blocks = len(neurons.width) * LANE_UNIT, len(neurons.lanes_before)
    up, sums, span = neurons.up, events.scratch, window.right - window.left
    size = up * neurons.channels
    for y in range(top, bottom, up):
        _count_inputs(window, neurons, events, y)
        _fill(sums, 0, len(sums), 0)
        for x in range(neurons.groups):
            if events.row[u64(x)] != events.row[u64(x + span)]:
                for block in range(blocks):
                    current = _gather(window, neurons, events, block, y // up, x)
                    simd.store_sum(current, sums, (x * blocks + block) * lanes)
        for lane in range(up * size):
            out, bias = logits[y + lane // size], len(neurons.steps) * neurons.bias[lane]
            source, target, x = u64(lane), u64(lane % size), 0
            while x < neurons.groups:
                out[target] = sums[source] + bias
                source, target, x = source + u64(blocks * lanes), target + u64(size), x + 1


@kernel
def spread_events(neurons: Neurons, events: Events, top: int, bottom: int, trains: NDArray) -> None:
    """Write a layer's events into zeroed trains [height, width · channels]."""
    for y in range(top, bottom):
        start = neurons.origin + y * neurons.pitch
        for event in range(
            events.starts[start], events.starts[start + neurons.groups * neurons.up]
        ):
            trains[y, events.places[event]] = events.trains[event]

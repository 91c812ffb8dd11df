"""The compiled loops. They read a plan's records, so one compilation serves every graph.

A layer is made a row at a time. Each spike that the row can see adds its weights to the currents of
its own step; then the pixels that were reached integrate and fire, and clear their currents.
"""

from typing import Any

from numba import int8, int16, int32, int64, njit, uint8, uint16, uint32
from numpy.typing import NDArray

from neurobgs.engine import vectors as simd
from neurobgs.engine.records import CHANNEL_BITS, ENTRY_HEAD
from neurobgs.engine.vectors import LANES, LINE, TILE, at

CHECKSUM = 1436538430
"""Of `vectors.py` and `records.py`: Numba's cache watches only this file."""

CHANNEL_MASK = 2**CHANNEL_BITS - 1
NEXT, DONE, LIMIT = 0, 2 * LINE, 4 * LINE
"""The threads' counts of tasks, each on cache lines of its own."""

Record = Any

# With Numba's reference counting off, passing arrays around costs nothing; nothing here allocates.
_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
kernel = njit(cache=True, nogil=True, **_OPTIONS)
part = njit(no_cpython_wrapper=True, **_OPTIONS)
inlined = njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)


@inlined
def _addresses(spike: int, offsets: Any, currents: int, weights: int, lines: int) -> Any:
    slot = offsets[int64(spike) >> CHANNEL_BITS]
    row = (slot >> 32) + (int64(spike) & CHANNEL_MASK) * lines * LINE
    return currents + (slot & 0xFFFFFFFF), weights + row


@inlined
def _add_row(addresses: Any, lines: int, dtype: Any) -> None:
    for line in range(lines):
        simd.add_line(addresses[0] + line * LINE, addresses[1] + line * LINE, dtype)


@inlined
def _add_rows(
    first: int, end: int, slots: int, currents: int, weights: int, lines: int, dtype: Any
) -> None:
    """Neighbours in the list add to the same currents, and would wait for one another. So four
    stretches of it take turns."""
    spikes, offsets, count = at(first, uint32), at(slots, int64), (end - first) >> 2
    stretch = count >> 2 if lines <= 4 else 0
    for index in range(stretch):
        a = _addresses(spikes[index], offsets, currents, weights, lines)
        b = _addresses(spikes[index + stretch], offsets, currents, weights, lines)
        c = _addresses(spikes[index + 2 * stretch], offsets, currents, weights, lines)
        d = _addresses(spikes[index + 3 * stretch], offsets, currents, weights, lines)
        _add_row(a, lines, dtype)
        _add_row(b, lines, dtype)
        _add_row(c, lines, dtype)
        _add_row(d, lines, dtype)
    for index in range(4 * stretch, count):
        _add_row(_addresses(spikes[index], offsets, currents, weights, lines), lines, dtype)


@part
def _add_spikes(
    stage: Record, first: int, end: int, currents: int, weights: int, dtype: Any
) -> None:
    """Short rows of weights each get a loop of their own, which LLVM unrolls."""
    slots, lines = stage.slots, stage.weight_row // LINE
    if lines == 1:
        _add_rows(first, end, slots, currents, weights, 1, dtype)
    elif lines == 2:
        _add_rows(first, end, slots, currents, weights, 2, dtype)
    elif lines == 3:
        _add_rows(first, end, slots, currents, weights, 3, dtype)
    elif lines == 4:
        _add_rows(first, end, slots, currents, weights, 4, dtype)
    else:
        _add_rows(first, end, slots, currents, weights, lines, dtype)


@part
def _receive(stage: Record, scratch: int, y: int, dtype: Any) -> None:
    """Add up row `y`'s currents, and mark at the start of scratch the input columns that spiked."""
    sources, reached = at(stage.sources, int64), at(scratch, int64)
    for down in range(stage.pool):
        currents = scratch + stage.currents + down * stage.pool_row
        for tap in range(stage.kernel):
            row, between = divmod(
                (y * stage.pool + down) * stage.down - stage.padding + tap, stage.up
            )
            if between or not 0 <= row < stage.input_height:
                continue
            for source in range(0, 3 * stage.source_count, 3):
                entry = at(sources[source] + row * sources[source + 1], int64)
                if entry[0] != entry[1]:
                    weights = stage.weights + tap * stage.kernel_row + sources[source + 2]
                    _add_spikes(stage, entry[0], entry[1], currents, weights, dtype)
                    for word in range((stage.input_width + 63) >> 6):
                        reached[word] |= entry[ENTRY_HEAD // 8 + word]


@part
def _pair_planes(stage: Record, frame: Record, pairs: int, y: int) -> None:
    """Pack the rows that row `y` reads two planes to an int32, as a multiply-add takes them."""
    height, width = stage.input_height, stage.input_width
    for row in range((stage.pool - 1) * stage.down + stage.kernel):
        source = y * stage.pool * stage.down - stage.padding + row
        for plane in range(0, frame.plane_count, 2):
            out, pairs = at(pairs + 4 * stage.padding, int32), pairs + frame.pair_row
            if 0 <= source < height:
                other = min(plane + 1, frame.plane_count - 1)
                low = at(frame.planes + (plane * height + source) * width, int8)
                high = at(frame.planes + (other * height + source) * width, int8)
                for x in range(width):
                    out[x] = (int32(low[x]) & 0xFFFF) | (int32(high[x]) << 16)
            else:
                for x in range(width):
                    out[x] = 0


@inlined
def _convolve_row(
    stage: Record, frame: Record, pairs: int, currents: int, reached: Any, hop: int
) -> None:
    taps, count, pixel = at(stage.slots, uint32), frame.tap_count, stage.pixel
    for block in range(stage.blocks):
        weights = stage.weights + block * count * LINE
        least = simd.load_block(frame.least + block * LINE, int32)
        for tile in range((stage.width * stage.pool + TILE - 1) // TILE):
            sums, corner = simd.no_sums(), pairs + tile * TILE * hop
            for tap in range(count):
                sums = simd.add_pairs(sums, weights + tap * LINE, corner + taps[tap], hop)
            place = currents + tile * TILE * pixel + block * LINE
            reached[tile] |= simd.store_sums(sums, place, pixel, least)


@part
def _convolve(stage: Record, frame: Record, scratch: int, y: int) -> None:
    """The first layer's currents, the same at every step. Marks the columns that will fire."""
    pairs, reached = scratch + frame.pairs, at(scratch, uint8)
    _pair_planes(stage, frame, pairs, y)
    for down in range(stage.pool):
        currents = scratch + stage.currents + down * stage.pool_row
        if stage.down == 2:
            _convolve_row(stage, frame, pairs, currents, reached, 8)
        else:
            _convolve_row(stage, frame, pairs, currents, reached, 4 * stage.down)
        pairs += stage.down * ((frame.plane_count + 1) >> 1) * frame.pair_row


@inlined
def _take(address: int, dtype: Any) -> Any:
    block = simd.load_block(address, dtype)
    simd.store_block(simd.filled(0), address, dtype)
    return block


@inlined
def _block_bytes(dtype: Any) -> int:
    return LINE if dtype(2**16) else LINE // 2


@part
def _pool(stage: Record, currents: int, left: int, right: int, steps: int, dtype: Any) -> None:
    """Gather each pool's largest currents in its first cell."""
    pool, pixel, pool_row, size = stage.pool, stage.pixel, stage.pool_row, _block_bytes(dtype)
    for step in range(steps):
        for x in range(left, right):
            first = currents + step * stage.step_row + x * pool * pixel
            for down in range(pool):
                for across in range(0 if down else 1, pool):
                    cell = first + down * pool_row + across * pixel
                    for block in range(stage.blocks):
                        best = simd.load_block(first + block * size, dtype)
                        best = simd.larger(best, _take(cell + block * size, dtype))
                        simd.store_block(best, first + block * size, dtype)


@inlined
def _fire(
    stage: Record, scratch: int, left: int, right: int, entry: int, held: bool, dtype: Any
) -> None:
    """Integrate and fire through all the steps, adding the spikes to the row's."""
    currents = scratch + stage.currents + stage.origin
    if stage.pool > 1:
        _pool(stage, currents, left, right, 1 if held else stage.steps, dtype)
    steps, step_row, pixel = stage.steps, stage.step_row, stage.pixel * stage.pool
    blocks, biases, size = stage.blocks, stage.bias, _block_bytes(dtype)
    threshold, reset = simd.filled(stage.threshold), simd.filled(-stage.threshold)
    initial, spiked = simd.filled(stage.initial), at(entry + ENTRY_HEAD, int64)
    first = end = scratch + stage.neurons
    to_trains = stage.trains - stage.neurons
    for x in range(left, right):
        fired = 0
        for block in range(blocks):
            place = currents + x * pixel + block * size
            current = bias = simd.load_block(biases + block * LINE, int32)
            if held:
                current = simd.plus(bias, simd.load_block(place, dtype))
            membrane, trains, step_bit = initial, simd.filled(0), simd.filled(1)
            for step in range(steps):
                if not held:
                    current = simd.plus(bias, _take(place + step * step_row, dtype))
                membrane = simd.plus(membrane, current)
                trains = simd.plus_if_reached(trains, step_bit, membrane, threshold)
                membrane = simd.plus_if_reached(membrane, reset, membrane, threshold)
                step_bit = simd.plus(step_bit, step_bit)
            lanes = simd.nonzero_lanes(trains)
            neurons = simd.numbered((x * steps << CHANNEL_BITS) + block * LANES, 1)
            simd.store_packed(trains, lanes, end + to_trains)
            end, fired = simd.store_packed(neurons, lanes, end), fired | lanes
        spiked[x >> 6] |= int64(fired != 0) << (x & 63)
    _list_spikes(first, first + to_trains, (end - first) >> 2, steps, entry)


@part
def _list_spikes(neurons: int, trains: int, count: int, steps: int, entry: int) -> None:
    """Make a spike of each bit of the trains of the neurons that fired."""
    end = at(entry, int64)[1]
    for first in range(0, steps, LANES):
        slots = simd.numbered(first << CHANNEL_BITS, 1 << CHANNEL_BITS)
        for index in range(count):
            spikes = simd.plus(slots, simd.filled(at(neurons, uint32)[index]))
            end = simd.store_packed(spikes, at(trains + first // 8, uint16)[2 * index], end)
    at(entry, int64)[1] = end


@part
def _read_out(stage: Record, frame: Record, scratch: int, left: int, right: int, y: int) -> None:
    """Move the currents, which all the steps have added to, into the logits."""
    currents, biases, pixel = scratch + stage.currents + stage.origin, stage.bias, stage.pixel
    pieces, count, across = at(frame.pieces, int64), frame.piece_count, frame.cell_row
    logits = frame.logits + y * frame.logit_band
    for piece in range(0, 3 * count, 3):
        block, lanes, offset = pieces[piece], pieces[piece + 1], pieces[piece + 2]
        bias = simd.load_block(biases + block, int32)
        for x in range(left, right):
            sums = simd.plus(bias, simd.load_block(currents + x * pixel + block, int32))
            simd.store_lanes(sums, lanes, logits + offset + x * across)
    for place in range(currents + left * pixel, currents + right * pixel, LINE):
        simd.store_block(simd.filled(0), place, int32)


@part
def _respond(stage: Record, frame: Record, scratch: int, y: int, dtype: Any) -> None:
    """Fire or read out each run of pixels that the marked columns reach, and clear the marks."""
    marks = at(scratch, int64)
    entry, is_first, done = stage.entries + y * stage.entry, stage.source_count == 0, 0
    columns = stage.width * stage.pool if is_first else stage.input_width
    for word in range((columns + 63) >> 6):
        bits, marks[word] = marks[word] if stage.rests else -1, 0
        while bits:
            carried = bits + (bits & -bits)
            first, last = (
                64 * word + simd.lowest_bit(bits),
                64 * word + simd.lowest_bit(carried) - 1,
            )
            bits &= carried
            if not is_first:
                first = (first * stage.up + stage.padding - stage.kernel) // stage.down + 1
                last = (last * stage.up + stage.padding) // stage.down
            left, right = max(first // stage.pool, done), min(last // stage.pool + 1, stage.width)
            done = max(done, right)
            if is_first:
                _fire(stage, scratch, left, right, entry, True, dtype)
            elif stage.entries:
                _fire(stage, scratch, left, right, entry, False, dtype)
            else:
                _read_out(stage, frame, scratch, left, right, y)


@part
def _make_row(stage: Record, frame: Record, worker: Record, y: int) -> None:
    entry, scratch = at(stage.entries + y * stage.entry, int64), worker.scratch
    if stage.entries:
        for word in range(stage.entry // 8):
            entry[word] = worker.next_spike if word < ENTRY_HEAD // 8 else 0
        if worker.next_spike + stage.most_spikes > worker.spikes_end:
            frame.overflowed = 1
            return
    else:
        resting = at(frame.resting_logits, int32)
        logits = at(frame.logits + y * frame.logit_band, int32)
        for index in range(frame.logit_band >> 2):
            logits[index] = resting[index]
    if stage.source_count == 0:
        _convolve(stage, frame, scratch, y)
    elif stage.wide:
        _receive(stage, scratch, y, int32)
    else:
        _receive(stage, scratch, y, int16)
    if stage.wide:
        _respond(stage, frame, scratch, y, int32)
    else:
        _respond(stage, frame, scratch, y, int16)
    if stage.entries:
        worker.next_spike = entry[1]


@kernel
def open_frame(frames: NDArray, counts: int, tasks: int, planes: NDArray, logits: NDArray) -> None:
    """Hand the threads another round of the tasks."""
    frame = frames[0]
    frame.planes, frame.logits, frame.overflowed = planes.ctypes.data, logits.ctypes.data, 0
    simd.atomic_add(counts + LIMIT, tasks)


@kernel
def work(
    stages: NDArray,
    frames: NDArray,
    tasks: NDArray,
    workers: NDArray,
    counts: int,
    patience: int,
    lingers: bool,
) -> bool:
    """Do tasks as the stages before them finish. Gives whether the frame is done.

    It returns after `patience` looks for a task in vain, and unless it `lingers` for the next
    frame, as soon as this one is done. No thread is ever waited for but in a task it has begun.
    """
    worker, idle = workers[0], 0
    while True:
        ticket, limit = simd.atomic_read(counts + NEXT), simd.atomic_read(counts + LIMIT)
        done = simd.atomic_read(counts + DONE)
        frame, index = divmod(ticket, len(tasks))
        task = tasks[index]
        if ticket < limit and done >= ticket - task.rank:
            if simd.atomic_advance(counts + NEXT, ticket):
                if worker.frame != frame:
                    worker.frame, worker.next_spike = frame, worker.first_spike
                for y in range(task.top, task.bottom):
                    _make_row(stages[task.stage], frames[0], worker, y)
                simd.atomic_add(counts + DONE, 1)
                idle = 0
        elif idle >= patience or (done >= limit and not lingers):
            return done >= limit
        else:
            idle += 1
            simd.pause()


@kernel
def tally(stages: NDArray, index: int, worth: NDArray, totals: NDArray) -> None:
    """Add to totals [height, width, channels] what each of a stage's spikes is `worth` by step."""
    stage, steps = stages[index], uint32(len(worth))
    for y in range(stage.height):
        entry, row = at(stage.entries + y * stage.entry, int64), totals[y]
        spikes = at(entry[0], uint32)
        for place in range((entry[1] - entry[0]) >> 2):
            slot, channel = uint32(spikes[place] >> CHANNEL_BITS), spikes[place] & CHANNEL_MASK
            x = uint32(slot // steps)
            row[x, uint32(channel)] += worth[uint32(slot - x * steps)]

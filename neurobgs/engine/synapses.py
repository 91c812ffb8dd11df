"""A row's currents: added up from spikes, or for the first layer convolved from the planes."""

from typing import Any

from numba import int8, int32, int64, uint8, uint32

from neurobgs.engine import vectors as simd
from neurobgs.engine.records import CHANNEL_BITS, CHANNEL_MASK, ENTRY_HEAD, Record
from neurobgs.engine.vectors import LINE, TILE, at, inlined, part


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
def receive(stage: Record, scratch: int, y: int, dtype: Any) -> None:
    """Add up row `y`'s currents, and mark at the start of scratch the input columns that spiked."""
    sources, reached = at(stage.sources, int64), at(scratch, int64)
    for down in range(stage.pool):
        currents = scratch + stage.currents + down * stage.pool_row
        top = (y * stage.pool + down) * stage.down - stage.padding
        for tap in range(stage.kernel):
            row, between = divmod(top + tap, stage.up)
            if between or not 0 <= row < stage.input_height:
                continue
            for source in range(0, 3 * stage.source_count, 3):
                entry = at(sources[source] + row * sources[source + 1], int64)
                if entry[0] != entry[1]:
                    weights = stage.weights + tap * stage.kernel_row + sources[source + 2]
                    _add_spikes(stage, entry[0], entry[1], currents, weights, dtype)
                    for word in range(stage.mark_words):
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
def convolve(stage: Record, frame: Record, scratch: int, y: int) -> None:
    """The first layer's currents, the same at every step. Marks the columns that will fire."""
    pairs, reached = scratch + frame.pairs, at(scratch, uint8)
    _pair_planes(stage, frame, pairs, y)
    for down in range(stage.pool):
        currents = scratch + stage.currents + down * stage.pool_row
        if stage.down == 2:  # The usual stride is quicker as a constant.
            _convolve_row(stage, frame, pairs, currents, reached, 8)
        else:
            _convolve_row(stage, frame, pairs, currents, reached, 4 * stage.down)
        pairs += stage.down * ((frame.plane_count + 1) >> 1) * frame.pair_row

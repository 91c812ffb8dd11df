"""Learning a band of the canvas from a frame.

The canvas learns the frame's *difference* from what was expected, not the frame, so interpolating
between canvas and view never blurs it. The frame, expected picture and surprise given here are
aligned with the canvas, with their corner at an even `origin`; a surprise of -1 is out of view.
"""

import numpy as np
from numpy import float32 as f32
from numpy import int16 as i16
from numpy import int32 as i32
from numpy import uint8 as u8
from numpy.typing import NDArray

from neurobgs.arrays import Picture, Planes
from neurobgs.compiling import kernel
from neurobgs.frontend.background.canvas import (
    AGE,
    CHANGED,
    COUNT,
    DOUBT,
    FRACTION,
    LATEST,
    LIT,
    PENDING,
    REST,
    Homography,
    pack,
)
from neurobgs.frontend.background.pixels import DEVIATION, MAX_DEVIATION, Floats, Packed, widen
from neurobgs.frontend.background.projection import Point, fill
from neurobgs.frontend.operations import Tally, spend

SURPRISING = 63
"""The `surprise` of a change of the floor and 3 deviations."""
WHOLE = 1024
"""A rate of 1."""
BESIDE_CHANGE = 0.15
"""The share of its rate at which a block learns in or near a change, so that new sway gets in."""


@kernel(inline="always")
def _block_sums(surprise: Planes, y: int, sums: NDArray[np.int16]) -> None:
    """Of the blocks on rows y and y + 1. One that is partly out of view gets -1."""
    upper, lower = surprise[y], surprise[min(y + 1, len(surprise) - 1)]
    sums[-1] = widen(upper[-1]) + lower[-1] << 1
    for x in range(len(upper) >> 1):
        a, b, c, d = upper[2 * x], upper[2 * x + 1], lower[2 * x], lower[2 * x + 1]
        sums[x] = -1 if (a | b | c | d) >> 7 else a + b + c + d


@kernel
def watch(
    frame: Picture,
    expected: Picture,
    surprise: Planes,
    origin: Point,
    rows: Point,
    seconds: float,
    floor: float,
    marks: Picture,
    clocks: Floats,
    tally: Tally,
) -> None:
    """Note which blocks have changed, for how long, and how long they have been at rest."""
    width = surprise.shape[1]
    left, step, slack, busy = origin[1] >> 1, f32(seconds), int(1.5 * floor), 0
    sums = np.empty((width + 1) >> 1, i16)
    for y in range(rows[0], rows[1], 2):
        row = (origin[0] + y) >> 1
        _block_sums(surprise, y, sums)
        changed, age = marks[CHANGED, row, left:], clocks[AGE, row, left:]
        for x in range(len(sums)):
            calm = sums[x] < 4 * SURPRISING - 20
            if calm and age[x] == 0:
                continue
            busy += 1
            one, column = np.uint64(x << 1), np.uint64(left + x)
            if calm:
                changed[x], age[x] = 0, max(age[x] * f32(0.5) - step, f32(0))
                clocks[REST, row, column] = clocks[DOUBT, row, column] = 0
                continue
            moved = 0
            for c in range(3):
                gap = widen(frame[c, y, one]) - widen(marks[LATEST + c, row, column])
                moved = max(moved, abs(gap))
                marks[LATEST + c, row, column] = frame[c, y, one]
            stayed = changed[x] and moved < slack + expected[DEVIATION, y, one]
            clocks[REST, row, column] = clocks[REST, row, column] + step if stayed else 0
            changed[x], age[x] = 1, age[x] + step
        for c in range(3):
            now, was = frame[c, y], expected[c, y]
            latest, lit = marks[LATEST + c, row, left:], marks[LIT + c, row, left:]
            for x in range(len(sums)):
                latest[x], lit[x] = now[2 * x], was[2 * x]
        spend(tally, len(sums), 4, 0, 20)
    spend(tally, busy, 15, 0, 20)


@kernel
def rate_blocks(
    surprise: Planes,
    origin: Point,
    rows: Point,
    slowest: float,
    marks: Picture,
    clocks: Floats,
    rates: NDArray[np.int16],
    tally: Tally,
) -> None:
    """Count an observation, and give each block its rate: 1/n, or at least `slowest`.

    Within two blocks of a change it learns little, and after a second of change not at all.
    """
    left, blocks, last = origin[1] >> 1, rates.shape[1], marks.shape[1] - 1
    column_changed, rate_of = np.zeros(blocks + 4, u8), np.empty((2, 256), i16)
    rate_of[0], rate_of[1] = slowest * WHOLE, slowest * WHOLE * BESIDE_CHANGE
    for count in range(1, min(int(1 / slowest), 256)):
        rate_of[0, count], rate_of[1, count] = WHOLE / (count + 1), WHOLE * BESIDE_CHANGE / count
    inner, sums = column_changed[2:], np.empty(blocks, i16)
    for y in range(rows[0], rows[1], 2):
        row = (origin[0] + y) >> 1
        column_changed[:] = 0
        for other in range(max(row - 2, 0), min(row + 2, last) + 1):
            changed = marks[CHANGED, other, left:]
            for x in range(blocks):
                inner[x] |= changed[x]
        counts, pending = marks[COUNT, row, left:], marks[PENDING, row, left:]
        age, out = clocks[AGE, row, left:], rates[(y - rows[0]) >> 1]
        _block_sums(surprise, y, sums)
        for x in range(blocks):
            beside = 0
            for k in range(5):
                beside |= column_changed[x + k]
            out[x] = 0
            if sums[x] < 0 or counts[x] == 0:
                continue
            if beside:
                out[x] = rate_of[1, counts[x]] if age[x] < 1 and not pending[x] else 0
            else:
                out[x] = rate_of[0, counts[x]]
                counts[x] = min(counts[x] + 1, 255)
            if pending[x] and age[x] == 0:
                pending[x] -= 1
        spend(tally, blocks, 8, 0, 14)


@kernel
def learn(
    frame: Picture,
    expected: Picture,
    origin: Point,
    rows: Point,
    rates: NDArray[np.int16],
    floor: float,
    mean: NDArray[np.int16],
    tally: Tally,
) -> None:
    """Move the mean and deviation by each block's rate. Steps are clipped against outliers."""
    width, left = frame.shape[2], origin[1]
    rate, largest, least = np.empty(2 * rates.shape[1], i16), np.empty(width, i16), i16(floor)
    pairs = rate.view(np.uint32)
    for y in range(rows[0], rows[1]):
        blocks = rates[(y - rows[0]) >> 1]
        for x in range(len(blocks)):
            pairs[x] = np.uint32(blocks[x]) << 16 | np.uint32(blocks[x])
        usual = expected[DEVIATION, y]
        largest[:] = 0
        for c in range(3):
            now, was, level = frame[c, y], expected[c, y], mean[c, origin[0] + y, left:]
            for x in range(width):
                limit = i16(least + i16(usual[x]))
                change = min(max(i16(i16(now[x]) - i16(was[x])), i16(-limit)), limit)
                largest[x] = max(largest[x], i16(abs(change)))
                # What the expected picture lost by rounding is no part of the change.
                rounding = i32(i32(i32(level[x]) << 25) >> 25)
                step = i32(i32(i32(i32(change) << FRACTION) - rounding) * i32(rate[x]))
                moved = i32(i32(level[x]) + i32(i32(step + i32(512)) >> 10))
                level[x] = min(max(moved, i32(0)), i32(255 << FRACTION))
        level = mean[DEVIATION, origin[0] + y, left:]
        for x in range(width):
            step = i32(i32(i32(i32(largest[x]) << 2) - i32(usual[x])) * i32(rate[x]))
            moved = i32(i32(level[x]) + i32(step >> (10 - FRACTION)))
            level[x] = min(max(moved, i32(0)), i32(MAX_DEVIATION << FRACTION))
    spend(tally, (rows[1] - rows[0]) * width, 36, 4, 28)


@kernel
def learn_band(
    frame: Picture,
    expected: Picture,
    surprise: Planes,
    origin: Point,
    rows: Point,
    taught: Point,
    whole_frame: Picture,
    gains: Floats,
    to_view: Homography,
    seconds: float,
    slowest: float,
    floor: float,
    usual: float,
    rim: float,
    mean: NDArray[np.int16],
    marks: Picture,
    clocks: Floats,
    packed: Packed,
    tally: Tally,
) -> Point:
    """Watch some rows, and learn those of them that are `taught`. Gives the rows that changed.

    A `slowest` rate of 0 only keeps time.
    """
    blocks = (surprise.shape[1] + 1) >> 1
    rates = np.empty(((taught[1] - taught[0] + 1) >> 1, blocks), i16)
    watch(frame, expected, surprise, origin, rows, seconds, floor, marks, clocks, tally)
    rate_blocks(surprise, origin, taught, slowest or 1.0, marks, clocks, rates, tally)
    if slowest:
        learn(frame, expected, origin, taught, rates, floor, mean, tally)
    band, (left, right) = (
        (origin[0] + rows[0], origin[0] + rows[1]),
        (origin[1], origin[1] + 2 * blocks),
    )
    top, bottom = fill(
        whole_frame, gains, to_view, band, (left, right), usual, rim, marks, mean, tally
    )
    top, bottom = min(top, origin[0] + taught[0]), max(bottom, origin[0] + taught[1])
    pack(mean, marks, top, bottom, left, right, packed)
    spend(tally, (bottom - top) * (right - left), 5, 0, 13)
    return top - origin[0], bottom - origin[0]

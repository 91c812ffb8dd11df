"""The work done on every pixel of the view: relighting the background, and comparing with it.

Pictures are planar BGR. A *packed* picture has a uint32 for each pixel: blue, green and red, then
a tag, which is the deviation in quarters of a level, plus UNKNOWN where that holds, or UNSEEN.
"""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from numpy import float32 as f32
from numpy import int32 as i32
from numpy import uint32 as u32
from numpy.typing import NDArray

from neurobgs.arrays import Picture
from neurobgs.compiling import kernel
from neurobgs.frontend.operations import Tally, spend

Packed = NDArray[np.uint32]
Floats = NDArray[np.float32]

widen: Callable[[Any], int] = cast(Any, np.int64)
"""To a signed integer. In a kernel, `int` would leave an unsigned one unsigned."""

UNKNOWN, UNSEEN, MAX_DEVIATION = 128, 255, 126
DEVIATION, TOLERANCE = 3, 4
"""In an *expected* picture, after its colours. A change within the tolerance is no surprise."""
DEVIATION_SLOT, SURPRISE_SLOT, BRIGHTNESS_SLOT, CONTRAST_SLOT = range(3, 7)
EARLIER_SLOT, UNKNOWN_SLOT = 7, 8
"""*Slots* give each plane's place in the output, or -1 if it is not read. Changes come first."""
CLIPPED = 250
_TO_CARRY = u32((256 - CLIPPED) * 0x010101 + (256 - UNSEEN << 24))
"""Added to a packed pixel's low bits, it carries in each byte that is clipped or unseen."""
FLOOR, FULL_CONTRAST, LEAST_FLOOR = 8.0, 32.0, 2.0
RIM = 3
"""Many cameras have a dark line round the picture, which does not move with the scene."""
UNMADE, UNSHOWN = 1, 2
"""How a strip is stale: in the expected picture, or in the planes that are copied from it."""
ONE = 1 << 16
"""A gain of 1, in fixed point."""


@kernel(inline="always")
def centre(cell: int, cells: int, side: int) -> int:
    """The middle pixel of a cell. Those before the first and after the last give the edges."""
    return min(max((2 * cell + 1) * side // (2 * cells), 0), side)


@kernel
def stretch(gains: Floats, line: NDArray[np.int32], tally: Tally) -> None:
    """Interpolate a row of the cells' gains to every pixel."""
    cells, width = len(gains), len(line)
    for cell in range(cells + 1):
        run = line[centre(cell - 1, cells, width) : centre(cell, cells, width)]
        gain = i32(gains[max(cell - 1, 0)] * ONE)
        step = i32((gains[min(cell, cells - 1)] * ONE - gain) / max(len(run), 1))
        for x in range(len(run)):
            run[x] = gain
            gain += step
    spend(tally, width, 1, 0, 4)
    spend(tally, cells, 14, 7, 4)


@kernel
def relight(
    view: Packed,
    frame: Picture,
    lines: NDArray[np.int32],
    stale: Picture,
    noise: int,
    floor: float,
    expected: Picture,
    tally: Tally,
) -> None:
    """Remake the stale strips of `expected`: the background under the gains in `lines`.

    A strip runs from the middle of one row of cells to the middle of the next. What was clipped to
    white may be as bright as the frame, and what was never seen is the frame; strips that depend
    on the frame in these ways stay stale.
    """
    (height, width), cells = view.shape, lines.shape[1]
    gains, steps = np.empty((3, width), i32), np.empty((3, width), i32)
    for strip in range(cells + 1):
        if not stale[strip] & UNMADE:
            continue
        top, bottom = centre(strip - 1, cells, height), centre(strip, cells, height)
        share, borrowed = f32(1 / max(bottom - top, 1)), False
        for c in range(3):
            upper, lower = lines[c, max(strip - 1, 0)], lines[c, min(strip, cells - 1)]
            gain, step = gains[c], steps[c]
            for x in range(width):
                gain[x], step[x] = upper[x], i32(f32(i32(lower[x] - upper[x])) * share)
        for y in range(top, bottom):
            borrowed |= _relight_row(view, frame, y, gains, steps, noise, floor, expected, tally)
        stale[strip] = UNSHOWN | (UNMADE if borrowed else 0)
        spend(tally, 3 * width, 1, 1, 8)
        spend(tally, (bottom - top) * width, 16, 4, 12)


@kernel(_nrt=False)
def _relight_row(
    view: Packed,
    frame: Picture,
    y: int,
    gains: NDArray[np.int32],
    steps: NDArray[np.int32],
    noise: int,
    floor: float,
    expected: Picture,
    tally: Tally,
) -> bool:
    """Make row `y`, and step the gains. True if the frame made a difference to it."""
    known, deviation, tolerance = view[y], expected[DEVIATION, y], expected[TOLERANCE, y]
    least, slack, added = i32(max(floor / 4, 1)), i32(floor), i32(noise * ONE + ONE // 2)
    gain, carries, borrowed, dimmed = gains[1], u32(0), i32(0), i32(255 - 2 * slack)
    for x in range(len(known)):
        pixel = known[x]
        stored = i32(i32(pixel >> 24) & i32(127))
        stored = i32(0) if stored == UNSEEN - UNKNOWN else stored
        usual = min(max(i32(i32(i32(stored * gain[x]) + added) >> 16), least), i32(255))
        deviation[x], tolerance[x] = usual, i32(i32(usual << 1) + i32(usual + slack)) >> 3
        carries = u32(carries | u32(u32(u32(pixel & 0x7F7F7F7F) + _TO_CARRY) & pixel))
    for c in range(3):
        gain, step, seen, out, shift = gains[c], steps[c], frame[c, y], expected[c, y], u32(8 * c)
        for x in range(len(known)):
            was = i32(u32(known[x] >> shift) & 255)
            out[x] = min(i32(i32(i32(was * gain[x]) + i32(ONE // 2)) >> 16), i32(255))
            gain[x] += step[x]
        if carries >> 31 or carries >> shift & 128:
            count = i32(0)
            for x in range(len(known)):
                level, now = out[x], seen[x]
                unseen = u32(known[x] >> 24) == UNSEEN
                if unseen | (i32(u32(known[x] >> shift) & 255) >= i32(CLIPPED)):
                    free, count = unseen | (i32(level + least) < i32(now)), i32(count + 1)
                    borrowed = i32(borrowed | i32(free & (i32(level) < dimmed)))
                    level = now if free else level
                out[x] = level
            spend(tally, len(known), 1, 0, 7)
            spend(tally, count, 4, 0, 0)
    return borrowed != 0


@kernel
def floor_at(contrast: float) -> float:
    """The change, in levels, that is half a surprise where there is no noise."""
    return max(FLOOR * min(contrast / FULL_CONTRAST, 1.0), LEAST_FLOOR)

"""The planes that a network reads: the frame against the picture that was expected."""

import numpy as np
from numpy import float32 as f32
from numpy import int16 as i16
from numpy import int32 as i32
from numpy import uint8 as u8
from numpy.typing import NDArray

from neurobgs.arrays import Picture, Planes
from neurobgs.compiling import kernel
from neurobgs.frontend.background.pixels import (
    BRIGHTNESS_SLOT,
    DEVIATION,
    DEVIATION_SLOT,
    EARLIER_SLOT,
    RIM,
    SURPRISE_SLOT,
    TOLERANCE,
    UNKNOWN,
    UNKNOWN_SLOT,
    UNMADE,
    UNSEEN,
    UNSHOWN,
    Packed,
    centre,
)
from neurobgs.frontend.operations import Tally, spend


@kernel(inline="always")
def _surprise(largest: int, deviation: int, rest: np.float32, eighth: np.float32) -> np.int32:
    """0 within one and a half deviations, and 63 at the floor and three of them.

    The floor comes in two parts: an `eighth`, and the `rest`.
    """
    size = f32(largest) - eighth
    excess = size - f32(0.375) * f32(deviation)
    return i32(f32(127) * max(excess, f32(0)) / (size + rest))


@kernel
def _compare(
    frame: Picture,
    expected: Picture,
    floor: float,
    planes: Planes,
    slots: NDArray[np.intp],
    tally: Tally,
) -> None:
    """Write the three changes and the surprise into the planes that `slots` numbers."""
    height, width = frame.shape[1:]
    seen, known = frame.reshape(3, -1), expected.reshape(5, -1)
    out = planes.reshape(len(planes), -1)
    run, eighth, rest = 4096, f32(floor / 8), f32(floor * 7 / 8)
    largest, beyond = np.empty(run, u8), 0
    for start in range(0, height * width, run):
        span = slice(start, start + run)
        largest[:] = 0
        for c in range(3):
            now, was, change = seen[c, span], known[c, span], out[slots[c], span]
            for i in range(len(now)):
                step = i16(i16(now[i]) - i16(was[i]))
                gap = u8(abs(step))
                largest[i] = max(largest[i], gap)
                change[i] = (i16(step >> 15) ^ 127) | 1 if gap >> 7 else step
        deviation, tolerance = known[DEVIATION, span], known[TOLERANCE, span]
        surprise, count = out[slots[SURPRISE_SLOT], span], i32(0)
        for i in range(len(surprise)):
            value = i32(0)
            if largest[i] > tolerance[i]:
                value = _surprise(largest[i], deviation[i], rest, eighth)
                count = i32(count + 1)
            surprise[i] = value
        beyond += int(count)
    spend(tally, height * width, 10, 0, 12)
    spend(tally, beyond, 5, 3, 0)


@kernel
def _copy_statistics(
    view: Packed,
    expected: Picture,
    stale: Picture,
    least: int,
    planes: Planes,
    slots: NDArray,
    tally: Tally,
) -> None:
    """Bring the `deviation` and `unknown` planes up to date. Tags from `least` up are unknown."""
    cells, (height, width) = len(stale) - 1, view.shape
    known, usual = view.ravel(), expected[DEVIATION].ravel()
    out = planes.reshape(len(planes), -1)
    for strip in range(cells + 1):
        if not stale[strip] & UNSHOWN:
            continue
        stale[strip] &= UNMADE
        span = slice(centre(strip - 1, cells, height) * width, centre(strip, cells, height) * width)
        if slots[DEVIATION_SLOT] >= 0:
            source, plane = usual[span], out[slots[DEVIATION_SLOT], span]
            for i in range(len(plane)):
                plane[i] = min(source[i], u8(127))
            spend(tally, len(plane), 1, 0, 2)
        if slots[UNKNOWN_SLOT] >= 0:
            tagged, plane = known[span], out[slots[UNKNOWN_SLOT], span]
            for i in range(len(plane)):
                plane[i] = 127 if u8(tagged[i] >> 24) >= u8(least) else 0
            spend(tally, len(plane), 1, 0, 2)


@kernel
def _clear_rim(plane: Planes) -> None:
    height, width = plane.shape
    plane[:RIM].fill(0)
    plane[max(height - RIM, 0) :].fill(0)
    for x in range(min(RIM, width)):
        for y in range(height):
            plane[np.uint64(y), np.uint64(x)] = plane[np.uint64(y), np.uint64(width - 1 - x)] = 0


@kernel
def fill(
    frame: Picture,
    view: Packed,
    expected: Picture,
    stale: Picture,
    floor: float,
    tones: tuple[int, int],
    moving: bool,
    planes: Planes,
    slots: NDArray[np.intp],
    tally: Tally,
) -> None:
    """Every plane that has a slot. `tones` are the brightness and the contrast."""
    out = planes.reshape(len(planes), -1)
    if slots[EARLIER_SLOT] >= 0:
        earlier, surprise = out[slots[EARLIER_SLOT]], out[slots[SURPRISE_SLOT]]
        for i in range(len(earlier)):
            earlier[i] = surprise[i]
        spend(tally, len(earlier), 0, 0, 2)
    for k in range(2):
        slot = slots[BRIGHTNESS_SLOT + k]
        if slot >= 0 and out[slot, 0] != tones[k]:
            out[slot].fill(tones[k])
    # New scenery is known once seen: a network guesses wildly in a wide strip that is not.
    _copy_statistics(view, expected, stale, UNSEEN if moving else UNKNOWN, planes, slots, tally)
    _compare(frame, expected, floor, planes, slots, tally)
    if moving:
        for k in (0, 1, 2, SURPRISE_SLOT, UNKNOWN_SLOT):
            if slots[k] >= 0:
                _clear_rim(planes[slots[k]])

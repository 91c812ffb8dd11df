"""The empty scene as it has been learnt, on a flat canvas that the camera's view moves over."""

import cv2
import numpy as np
from numpy import int16 as i16
from numpy import int32 as i32
from numpy import uint32 as u32
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from neurobgs.arrays import Picture, Size
from neurobgs.compiling import kernel
from neurobgs.frontend.background.pixels import (
    CLIPPED,
    DEVIATION,
    MAX_DEVIATION,
    UNKNOWN,
    UNSEEN,
    Floats,
    Packed,
)
from neurobgs.frontend.operations import Tally, spend

FRACTION = 7
"""Bits of the mean below a whole level."""
COUNT, PENDING, CHANGED, TRUSTED, KEPT, LATEST, LIT, FORMER, MARKS = 0, 1, 2, 3, 4, 5, 8, 11, 14
"""What is noted of each block of 2×2 pixels: the observations learnt from (0: none, take the
frame); those still needed before it is known; whether it differs from the frame; whether the user
vouched for it; whether FORMER holds anything; and three colours: the frame's, the expected one, and
the background from before something outstayed the hold."""
AGE, REST, DOUBT, CLOCKS = range(4)
"""For each block: seconds covered, seconds without movement, and the evidence of a ghost."""
OBSERVATIONS_TO_KNOW = 2
ESTABLISHED = 14
"""Observations after which a background is given the benefit of the doubt."""
Homography = NDArray[np.float64]
Path = NDArray[np.int32]


class Canvas:
    """`mean` is the colours and the deviation in fixed point, and `packed` its rounded copy."""

    def __init__(self, size: Size) -> None:
        rows, columns = (size[0] + 1) // 2, (size[1] + 1) // 2
        self.mean = np.zeros((4, 2 * rows, 2 * columns), i16)
        self.packed = np.full((2 * rows, 2 * columns), UNSEEN << 24, u32)
        self.marks = np.zeros((MARKS, rows, columns), np.uint8)
        self.clocks = np.zeros((CLOCKS, rows, columns), np.float32)
        self.marks[PENDING] = OBSERVATIONS_TO_KNOW

    @classmethod
    def of(
        cls, picture: Picture, deviation: Picture, observations: int, unknown: Picture | None = None
    ) -> "Canvas":
        height, width = deviation.shape
        canvas, edge = cls((height, width)), ((0, height % 2), (0, width % 2))
        layers = [*picture, np.minimum(deviation, MAX_DEVIATION)]
        for mean, layer in zip(canvas.mean, layers, strict=True):
            mean[:] = np.pad(layer, edge, "edge").astype(i16) << FRACTION
        canvas.marks[COUNT], canvas.marks[PENDING] = observations, 0
        if unknown is not None:
            hidden = unknown[::2, ::2] > 0
            canvas.marks[COUNT][hidden], canvas.marks[PENDING][hidden] = 1, OBSERVATIONS_TO_KNOW
        canvas.repack()
        return canvas

    def repack(self) -> None:
        pack(self.mean, self.marks, 0, len(self.packed), 0, self.packed.shape[1], self.packed)

    def relight(self, slopes: Floats, offsets: Floats, noise: float) -> None:
        """Change every colour for good. What was clipped to white is learnt again if it dims."""
        if slopes.min() < 0.9:
            clipped = (self.mean[:3] >= CLIPPED << FRACTION).any(axis=0).view(np.uint8)
            self.marks[COUNT][cv2.dilate(clipped, np.ones((3, 3)))[::2, ::2] > 0] = 0
        lines = zip([*slopes, slopes[1]], [*offsets, noise], strict=True)
        for c, (slope, offset) in enumerate(lines):
            most = (MAX_DEVIATION if c == DEVIATION else 255) << FRACTION
            self.mean[c] = (self.mean[c] * np.float32(slope) + offset * 2**FRACTION).clip(0, most)
        self.marks[KEPT] = 0
        self.repack()


@kernel
def pack(
    mean: NDArray[np.int16],
    marks: Picture,
    top: int,
    bottom: int,
    left: int,
    right: int,
    packed: Packed,
) -> None:
    """Round part of the mean. `left` and `right` are even."""
    tags, half = np.empty(right - left, np.uint8), i16(1 << (FRACTION - 1))
    pairs = tags.view(np.uint16)
    for y in range(top, bottom):
        count = marks[COUNT, y >> 1, left >> 1 :]
        pending = marks[PENDING, y >> 1, left >> 1 :]
        for x in range(len(pairs)):
            tag = (UNKNOWN if count[x] else UNSEEN) if pending[x] else 0
            pairs[x] = tag << 8 | tag
        blue, green, red = mean[0, y, left:], mean[1, y, left:], mean[2, y, left:]
        usual, out = mean[DEVIATION, y, left:], packed[y, left:]
        for x in range(len(tags)):
            out[x] = (
                u32(np.uint16(blue[x] + half) >> FRACTION)
                | u32(np.uint16(green[x] + half) >> FRACTION) << 8
                | u32(np.uint16(red[x] + half) >> FRACTION) << 16
                | u32(np.uint16(usual[x] + half) >> FRACTION | tags[x]) << 24
            )


@kernel
def unpack(piece: Picture, top: int, left: int, blocks: NDArray, mean: NDArray[np.int16]) -> None:
    """Set the mean of the marked blocks from an interleaved piece with its corner at top, left."""
    for y in range(piece.shape[0]):
        for x in range(piece.shape[1]):
            if blocks[(top + y) >> 1, (left + x) >> 1]:
                for c in range(4):
                    most = MAX_DEVIATION if c == DEVIATION else 255
                    mean[c, top + y, left + x] = min(piece[y, x, c], most) << FRACTION


STRIP = 16
"""Rows over which a homography is taken to be straight."""


@kernel(inline="always")
def place(homography: Homography, x: float, y: float) -> tuple[float, float]:
    scale = 1 / (homography[2, 0] * x + homography[2, 1] * y + homography[2, 2])
    return (
        (homography[0, 0] * x + homography[0, 1] * y + homography[0, 2]) * scale,
        (homography[1, 0] * x + homography[1, 1] * y + homography[1, 2]) * scale,
    )


@kernel
def aim(homography: Homography, left: int, top: int, offset: float, path: Path) -> None:
    """For a row of pixels: their x and y, then the steps of those from row to row of a strip.

    All have 16 bits of fraction, and `offset` is added to the places.
    """
    xs, ys, across, down = path[0], path[1], path[2], path[3]
    for x in range(len(xs)):
        u, v = place(homography, left + x, top)
        far_u, far_v = place(homography, left + x, top + STRIP)
        xs[x], ys[x] = i32((u + offset) * 65536), i32((v + offset) * 65536)
        across[x], down[x] = i32((far_u - u) * (65536 / STRIP)), i32((far_v - v) * (65536 / STRIP))


@kernel(inline="always")
def eights(array: NDArray) -> NDArray[np.uint64]:
    """For each place in a flat picture, the eight bytes from there on, to be moved in one go."""
    flat = array.ravel()
    count, first = len(flat) + 1 - 8 // flat.itemsize, flat[: 8 // flat.itemsize].view(np.uint64)
    return as_strided(first, (count,), (flat.itemsize,))


@kernel(forceinline=True)
def _blend(one: np.uint32, other: np.uint32, place: np.uint32, rounds_up: bool) -> np.uint32:
    """All four bytes at once, by the sixteenths in `place`: each of their bits is one halving."""
    mixed = one
    for bit in range(12, 16):
        toward = other if u32(place & u32(1 << bit)) else one
        half = u32(u32(u32(mixed ^ toward) & u32(0xFEFEFEFE)) >> 1)
        mixed = u32(u32(mixed | toward) - half) if rounds_up else u32(u32(mixed & toward) + half)
    return mixed


@kernel
def warp(packed: Packed, pose: Homography, view: Packed, tally: Tally) -> None:
    """What the camera sees of the canvas, interpolated to a sixteenth of a pixel.

    Finding, fetching and blending are separate loops, so that the first and last are vectorised.
    """
    (height, width), columns = view.shape, u32(packed.shape[1])
    pairs, below, last = eights(packed), eights(packed[1:]), u32(packed.size - columns - 2)
    path, places = np.empty((4, width), i32), np.empty(width, u32)
    near = np.empty((2, width), np.uint64)
    xs, ys, across, down, upper, lower = path[0], path[1], path[2], path[3], near[0], near[1]
    tops, bottoms = upper.view(u32), lower.view(u32)
    for y in range(height):
        if y % STRIP == 0:
            aim(pose, 0, y, 1 / 32, path)
            spend(tally, width, 19, 22, 0)
        for x in range(width):
            places[x] = min(u32(u32(ys[x] >> 16) * columns + u32(xs[x] >> 16)), last)
        for x in range(width):
            upper[x], lower[x] = pairs[places[x]], below[places[x]]
        out = view[y]
        for x in range(width):
            a, b, c, d = tops[2 * x], tops[2 * x + 1], bottoms[2 * x], bottoms[2 * x + 1]
            u, v = u32(xs[x]), u32(ys[x])
            pixel = _blend(_blend(a, b, u, False), _blend(c, d, u, False), v, True)
            out[x] = pixel & u32(0xFFFFFF) | max(max(a, b), max(c, d)) & u32(0xFF000000)
            xs[x], ys[x] = xs[x] + across[x], ys[x] + down[x]
    spend(tally, view.size, 19, 1, 8)

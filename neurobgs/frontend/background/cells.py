"""The frame and the background in cells of about 8×8 pixels, each judged from 16 samples.

Light multiplies a cell's texture and leaves its pattern; an object replaces it.
"""

import numpy as np
from numpy import float32 as f32
from numpy import uint8 as u8
from numpy import uint32 as u32
from numpy.typing import NDArray

from neurobgs.arrays import Picture, Size
from neurobgs.compiling import kernel
from neurobgs.frontend.background.pixels import (
    CLIPPED,
    UNMADE,
    UNSEEN,
    Floats,
    Packed,
    floor_at,
    widen,
)
from neurobgs.frontend.operations import Tally, spend

SAMPLES = 4
"""Along each side of a cell."""
SHARE = f32(1 / SAMPLES**2)
PAIR, INNER = 0xFF00FF, 0x7F00FF
"""Masks that leave two of a packed pixel's bytes, with room to be summed together."""
NOW, WAS = 0, 3
"""The fields of a cell: first the mean colours of the frame and of the background."""
NOW_VARIANCE, WAS_VARIANCE, COVARIANCE, USUAL, SEEN, GLARE, NOISE, FIELDS = range(6, 14)
"""Then green's moments, the stored deviation, whether all was seen, whether any of the frame is
clipped to white, and the noise in levels.
"""
USABLE, EVEN, TEXTURED, PROVEN, DISTURBED, NEAR = 1, 2, 4, 8, 16, 32
"""A cell's flags. It is *even* if one gain explains it, and *proven* if its texture shows that."""


def grid(size: Size) -> Size:
    side = 8 * max(min(size) / 240, 1)
    return max(round(size[0] / side), 1), max(round(size[1] / side), 1)


def sampled(cells: int, side: int) -> NDArray[np.uint32]:
    """The pixels that each cell samples along one side. All are even."""
    count = SAMPLES * cells
    return ((2 * np.arange(count) + 1) * side // (4 * count) * 2).astype(u32).reshape(cells, -1)


@kernel(inline="always")
def _sampled_rows(picture: NDArray, ys: NDArray) -> tuple[NDArray, NDArray, NDArray, NDArray]:
    return picture[ys[0]], picture[ys[1]], picture[ys[2]], picture[ys[3]]


@kernel(inline="always")
def _column(rows: tuple[NDArray, ...], x: int) -> tuple[u32, u32, u32, u32]:
    return u32(rows[0][2 * x]), u32(rows[1][2 * x]), u32(rows[2][2 * x]), u32(rows[3][2 * x])


@kernel(inline="always")
def _four(sums: NDArray[np.uint32], xs: NDArray, column: int) -> tuple[int, int, int, int]:
    a, b, c, d = xs[column, 0] >> 1, xs[column, 1] >> 1, xs[column, 2] >> 1, xs[column, 3] >> 1
    return widen(sums[u32(a)]), widen(sums[u32(b)]), widen(sums[u32(c)]), widen(sums[u32(d)])


@kernel(inline="always")
def _total(sums: NDArray[np.uint32], xs: NDArray, column: int) -> int:
    a, b, c, d = _four(sums, xs, column)
    return a + b + c + d


@kernel
def measure_background(
    view: Packed, ys: NDArray, xs: NDArray, stale: Picture, cells: Floats, tally: Tally
) -> None:
    """Only the rows of cells that touch a stale strip are measured again.

    Samples are first summed down each even column, which is vectorised, and then across each cell.
    """
    sums = np.empty((4, (view.shape[1] + 1) >> 1), u32)
    outer, inner, squares, tags = sums[0], sums[1], sums[2], sums[3]
    for row in range(len(ys)):
        if not (stale[row] | stale[row + 1]) & UNMADE:
            continue
        was = _sampled_rows(view, ys[row])
        for x in range(len(tags)):
            a, b, c, d = _column(was, x)
            outer[x], tags[x] = (a & PAIR) + (b & PAIR) + (c & PAIR) + (d & PAIR), max(a, b, c, d)
            a, b, c, d = a >> 8 & INNER, b >> 8 & INNER, c >> 8 & INNER, d >> 8 & INNER
            inner[x] = a + b + c + d
            a, b, c, d = a & 255, b & 255, c & 255, d & 255
            squares[x] = a * a + b * b + c * c + d * d
        for column in range(len(xs)):
            ends, middle = _total(outer, xs, column), _total(inner, xs, column)
            green, (a, b, c, d) = middle & 0xFFFF, _four(tags, xs, column)
            cells[WAS, row, column] = f32(ends & 0xFFFF) * SHARE
            cells[WAS + 1, row, column] = f32(green) * SHARE
            cells[WAS + 2, row, column] = f32(ends >> 16) * SHARE
            spread = (_total(squares, xs, column) << 4) - green * green
            cells[WAS_VARIANCE, row, column] = f32(spread) * (SHARE * SHARE)
            cells[USUAL, row, column] = f32(middle >> 16) * SHARE
            cells[SEEN, row, column] = max(a, b, c, d) >> 24 != UNSEEN
        spend(tally, len(tags), 12, 4, 16)
        spend(tally, len(xs), 13, 6, 24)


@kernel
def measure_frame(
    frame: Picture, view: Packed, ys: NDArray, xs: NDArray, cells: Floats, tally: Tally
) -> int:
    """Gives a checksum of the samples."""
    sums, checksum = np.empty((4, (view.shape[1] + 1) >> 1), u32), 0
    outer, inner, squares, products = sums[0], sums[1], sums[2], sums[3]
    for row in range(len(ys)):
        blues, reds = _sampled_rows(frame[0], ys[row]), _sampled_rows(frame[2], ys[row])
        for x in range(len(outer)):
            a, b, c, d = _column(blues, x)
            e, f, g, h = _column(reds, x)
            outer[x] = a + b + c + d | e + f + g + h << 16
        now, was = _sampled_rows(frame[1], ys[row]), _sampled_rows(view, ys[row])
        for x in range(len(inner)):
            a, b, c, d = _column(now, x)
            e, f, g, h = _column(was, x)
            inner[x] = a + b + c + d | (1 << 16 if max(a, b, c, d) >= u32(CLIPPED) else 0)
            squares[x] = a * a + b * b + c * c + d * d
            upper = a * (e >> 8 & 255) + b * (f >> 8 & 255)
            products[x] = upper + c * (g >> 8 & 255) + d * (h >> 8 & 255)
        for column in range(len(xs)):
            ends, middle = _total(outer, xs, column), _total(inner, xs, column)
            blue, green, red = ends & 0xFFFF, middle & 0xFFFF, ends >> 16
            square = _total(squares, xs, column)
            cells[NOW, row, column] = f32(blue) * SHARE
            cells[NOW + 1, row, column] = f32(green) * SHARE
            cells[NOW + 2, row, column] = f32(red) * SHARE
            cells[NOW_VARIANCE, row, column] = f32((square << 4) - green * green) * (SHARE * SHARE)
            shared = f32(_total(products, xs, column)) - f32(green) * cells[WAS + 1, row, column]
            cells[COVARIANCE, row, column] = shared * SHARE
            cells[GLARE, row, column] = middle >> 16 | (max(blue, red) >= (CLIPPED - 5) << 4) != 0
            checksum += square
    spend(tally, len(ys) * len(outer), 19, 8, 28)
    spend(tally, len(ys) * len(xs), 17, 7, 28)
    return checksum


@kernel
def reach(contrast: float) -> np.float32:
    """The most brightness that light is taken to act on: in fog, most of it is the fog's own."""
    return f32(max(7 * contrast, 24.0))


@kernel
def judge_texture(
    cells: Floats, gains: Floats, noise: float, contrast: float, flags: Picture, tally: Tally
) -> None:
    """Set each cell's NOISE, and every flag but NEAR."""
    fields, gain, out = cells.reshape(FIELDS, -1), gains[1].ravel(), flags.ravel()
    levels, faint = fields[NOISE], f32((0.35 * floor_at(contrast)) ** 2)
    most = reach(contrast)
    for i in range(len(out)):
        levels[i] = max(fields[USUAL, i] * gain[i] + f32(noise), f32(1)) * f32(0.25)
    for i in range(len(out)):
        now, was = fields[NOW + 1, i], fields[WAS + 1, i]
        ratio, jitter = (now + f32(1)) / (was + f32(1)), levels[i] * levels[i]
        texture = ratio * ratio * fields[WAS_VARIANCE, i]
        left = fields[NOW_VARIANCE, i] - f32(2) * ratio * fields[COVARIANCE, i] + texture
        # Light that fades across the cell leaves a little too.
        fade = f32(0.04) * min(now, most + f32(10) * levels[i])
        plain = f32(2.5) * jitter + faint + fade * fade
        even = left < plain + f32(0.2) * texture
        textured = gain[i] * gain[i] * fields[WAS_VARIANCE, i] > plain
        proven = (texture > plain) & (left < f32(0.3) * texture + jitter)
        disturbed = textured & (left > f32(0.12) * texture + f32(1.5) * jitter)
        usable = fields[SEEN, i] > 0
        found = USABLE | EVEN * even | TEXTURED * textured | PROVEN * proven | DISTURBED * disturbed
        out[i] = u8(found) if usable else u8(0)
    spend(tally, len(out), 20, 17, 33)


@kernel
def judge_level(cells: Floats, gains: Floats, contrast: float, flags: Picture, tally: Tally) -> int:
    """Set NEAR where the gains explain a cell's colour. Gives how many even cells they miss."""
    fields, gain, out = cells.reshape(FIELDS, -1), gains.reshape(3, -1), flags.ravel()
    missed, least, most = np.int32(0), f32(floor_at(contrast) / 8), reach(contrast)
    for i in range(len(out)):
        now, slack = fields[NOW + 1, i], f32(0.6) * fields[NOISE, i] + least
        level = min(now, most + f32(10) * fields[NOISE, i])
        green = abs(now - min(gain[1, i] * fields[WAS + 1, i], f32(255)))
        blue = abs(fields[NOW, i] - min(gain[0, i] * fields[WAS, i], f32(255)))
        red = abs(fields[NOW + 2, i] - min(gain[2, i] * fields[WAS + 2, i], f32(255)))
        near = (max(blue, max(green, red)) < f32(0.06) * level + slack + least) & (out[i] != 0)
        missed = np.int32(missed + ((green > f32(0.015) * level + slack) & (out[i] & EVEN != 0)))
        out[i] = u8(out[i] & (NEAR - 1) | NEAR * near)
    spend(tally, len(out), 19, 6, 42)
    return int(missed)


@kernel
def count(flags: Picture, tally: Tally) -> tuple[int, ...]:
    """How many cells are usable, near, textured, proven, mislit, disturbed and intact.

    A mislit cell is proven but not near. An intact one is textured, and it and its four neighbours
    look as they should.
    """
    flat, columns = flags.ravel(), flags.shape[1]
    usable = near = textured = proven = mislit = disturbed = intact = 0
    for i in range(len(flat)):
        usable += flat[i] & 1
        near += (flat[i] >> 5) & 1
        textured += (flat[i] >> 2) & 1
        proven += (flat[i] >> 3) & (flat[i] >> 2) & 1
        mislit += (flat[i] >> 3) & ~(flat[i] >> 5) & 1
        disturbed += (flat[i] >> 4) & 1
    up, left, own = flat, flat[columns - 1 :], flat[columns:]
    right, down = flat[columns + 1 :], flat[2 * columns :]
    for i in range(len(down)):
        around = up[i] & left[i] & own[i] & right[i] & down[i]
        intact += (around >> 5) & (around >> 1) & (own[i] >> 2) & 1
    spend(tally, len(flat), 7, 0, 1)
    return usable, near, textured, proven, mislit, disturbed, intact

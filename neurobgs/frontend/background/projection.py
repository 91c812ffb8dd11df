"""Carrying the view's pixels over to the canvas."""

import numpy as np
from numpy import uint32 as u32
from numpy.typing import NDArray

from neurobgs.arrays import Picture, Planes
from neurobgs.compiling import kernel
from neurobgs.frontend.background.canvas import (
    CHANGED,
    COUNT,
    FRACTION,
    PENDING,
    STRIP,
    Homography,
    aim,
    place,
)
from neurobgs.frontend.background.pixels import (
    CLIPPED,
    DEVIATION,
    MAX_DEVIATION,
    RIM,
    Floats,
    widen,
)
from neurobgs.frontend.operations import Tally, spend

Point = tuple[int, int]


@kernel
def project(
    frame: Picture,
    expected: Picture,
    surprise: Planes,
    to_view: Homography,
    origin: Point,
    out: Picture,
    tally: Tally,
) -> None:
    """Give each pixel of a piece of the canvas the nearest of the view's: 3 + 4 + 1 planes."""
    height, width = surprise.shape
    now, was, odd = frame.reshape(3, -1), expected.reshape(5, -1), surprise.ravel()
    (_, rows, columns), wide, tall = out.shape, u32(width - 2 * RIM), u32(height - 2 * RIM)
    path, places = np.empty((4, columns), np.int32), np.empty((rows, columns), u32)
    xs, ys, across, down = path[0], path[1], path[2], path[3]
    for y in range(rows):
        if y % STRIP == 0:
            aim(to_view, origin[1], origin[0] + y, 0.5 - RIM, path)
            spend(tally, columns, 19, 22, 0)
        found = places[y]
        for x in range(columns):
            column, row = u32(xs[x] >> 16), u32(ys[x] >> 16)
            inside = (column < wide) & (row < tall)
            found[x] = u32(row * u32(width) + column + u32(RIM * width + RIM)) if inside else 0
            xs[x], ys[x] = xs[x] + across[x], ys[x] + down[x]
    sources, pieces = (now[0], now[1], now[2], was[0], was[1], was[2], was[3]), out.reshape(8, -1)
    for k in range(len(sources)):
        source, piece = sources[k], pieces[k]
        for i, at in enumerate(places.ravel()):
            piece[i] = source[at]
    for i, at in enumerate(places.ravel()):
        pieces[7, i] = odd[at] if at else -1
    spend(tally, places.size, 6, 1, 16)


@kernel
def fill(
    frame: Picture,
    gains: Floats,
    to_view: Homography,
    rows: Point,
    columns: Point,
    usual: float,
    rim: float,
    marks: Picture,
    mean: NDArray[np.int16],
    tally: Tally,
) -> Point:
    """Blocks in view with no observation take the frame, less its light. Gives their rows' span.

    One that was never seen gets the `usual` deviation, and more on an edge, which may be misplaced.
    """
    height, width = frame.shape[1:]
    filled, (bottom, top) = 0, rows
    for row in range(rows[0] >> 1, (rows[1] + 1) >> 1):
        counts, wanted = marks[COUNT, row], False
        first, last = np.uint64(columns[0] >> 1), np.uint64((columns[1] + 1) >> 1)
        for column in range(first, last):
            wanted |= counts[column] == 0
        for column in range(first, last if wanted else first):
            if counts[column]:
                continue
            across, down = place(to_view, 2.0 * column + 0.5, 2.0 * row + 0.5)
            if not (rim < across < width - rim and rim < down < height - rim):
                continue
            cell = int(down * gains.shape[1] / height), int(across * gains.shape[2] / width)
            for k in range(4):
                y, x = 2 * row + (k >> 1), 2 * widen(column) + (k & 1)
                across, down = place(to_view, x, y)
                across, down = min(max(across, 0), width - 1), min(max(down, 0), height - 1)
                i, j = int(across), int(down)
                right, below, edge = min(i + 1, width - 1), min(j + 1, height - 1), 0.0
                for c in range(3):
                    upper, lower = float(frame[c, j, i]), float(frame[c, below, i])
                    slope = frame[c, j, right] - upper
                    upper += (across - i) * slope
                    lower += (across - i) * (frame[c, below, right] - lower)
                    level = upper + (down - j) * (lower - upper)
                    # What is clipped to white must stay so under any gain.
                    level = 255.0 if level >= CLIPPED else level / gains[c, cell[0], cell[1]]
                    mean[c, y, x] = min(level, 255) * (1 << FRACTION)
                    edge = max(edge, abs(slope) + abs(lower - upper))
                if marks[PENDING, row, column]:
                    mean[DEVIATION, y, x] = min(usual + edge, MAX_DEVIATION) * (1 << FRACTION)
            counts[column], marks[CHANGED, row, column] = 1, 0
            filled, top, bottom = filled + 1, min(top, 2 * row), min(2 * row + 2, rows[1])
    spend(tally, filled, 240, 110, 48)
    return top, bottom

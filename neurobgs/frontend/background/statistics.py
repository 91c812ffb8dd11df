"""A few numbers that describe the whole picture, each from a sample of it."""

import numpy as np
from numpy import float32 as f32
from numpy.typing import NDArray

from neurobgs.arrays import Picture
from neurobgs.compiling import kernel
from neurobgs.frontend.background import pixels
from neurobgs.frontend.background.cells import NEAR, NOW, WAS
from neurobgs.frontend.background.pixels import (
    DEVIATION,
    FULL_CONTRAST,
    Floats,
    Packed,
    widen,
)
from neurobgs.frontend.operations import Tally, spend


@kernel
def looks(means: Floats, tally: Tally) -> tuple[float, float]:
    """The `spread` and `colour` of cells, judged from a few of them."""
    flat = means.reshape(3, -1)
    stride, count = 1 + 6 * (flat.shape[1] > 400), 0
    total = squares = 0.0
    for i in range(0, flat.shape[1], stride):
        total += flat[1, i]
        squares += flat[1, i] * flat[1, i]
        count += 1
    spread, coloured = np.sqrt(max(squares / count - (total / count) ** 2, 0.0)), 0
    least = 0.08 * spread + 0.5
    for i in range(0, flat.shape[1], stride):
        coloured += abs(flat[0, i] - flat[1, i]) + abs(flat[2, i] - flat[1, i]) > least
    spend(tally, count, 10, 1, 12)
    return spread, coloured / count


@kernel
def tones(view: Packed, gain: Floats, ys: NDArray, xs: NDArray, tally: Tally) -> tuple:
    """The relit background's brightness, contrast, mean gain and floor, from a pixel a cell."""
    greys, count, total, overall = np.empty(len(ys) * len(xs), f32), 0, 0.0, 0.0
    for row in range(len(ys)):
        for column in range(len(xs)):
            pixel = widen(view[ys[row, 1], xs[column, 1]])
            if pixel >> 24 != pixels.UNSEEN:
                grey = (pixel & 255) + ((pixel >> 7) & 510) + ((pixel >> 16) & 255)
                greys[count] = min(f32(grey) * gain[1, row, column], f32(1020))
                total += greys[count]
                overall += gain[1, row, column]
                count += 1
    if not count:
        return 128.0, FULL_CONTRAST, 1.0, pixels.FLOOR
    mean, spread = total / count, 0.0
    for i in range(count):
        spread += abs(greys[i] - mean)
    spend(tally, count, 9, 1, 8)
    contrast = spread / count / 4
    return mean / 4, contrast, overall / count, pixels.floor_at(round(contrast))


@kernel
def restlessness(cells: Floats, gains: Floats, tally: Tally) -> float:
    """The cells' median change, in levels. Waves raise it, but noise and objects hardly do."""
    now, was, gain = cells[NOW + 1].ravel(), cells[WAS + 1].ravel(), gains[1].ravel()
    counts, count = np.zeros(64, np.int32), 0
    for i in range(0, len(now), 3):
        counts[int(min(abs(now[i] - gain[i] * was[i]) * 8, 63))] += 1
        count += 1
    spend(tally, count, 5, 2, 12)
    return np.searchsorted(counts.cumsum(), count / 2) / 8


@kernel
def excess_noise(
    frame: Picture,
    view: Packed,
    expected: Picture,
    ys: NDArray,
    xs: NDArray,
    flags: Picture,
    tally: Tally,
) -> float:
    """How far changes exceed the deviation, in its units. Quiet places count most."""
    total, weights, count = f32(0), f32(1e-3), 0
    for row in range(len(ys)):
        for column in range(row & 1, len(xs), 2):
            y, x, largest = ys[row, 2], xs[column, 2], 0
            if flags[row, column] & NEAR and not view[y, x] >> 31:
                for c in range(3):
                    gap = widen(frame[c, y, x]) - widen(expected[c, y, x])
                    largest = max(largest, abs(gap))
                usual = f32(expected[DEVIATION, y, x])
                weight = f32(1) / (usual + f32(8))
                total += weight * min(f32(largest << 2) - usual, usual + usual + f32(8))
                weights += weight
                count += 1
    spend(tally, count, 17, 2, 8)
    return float(total / weights) if count >= 8 else 0.0

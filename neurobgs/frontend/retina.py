"""The retina: spikes where the frame differs from the background, and none anywhere else.

A 4×4 cell opens if it is surprising or its background is unknown, and so do the cells round it.
In open cells, each 2×2 block of pixels measures twelve things, laid out as in a Bayer mosaic:

    change_spikes      colour_spikes                       context_spikes
    grey   grey        blue−green change  red−green change  grey       texture gained
    grey   grey        blue−green         red−green         deviation  earlier surprise

Each measure has eight ON and eight OFF neurons. At most one fires: that of the highest threshold
that is reached. The thresholds scale with the scene's contrast, so dusk and fog look like day.
"""

from functools import cache

import numpy as np
from numpy import uint64 as u64
from numpy.typing import NDArray

from neurobgs.arrays import Picture, Planes, Size
from neurobgs.compiling import kernel

PLANES = ("change_spikes", "colour_spikes", "context_spikes")
"""A pixel holds the level that fired: 1 to 8 for ON, −1 to −8 for OFF, and 0 for none."""
LEVELS = 8
SOURCES = (
    *("blue", "green", "red", "blue_change", "green_change", "red_change"),
    *("deviation", "surprise", "earlier", "unknown", "brightness", "contrast"),
)
COLOUR, CHANGE, DEVIATION, SURPRISE, EARLIER, UNKNOWN, BRIGHTNESS, CONTRAST = 0, 3, *range(6, 12)

CELL, _CELL_BITS = 4, 2
HALO = 2
"""Cells round an open one that open too: parts of an object may match what is behind it."""
ALL_OPEN = -1
"""As the `gate`, which is the mean `surprise` above which a cell opens."""
USUAL_CONTRAST = 40
THRESHOLDS = (
    (4, 9, 16, 27, 42, 62, 88, 120),
    (2, 4, 7, 12, 19, 29, 44, 66),
    (2, 5, 9, 15, 23, 35, 52, 76),
    (7, 20, 36, 54, 74, 96, 120, 148),
    (3, 4.5, 6, 8, 11, 16, 24, 40),
    (8, 18, 30, 44, 60, 76, 92, 108),
)
"""In grey levels at the usual contrast; the last are of `surprise`, which needs no scaling."""
_CHANGE, _FINE, _HUE, _GREY, _NOISE, _EARLIER = range(len(THRESHOLDS))
_ZERO = 1024
"""Where a table of levels holds the measure 0. Measures are sums of four, so this is ±256."""
_GATE_ADDS, _BLOCK_ADDS = 23, 68
"""For each cell, and for each open block. Levels are looked up in a table."""


def fire(sources: Planes, spikes: Planes, gate: int) -> int:
    """Fill `spikes` from the planes of `SOURCES`. Gives the number of blocks that were open."""
    return int(_fire(sources, _tables(sources.item(CONTRAST, 0, 0)), gate * CELL**2, spikes))


def operations(size: Size, blocks: int) -> int:
    """The adds and comparisons of a frame with that many open blocks. It never multiplies."""
    return size[0] * size[1] * _GATE_ADDS // CELL**2 + blocks * _BLOCK_ADDS


def spikes_of(sources: Planes, gate: int) -> Planes:
    spikes = np.empty((len(PLANES), *sources.shape[1:]), np.int8)
    fire(sources, spikes, gate)
    return spikes


@cache
def _tables(contrast: int) -> NDArray[np.int8]:
    """For each row of `THRESHOLDS`, the level of every value that a measure can have."""
    thresholds = 4 * np.array(THRESHOLDS, float)
    thresholds[:_EARLIER] *= max(contrast, 2) / USUAL_CONTRAST
    values = np.arange(-_ZERO, _ZERO + 1)
    levels = [np.searchsorted(row, np.abs(values), "right") for row in thresholds]
    return (np.sign(values) * np.array(levels)).astype(np.int8)


@kernel
def _fire(sources: Planes, tables: NDArray[np.int8], least: int, spikes: Planes) -> int:
    height, width = sources.shape[1:]
    opened, blocks = _open_cells(sources[SURPRISE], sources[UNKNOWN], least), 0
    spikes.reshape(-1).fill(0)
    for row in range(len(opened)):
        cells, column = opened[row], 0
        while column < len(cells):
            first = column
            while column < len(cells) and cells[column]:
                column += 1
            if column != first:
                left, right = first << _CELL_BITS, min(column << _CELL_BITS, width - 1)
                for y in range(row * CELL, min(row * CELL + CELL, height - 1), 2):
                    _fire_blocks(sources, tables, y, left, right, spikes)
                    blocks += right - left + 1 >> 1
            column += 1
    return blocks


@kernel
def _open_cells(surprise: Planes, unknown: Planes, least: int) -> Picture:
    height, width = surprise.shape
    rows, columns = -(-height >> _CELL_BITS), -(-width >> _CELL_BITS)
    surprising = np.zeros((rows + 2 * HALO + 1, columns + 2 * HALO), np.uint8)
    sums, quarter = np.zeros(columns << _CELL_BITS, np.int16), np.int16((least >> 2) + 1)
    beyond = np.zeros(width, np.int8)
    for row, top in enumerate(range(0, height, CELL)):
        a, b = surprise[top], surprise[top + 1] if top + 1 < height else beyond
        c = surprise[top + 2] if top + 2 < height else beyond
        d = surprise[top + 3] if top + 3 < height else beyond
        hidden = unknown[top]  # One row of it is enough to open the cell.
        for x in range(width):
            sums[x] = (quarter if hidden[x] else 0) + a[x] + b[x] + c[x] + d[x]
        out = surprising[row + HALO, HALO:]
        for x in range(columns):
            out[x] = (
                np.int16(sums[4 * x] + sums[4 * x + 1] + sums[4 * x + 2] + sums[4 * x + 3]) > least
            )
    flat = surprising.ravel()
    for step in (1, surprising.shape[1]):
        near = flat.copy()
        for k in range(1, 2 * HALO + 1):
            further = near[k * step :]
            for i in range(len(further)):
                flat[i] |= further[i]
    return surprising[:rows, :columns]


@kernel(_nrt=False)
def _fire_blocks(
    sources: Planes, tables: NDArray[np.int8], y: int, left: int, right: int, spikes: Planes
) -> None:
    """Those on rows y and y + 1, from `left` to `right`."""
    top, below = u64(y), u64(y + 1)
    brightness = sources[BRIGHTNESS, 0, 0] << 2
    for block in range(left >> 1, right + 1 >> 1):
        x, beside = u64(block << 1), u64(block << 1 | 1)
        blue = green = red = blue_change = green_change = red_change = earlier = 0
        low = low_before = _ZERO
        high = high_before = -_ZERO
        for corner in range(4):
            i, j = below if corner >> 1 else top, beside if corner & 1 else x
            b, g, r = sources[CHANGE, i, j], sources[CHANGE + 1, i, j], sources[CHANGE + 2, i, j]
            spikes[0, i, j] = _level(tables, _CHANGE, b + (g << 1) + r)
            blue_change, green_change, red_change = (
                blue_change + b,
                green_change + g,
                red_change + r,
            )
            seen = sources[COLOUR + 1, i, j]
            blue, red = blue + sources[COLOUR, i, j], red + sources[COLOUR + 2, i, j]
            green, earlier, before = green + seen, earlier + sources[EARLIER, i, j], seen - g
            low, high = min(low, seen), max(high, seen)
            low_before, high_before = min(low_before, before), max(high_before, before)
        spikes[1, top, x] = _level(tables, _FINE, blue_change - green_change)
        spikes[1, top, beside] = _level(tables, _FINE, red_change - green_change)
        spikes[1, below, x] = _level(tables, _HUE, blue - green)
        spikes[1, below, beside] = _level(tables, _HUE, red - green)
        spikes[2, top, x] = _level(tables, _GREY, (blue + (green << 1) + red >> 2) - brightness)
        spikes[2, top, beside] = _level(tables, _FINE, high - low - high_before + low_before << 2)
        noise = _level(tables, _NOISE, sources[DEVIATION, top, x])
        spikes[2, below, x] = -1 if sources[UNKNOWN, top, x] else noise
        spikes[2, below, beside] = _level(tables, _EARLIER, earlier)


@kernel(inline="always")
def _level(tables: NDArray[np.int8], row: int, measure: int) -> int:
    return tables[row, np.uint32(measure + _ZERO)]

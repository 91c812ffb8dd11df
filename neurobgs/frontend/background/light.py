"""The light and the noise of the moment, and the picture that they make of the background."""

from typing import NamedTuple

import numpy as np
from numpy import float32 as f32
from numpy.typing import NDArray

from neurobgs.arrays import Picture, Planes, Size
from neurobgs.compiling import kernel
from neurobgs.frontend.background import cells, gains, pixels, planes, statistics
from neurobgs.frontend.background.cells import NOISE, NOW, WAS
from neurobgs.frontend.background.pixels import (
    CONTRAST_SLOT,
    FULL_CONTRAST,
    UNMADE,
    UNSHOWN,
    Floats,
    Packed,
)
from neurobgs.frontend.operations import Tally, new_tally, spend

RESTLESS = 12
"""The least contrast, for each level of `restlessness`."""


class Fit(NamedTuple):
    """How well the background explains a frame, as counts of cells."""

    usable: int
    near: int
    textured: int
    proven: int
    mislit: int
    disturbed: int
    intact: int
    checksum: int
    spread: float
    """How far the frame's cells are from their mean, in levels."""
    colour: float
    """The share of them that are not grey."""
    known_spread: float
    known_colour: float
    missed: int
    """Cells that hint at another light."""


class Light:
    def __init__(self, size: Size, tally: Tally) -> None:
        rows, columns = cells.grid(size)
        self._ys, self._xs = cells.sampled(rows, size[0]), cells.sampled(columns, size[1])
        self._tally = tally
        self.cells = np.zeros((cells.FIELDS, rows, columns), f32)
        self.flags = np.zeros((rows, columns), np.uint8)
        self.gains = np.ones((3, rows, columns), f32)
        self.shown = np.ones((3, rows, columns), f32)
        """The gains that `expected` was made with."""
        self.lines = np.full((3, rows, size[1]), pixels.ONE, np.int32)
        """Those, for every pixel along each row of cells."""
        self.stale = np.ones(rows + 1, np.uint8)
        """The strips of `expected` that must be made again."""
        self.expected = np.zeros((5, *size), np.uint8)
        self.noise = self.shown_noise = 0.0
        """Added to every deviation, in quarters of a level."""
        self.brightness, self.contrast = 128.0, FULL_CONTRAST
        self.overall, self.floor = 1.0, pixels.FLOOR
        """The mean gain, and the floor at this contrast."""

    def reset(self, view: Packed) -> None:
        self.gains[:], self.stale[:], self.noise = 1, UNMADE, 0.0
        self._measure_tones(view)

    def resume(self, view: Packed) -> None:
        """Work out again all that a snapshot leaves out."""
        everything, tally = self.stale | UNMADE, new_tally()
        cells.measure_background(view, self._ys, self._xs, everything, self.cells, tally)
        for c, row in np.ndindex(self.shown.shape[:2]):
            pixels.stretch(self.shown[c, row], self.lines[c, row], tally)
        self.stale |= UNSHOWN

    def survey(self, frame: Picture, view: Packed) -> Fit:
        """The fit under the last frame's light."""
        return Fit._make(
            _survey(
                frame, view, self._ys, self._xs, self.stale, self.gains, self.noise, self.contrast,
                self.cells, self.flags, self._tally,
            )
        )  # fmt: skip

    def follow(self, view: Packed, fit: Fit) -> Fit:
        """Fit the light to the frame last surveyed."""
        counts = gains.follow(self.cells, self.contrast, self.flags, self.gains, self._tally)
        self._measure_tones(view)
        if self.contrast < FULL_CONTRAST:  # A plain scene that is restless is not a dim one.
            stir = statistics.restlessness(self.cells, self.gains, self._tally)
            self.contrast = max(self.contrast, min(RESTLESS * stir, FULL_CONTRAST))
            self.floor = pixels.floor_at(round(self.contrast))
        return Fit._make(counts + fit[len(counts) :])

    def colours(self) -> tuple[Floats, Floats]:
        """The usable cells' in the frame and in the background, each [3, cells]."""
        usable = self.flags > 0
        return self.cells[NOW : NOW + 3, usable], self.cells[WAS : WAS + 3, usable]

    def relight(self, frame: Picture, view: Packed) -> None:
        """Bring `expected` up to date."""
        if abs(self.noise - self.shown_noise) > 2:
            self.shown_noise, self.stale[:] = self.noise, UNMADE
        _relight(
            frame, view, self.cells, self.gains, round(self.noise), self.floor, self.shown,
            self.lines, self.stale, self.expected, self._tally,
        )  # fmt: skip

    def picture(self, view: Packed) -> Picture:
        """What `expected` would be if all of it were made now."""
        picture, stale = np.empty_like(self.expected), self.stale | UNMADE
        noise, last = round(self.noise), self.expected[:3]
        pixels.relight(view, last, self.lines, stale, noise, self.floor, picture, new_tally())
        return picture

    def show(self, frame: Picture, view: Packed, moving: bool, out: Planes, slots: NDArray) -> None:
        """Fill the planes for a frame, leaving out its rim if the camera is `moving`."""
        self.relight(frame, view)
        tones = round(self.brightness) - 128, min(max(round(self.contrast), 1), 127)
        planes.fill(
            frame,
            view,
            self.expected,
            self.stale,
            self.floor,
            tones,
            moving,
            out,
            slots,
            self._tally,
        )

    def show_nothing(self, out: Planes, slots: NDArray) -> None:
        out[slots[slots >= 0]] = 0
        if slots[CONTRAST_SLOT] >= 0:
            out[slots[CONTRAST_SLOT]] = 1
        self.stale |= UNSHOWN

    def measure_noise(self, frame: Picture, view: Packed, share: float) -> None:
        """Move the noise `share` of the way to what the cells without objects show."""
        places = self._ys, self._xs, self.flags
        excess = statistics.excess_noise(frame, view, self.expected, *places, self._tally)
        self.noise += share * (excess + round(self.noise) - self.noise)
        self.noise = min(max(self.noise, -127.0), 255.0)

    def _measure_tones(self, view: Packed) -> None:
        tones = statistics.tones(view, self.gains, self._ys, self._xs, self._tally)
        self.brightness, self.contrast, self.overall, self.floor = tones


@kernel
def _survey(
    frame: Picture,
    view: Packed,
    ys: NDArray,
    xs: NDArray,
    stale: Picture,
    gain: Floats,
    noise: float,
    contrast: float,
    fields: Floats,
    flags: Picture,
    tally: Tally,
) -> tuple:
    cells.measure_background(view, ys, xs, stale, fields, tally)
    checksum = cells.measure_frame(frame, view, ys, xs, fields, tally)
    cells.judge_texture(fields, gain, noise, contrast, flags, tally)
    missed = cells.judge_level(fields, gain, contrast, flags, tally)
    looks = statistics.looks(fields[NOW : NOW + 3], tally) + statistics.looks(
        fields[WAS : WAS + 3], tally
    )
    return cells.count(flags, tally) + (checksum,) + looks + (missed,)  # noqa: RUF005


@kernel
def _relight(
    frame: Picture,
    view: Packed,
    fields: Floats,
    gain: Floats,
    noise: int,
    floor: float,
    shown: Floats,
    lines: NDArray[np.int32],
    stale: Picture,
    expected: Picture,
    tally: Tally,
) -> None:
    """A row of cells takes its new gains only once they would show above the noise."""
    rows, columns = gain.shape[1:]
    least = f32(0.25 * floor)
    for row in range(rows):
        shows = False
        for c in range(3):
            for x in range(columns):
                error = abs(gain[c, row, x] - shown[c, row, x]) * fields[WAS + c, row, x]
                shows |= error > least + f32(0.4) * fields[NOISE, row, x]
        if shows:
            stale[row] = stale[row + 1] = UNMADE
            for c in range(3):
                for x in range(columns):
                    shown[c, row, x] = gain[c, row, x]
                pixels.stretch(shown[c, row], lines[c, row], tally)
    spend(tally, gain.size, 4, 2, 16)
    pixels.relight(view, frame, lines, stale, noise, floor, expected, tally)

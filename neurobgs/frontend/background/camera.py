"""The camera's motion from one frame to the next: pan, tilt, zoom and shake."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from neurobgs.arrays import Picture, Size
from neurobgs.compiling import kernel
from neurobgs.frontend.background import tracking
from neurobgs.frontend.background.canvas import Homography, place
from neurobgs.frontend.operations import Tally, spend

STILL = np.eye(3)
DOUBLE = np.array([[2, 0, 0.5], [0, 2, 0.5], [0, 0, 1]])
"""From a picture of half the size."""
HALF = np.linalg.inv(DOUBLE)
FEWEST = 6
"""Patches that must agree on a motion."""


class Motion(NamedTuple):
    homography: Homography
    """From the places of things before to their places now."""
    tried: int
    found: int
    agreeing: int
    unmoved: int
    against: int
    """Counts of patches. Those against have not moved, though the motion says they should have."""

    @property
    def is_found(self) -> bool:
        return self.agreeing >= max(FEWEST, 0.2 * self.tried, 0.4 * self.found)

    @property
    def is_clear(self) -> bool:
        """Whether it shows that a still camera has moved, as waves and trees do not."""
        least = max(
            FEWEST, 0.3 * self.tried, 0.7 * self.found, 2.5 * self.unmoved, 8 * self.against
        )
        return self.agreeing >= least


def shift(across: float, down: float) -> Homography:
    return np.array([[1, 0, across], [0, 1, down], [0, 0, 1]], np.float64)


def inverse(homography: Homography) -> Homography:
    return cv2.invert(homography)[1]


@kernel
def corners(homography: Homography, size: Size) -> tuple[tuple[float, float], ...]:
    """Where the corners of a picture go, as x and y."""
    right, bottom = size[1] - 1.0, size[0] - 1.0
    upper = place(homography, 0.0, 0.0), place(homography, right, 0.0)
    return (*upper, place(homography, 0.0, bottom), place(homography, right, bottom))


@kernel
def distance(homography: Homography, size: Size) -> float:
    """The furthest that a point a quarter of the way in from a corner moves, along either side."""
    furthest = 0.0
    for y in (size[0] / 4, size[0] * 3 / 4):
        for x in (size[1] / 4, size[1] * 3 / 4):
            across, down = place(homography, x, y)
            furthest = max(furthest, abs(across - x), abs(down - y))
    return furthest


class Tracker:
    """Works on green, shrunk to about 120 rows."""

    def __init__(self, size: Size, tally: Tally) -> None:
        self._size, self._tally = size, tally
        self._halvings = max(round(math.log2(min(size) / 120)), 0)
        self._enlarge = np.linalg.matrix_power(DOUBLE, self._halvings)
        self._shrink = np.linalg.inv(self._enlarge)
        self._matches = np.empty((tracking.ACROSS * tracking.DOWN, tracking.FIELDS))

    def motion(
        self, known: Picture, frame: Picture, guess: Homography, floor: float, rigid: bool = False
    ) -> Motion:
        """How `known` has moved to give `frame`; if `rigid`, by shift, turn and zoom alone."""
        if min(self._size) < 40:
            return Motion(STILL, 0, 0, 0, 0, 0)
        known, frame = np.ascontiguousarray(known), np.ascontiguousarray(frame)
        for _ in range(self._halvings):
            known, frame = self._half(known), self._half(frame)
        best = self._refined(known, frame, self._shrink @ guess @ self._enlarge, floor, rigid)
        if best.tried >= FEWEST and best.agreeing < max(0.6 * best.found, 0.3 * best.tried):
            for start in self._far_guesses(self._half(known), self._half(frame), floor):
                other = self._refined(known, frame, start, floor, rigid)
                best = max(best, other, key=lambda motion: motion.agreeing)
                if best.agreeing >= 0.3 * best.tried:
                    break
        if rigid and best.is_clear:
            # What has stayed put is out of reach of a far guess, so it is asked apart.
            _, found = tracking.track(known, frame, STILL, floor / 2, self._matches, self._tally)
            matches = self._matches[:found]
            _, _, against = tracking.votes(matches, best.homography, len(known), self._tally)
            best = best._replace(against=against)
        homography = self._enlarge @ best.homography @ self._shrink
        return best._replace(homography=homography / homography[2, 2])

    def _half(self, picture: Picture) -> Picture:
        height, width = picture.shape[0] // 2, picture.shape[1] // 2
        spend(self._tally, height * width, 4, 0, 5)
        return cv2.resize(picture[: 2 * height, : 2 * width], (width, height))

    def _far_guesses(self, known: Picture, frame: Picture, floor: float) -> Iterator[Homography]:
        """From pictures half as large, where patches are found twice as far away."""
        for search in (False, True):
            start = self._far_shift(known, frame) if search else STILL
            yield DOUBLE @ self._refined(known, frame, start, floor, True).homography @ HALF

    def _refined(
        self, known: Picture, frame: Picture, guess: Homography, floor: float, rigid: bool
    ) -> Motion:
        """Patches far from the guess are missed, so each fit guides another try while it gains."""
        best = Motion(guess, 0, 0, -1, 0, 0)
        for _ in range(3):
            tried, found = tracking.track(
                known, frame, best.homography, floor / 2, self._matches, self._tally
            )
            matches = self._matches[:found]
            fitted = tracking.fit(
                matches, best.homography, max(known.shape) / 2, rigid, self._tally
            )
            agreeing, unmoved, against = tracking.votes(matches, fitted, len(known), self._tally)
            if agreeing <= best.agreeing:
                break
            best = Motion(fitted, tried, found, agreeing, unmoved, against)
            if not 2 <= agreeing < 0.5 * tried or unmoved > 0.7 * agreeing:
                break
        return best

    def _far_shift(self, known: Picture, frame: Picture) -> Homography:
        """A shift of up to half the picture, by phase correlation."""
        size = 64, 48
        one, other = (
            cv2.resize(picture, size, interpolation=cv2.INTER_AREA).astype(np.float32)
            for picture in (known, frame)
        )
        window = cv2.createHanningWindow(size, cv2.CV_32F)
        (across, down), _ = cv2.phaseCorrelate(one - one.mean(), other - other.mean(), window)
        # Three real Fourier transforms, at the textbook count.
        spend(self._tally, one.size, 62, 48, 48)
        spend(self._tally, known.size, 2, 2, 2)
        return shift(across * known.shape[1] / size[0], down * known.shape[0] / size[1])

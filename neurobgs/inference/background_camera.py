"""What the camera does to the whole picture: shake, exposure, and moving or being swapped."""

import cv2
import numpy as np
from numba import njit
from numpy.typing import NDArray

from neurobgs.inference.background_pixels import SATURATED, Picture

SAMPLED_ROWS = 24
OUTLIER = 40
GAIN_STEPS = 128
THUMBNAIL = (96, 72)


@njit(cache=True, nogil=True)
def _misfit(frame: Picture, canvas: Picture, top: int, left: int) -> int:
    height, width = frame.shape
    total, stride = 0, max(height // SAMPLED_ROWS, 1)
    for y in range(stride // 2, height, stride):
        seen, known, row = frame[y], canvas[top + y, left : left + width], np.uint32(0)
        for x in range(width):
            gap = np.uint8(max(seen[x], known[x]) - min(seen[x], known[x]))
            row = np.uint32(row + min(gap, np.uint8(OUTLIER)))
        total += np.int64(row)
    return total


@njit(cache=True, nogil=True)
def locate(frame: Picture, canvas: Picture, top: int, left: int) -> tuple[int, int]:
    """Where one channel of the frame lies in the larger canvas, searching from its last place.

    It stays put unless another place is clearly better, so waves and passers-by cannot drag it.
    """
    rows, columns = canvas.shape[0] - frame.shape[0], canvas.shape[1] - frame.shape[1]
    here = least = _misfit(frame, canvas, top, left)
    best = top, left
    if here < 3 * SAMPLED_ROWS * frame.shape[1]:
        return best
    for step in (8, 4, 2, 1):
        for _ in range(4):
            centre = best
            for dy, dx in ((0, 1), (1, 0), (0, -1), (-1, 0), (1, 1), (1, -1), (-1, 1), (-1, -1)):
                y, x = centre[0] + step * dy, centre[1] + step * dx
                if 0 <= y <= rows and 0 <= x <= columns:
                    misfit = _misfit(frame, canvas, y, x)
                    if misfit < least:
                        least, best = misfit, (y, x)
            if best == centre:
                break
    return best if least < 0.92 * here else (top, left)


@njit(cache=True, nogil=True, error_model="numpy")
def exposure(frame: Picture, reference: Picture, covered: Picture) -> NDArray[np.float32]:
    """Each channel's gain over the reference, or 1 unless most uncovered pixels agree on them."""
    height, width = covered.shape
    votes, total = np.zeros((3, 2 * GAIN_STEPS + 2), np.int32), 0
    for y in range(0, height, max(height // SAMPLED_ROWS, 1)):
        for x in range(y % 7, width, max(width // SAMPLED_ROWS, 1)):
            usable = covered[y, x] == 0
            for c in range(3):
                usable &= (12 <= reference[c, y, x] < SATURATED) & (frame[c, y, x] < SATURATED)
            if usable:
                total += 1
                for c in range(3):
                    vote = int(GAIN_STEPS * frame[c, y, x] / reference[c, y, x] + 0.5)
                    votes[c, min(vote, votes.shape[1] - 1)] += 1
    gains, agreeing = np.ones(3, np.float32), 0
    for c in range(3):
        middle, passed = 0, votes[c, 0]
        while 2 * passed < total:
            middle += 1
            passed += votes[c, middle]
        gains[c] = middle / GAIN_STEPS
        if GAIN_STEPS // 2 <= middle <= 2 * GAIN_STEPS:
            agreeing += votes[c, middle - middle // 12 : middle + middle // 12 + 1].sum()
    if total < 2 * SAMPLED_ROWS or 2 * agreeing < 3 * total or np.abs(gains - 1).max() < 0.02:
        gains[:] = 1
    return gains


def _thumbnail(picture: Picture) -> NDArray:
    return cv2.resize(cv2.blur(picture[1], (3, 3)), THUMBNAIL)


def likeness(one: Picture, other: Picture) -> float | None:
    """How far two pictures have their edges in the same places, whatever the light: up to 1.

    None if either is too blank to tell.
    """
    edges = []
    for picture in (one, other):
        strength = cv2.morphologyEx(_thumbnail(picture), cv2.MORPH_GRADIENT, np.ones((3, 3)))
        edge = np.sqrt(strength, dtype=np.float32)
        edges.append((edge - cv2.blur(edge, (13, 13))).ravel())
    if min(edge.std() for edge in edges) < 0.25:
        return None
    return float(np.corrcoef(*edges)[0, 1])


class Drift:
    """Follows a grid of points to tell a camera that travels from one that shakes or is knocked."""

    FAR = 0.015 * THUMBNAIL[0]
    LOOK_SECONDS = 0.19
    MOVES = 6
    MEMORY = 0.98

    def __init__(self) -> None:
        across, down = (np.linspace(0.1, 0.9, 6) * side for side in THUMBNAIL)
        self._points = np.array([(x, y) for x in across for y in down], np.float32)
        self._travelled = np.zeros_like(self._points)
        self._moves, self._waited = 0.0, self.LOOK_SECONDS
        self._earlier: NDArray | None = None

    def travelling(self, frame: Picture, seconds: float) -> bool:
        self._waited += seconds
        if self._waited < self.LOOK_SECONDS:
            return False
        self._waited = 0.0
        earlier, now = self._earlier, _thumbnail(frame)
        self._earlier = now
        if earlier is None or np.count_nonzero(cv2.absdiff(earlier, now) > 3) < now.size / 6:
            return False
        found, tracked, _ = cv2.calcOpticalFlowPyrLK(
            earlier, now, self._points, self._points.copy(), winSize=(11, 11), maxLevel=2
        )
        usable = tracked.ravel() > 0
        if usable.sum() < len(usable) / 2:
            return False
        step = (found - self._points) * usable[:, None]
        # Nearly every point must go, and most of them the same way as last time.
        onward = (step * self._travelled).sum(axis=1)[usable] > 0
        moved = np.sort(np.hypot(*step[usable].T))[usable.sum() // 5] > 0.06
        self._moves = self._moves + 1 if moved and onward.mean() > 0.7 else self._moves / 2
        self._travelled = self.MEMORY * self._travelled + step
        far = np.sort(np.hypot(*self._travelled[usable].T))[usable.sum() // 5]
        return bool(self._moves >= self.MOVES and far > self.FAR)

"""The causal estimate of a fixed camera's empty scene, and the planes that networks read from it."""

from collections.abc import Mapping, Sequence

import cv2
import numpy as np
from numba import njit
from numpy.typing import NDArray

from neurobgs.topology import Size

PLANES = ("blue_change", "green_change", "red_change", "deviation")
OPERATIONS_PER_PIXEL = 15
STATE_BYTES_PER_PIXEL = 10
DEFAULT_FPS = 25.0
HOLD_SECONDS = 60.0

State = dict[str, NDArray]


@njit(cache=True, nogil=True)
def _observe(frame, mean, deviation, age, planes, step, hold):  # type: ignore[no-untyped-def]
    for i in range(age.size):
        largest = 0
        for c in range(3):
            change = frame[c, i] - ((mean[c, i] + 64) >> 7)
            planes[c, i] = min(max(change, -127), 127)
            largest = max(largest, abs(change))
        planes[3, i] = min(deviation[i] >> 5, 127)
        age[i] = min(age[i] + 1, hold) if largest > 10 + (deviation[i] >> 5) else 0
        if age[i] == 0 or age[i] == hold:
            for c in range(3):
                mean[c, i] += min(max((frame[c, i] << 7) - mean[c, i], -step), step)
            deviation[i] += min(max((largest << 7) - deviation[i], -8), 8)


class Background:
    def __init__(
        self,
        size: Size,
        fps: float | None = None,
        state: Mapping[str, NDArray] | None = None,
        hold_seconds: float = HOLD_SECONDS,
    ) -> None:
        self.size = size
        self.trouble: str | None = None
        self._hold = int(min(hold_seconds * (fps or DEFAULT_FPS), 30000))
        self._mean = np.zeros((3, *size), np.int16)
        self._deviation = np.full(size, 256, np.int16)
        self._age = np.zeros(size, np.int16)
        self._planes = np.zeros((len(PLANES), *size), np.int8)
        self._started = bool(state)
        if state:
            for plane, stored in zip(self._mean, state["image"], strict=True):
                plane[:] = cv2.resize(stored, size[::-1]).astype(np.int16) << 7
            self._deviation[:] = cv2.resize(state["deviation"], size[::-1]).astype(np.int16) << 5

    def observe(self, frame: NDArray[np.uint8], learning_rate: float = -1) -> NDArray[np.int8]:
        if not self._started or learning_rate >= 1:
            self._mean[:] = frame.astype(np.int16) << 7
            self._started = True
        _observe(
            frame.reshape(3, -1),
            self._mean.reshape(3, -1),
            self._deviation.ravel(),
            self._age.ravel(),
            self._planes.reshape(len(PLANES), -1),
            32 if learning_rate else 0,
            self._hold,
        )
        return self._planes

    def state(self) -> State:
        return {
            "image": ((self._mean + 64) >> 7).astype(np.uint8),
            "deviation": np.minimum(self._deviation >> 5, 255).astype(np.uint8),
        }

    def image(self) -> NDArray[np.uint8]:
        return np.ascontiguousarray(self.state()["image"].transpose(1, 2, 0))


def starting_state(frames: Sequence[NDArray[np.uint8]]) -> State:
    """A scene's background from planar frames sampled over a period, with no labels."""
    stack = np.stack(frames)
    image = np.median(stack, axis=0).astype(np.uint8)
    change = np.abs(stack.astype(np.int16) - image).max(axis=1)
    deviation = np.minimum(4 * np.median(change, axis=0), 255).astype(np.uint8)
    return {"image": image, "deviation": deviation}

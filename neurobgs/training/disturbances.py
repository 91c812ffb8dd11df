"""What a camera or the weather may do later, done in place to a training crop's named planes."""

from collections.abc import Sequence
from functools import cache

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from neurobgs.arrays import Planes
from neurobgs.compiling import kernel
from neurobgs.datasets.scenes.materials import spread
from neurobgs.frontend.background.estimator import CHANGES
from neurobgs.frontend.host import COLOURS

DEVIATION_OF_NOISE = 5.3
"""The `deviation` that Gaussian noise of σ = 1 gives."""
LIGHT_ERROR = 0.15
"""The most, as a share of the light, that relighting the background is taken to be out by."""
NEAR_SHARE = 0.4
"""Of the crops with streaks, those whose drops are near the lens, and so few and large."""
SLACK = 128


class Crop:
    """A disturbance changes whichever of the planes that it concerns are there."""

    def __init__(self, planes: Planes, names: Sequence[str], rng: Generator) -> None:
        self._named, self._names, self._rng = dict(zip(names, planes, strict=True)), names, rng
        self._size = planes.shape[1:]

    def take_background(self, other: Planes) -> None:
        """Make the change that from `other`'s background, which is its frame less its change.

        Where the camera is fixed this alters little. Where it moves, the network sees many more of
        the ways in which a background can be out of date.
        """
        theirs = dict(zip(self._names, other, strict=True))
        for colour, name in zip(COLOURS, CHANGES, strict=True):
            if colour in theirs and name in theirs:
                change = self._named[colour] - (theirs[colour].astype(np.float32) - theirs[name])
                self._surprise(change - self._named[name])
                self._set(name, change)

    def add_ghost(self, other: Planes, objects: NDArray[np.bool_]) -> None:
        """Put `other`'s objects into the background, as if they had been learnt and then left."""
        theirs, share = dict(zip(self._names, other, strict=True)), np.float32(objects)
        for colour, name in zip(COLOURS, CHANGES, strict=True):
            if colour in theirs and name in theirs:
                change = self._named[colour] - theirs[colour].astype(np.float32)
                error = share * (change - self._named[name])
                self._surprise(error, "earlier")
                self._surprise(error)
                self._set(name, self._named[name] + error)

    def add_noise(self, sigma: float) -> None:
        """Sensor noise is in a colour and in its change alike, and makes everything less sure."""
        bank = _noise_bank(max(self._size) // SLACK + 2)[self._rng.integers(2)]
        top, left = self._rng.integers(SLACK, size=2)
        noise = np.float32(sigma) * bank[:, top : top + self._size[0], left : left + self._size[1]]
        for colour, values in zip(COLOURS, noise, strict=True):
            self._add(colour, values)
        if "deviation" in self._named:
            before = self._named["deviation"].astype(np.float32)
            self._set("deviation", np.sqrt(before**2 + np.float32(DEVIATION_OF_NOISE * sigma) ** 2))
            self._scale(["earlier"], (before + 40) / (self._named["deviation"] + np.float32(40)))
        if self._rng.random() < 0.5:
            self._surprise(noise[1] * 3)

    def relight(self, gain: float) -> None:
        """Light that the background has followed, but for a smooth error, on part of the scene."""
        coarse = self._rng.uniform(-1, 1, self._rng.integers(2, 6, 2)).astype(np.float32)
        error = cv2.resize(coarse * (LIGHT_ERROR * self._rng.random() ** 2), self._size[::-1])
        self._scale([*CHANGES, "deviation"], gain)
        for colour in self._named.keys() & COLOURS:
            light = (self._named[colour] + np.float32(128)) * np.float32(gain)
            self._set(colour, light - 128)
            self._add(colour, light * error)
        self._surprise(error * 128)
        if "brightness" in self._named:
            whole = gain ** self._rng.random()
            self._set("brightness", (self._named["brightness"] + np.float32(128)) * whole - 128)
            self._scale(["contrast"], whole)

    def add_streaks(self, count: int) -> None:
        """Rain, snow or insects: bright, and not there in the frame before."""
        rng, cover = self._rng, np.zeros(self._size, np.uint8)
        near = spread(rng, 1.5, 3.5) if rng.random() < NEAR_SHARE else 1
        count = 1 + int(count / near**2)
        starts = rng.uniform(0, self._size[::-1], (count, 2))
        ways = rng.normal((rng.normal(0, 0.4), 1), rng.uniform(0, 0.6), (count, 2))
        ends = starts + ways * near * np.exp(rng.uniform(0, 3.7)) * rng.uniform(0.5, 1, (count, 1))
        lines = np.stack([starts, ends], 1).astype(np.int32)
        for width, some in enumerate(np.array_split(lines, rng.integers(1, 4)), 1):
            ink = int(rng.integers(40, 256))
            cv2.polylines(cover, list(some), False, ink, round(width * near), cv2.LINE_AA)
        opacity = cv2.GaussianBlur(cover, (3, 3), rng.uniform(0.3, 1)) / np.float32(255)
        white = np.float32(rng.uniform(70, 127))
        for colour in self._named.keys() & COLOURS:
            self._add(colour, opacity * (white - self._named[colour]))
        self._surprise(opacity * 128)

    def scale_contrast(self, gain: float) -> None:
        self._scale([*COLOURS, *CHANGES, "grey"], gain)

    def forget_earlier(self) -> None:
        """As at the start of a video, or for something that moves far in one frame."""
        self._scale(["earlier"], 0)

    def _add(self, colour: str, values: NDArray) -> None:
        for name in self._named.keys() & {colour, f"{colour}_change"}:
            self._set(name, self._named[name] + values)

    def _scale(self, names: Sequence[str], gain: float | NDArray) -> None:
        for name in self._named.keys() & names:
            self._set(name, self._named[name] * np.float32(gain))

    def _surprise(self, change: NDArray, name: str = "surprise") -> None:
        """What a disturbance changes by more than a few levels opens the retina's gate."""
        if name in self._named:
            self._set(name, np.maximum(self._named[name], 5 * np.abs(change) - 15))

    def _set(self, name: str, values: NDArray) -> None:
        _store(values, self._named[name])


@kernel
def _store(values: NDArray[np.float32], plane: Planes) -> None:
    for y in range(len(plane)):
        row, out = values[y], plane[y]
        for x in range(len(out)):
            out[x] = np.rint(min(max(row[x], np.float32(-128)), np.float32(127)))


@cache
def _noise_bank(slacks: int) -> NDArray[np.float32]:
    """[fine or coarse, colour, y, x], of σ = 1. Drawing it afresh would slow every step."""
    side = slacks * SLACK
    fine = np.random.default_rng(0).standard_normal((len(COLOURS), side, side), np.float32)
    coarse = np.stack([cv2.GaussianBlur(plane, (0, 0), 0.8) for plane in fine])
    return np.stack([fine, 0.7 * coarse / coarse.std()])

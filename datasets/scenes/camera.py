"""Where a camera points, and what its lens, sensor and codec do to the picture."""

import math
from collections.abc import Collection

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from neurobgs.arrays import Picture, Size
from neurobgs.datasets.scenes.materials import (
    SLACK,
    Field,
    blurred,
    noise,
    spread,
    widened,
    window,
)


class Mount:
    """A camera that is fixed, or does any of "shake", "pan" and "zoom" that are in `traits`.

    It sees `size` of a picture of the size `world`, which is mirrored beyond its edges.
    """

    def __init__(self, rng: Generator, size: Size, frames: int, traits: Collection[str]) -> None:
        self.size, shakes, pans, zooms = (
            size,
            *(name in traits for name in ("shake", "pan", "zoom")),
        )
        self.moves = shakes or pans or zooms
        spare = (0.2, 0.6) if pans else (0.25, 0.25) if zooms else (0.08 * shakes,) * 2
        self.world = round(size[0] * (1 + spare[0])), round(size[1] * (1 + spare[1]))
        self._focal = spread(rng, 1.3, 4) * max(size)
        # Along x, along y, roll at the frame's edge, and zoom: pixels, but the last a logarithm.
        self._reach = np.zeros(4)
        if pans:
            self._reach[:2] = size[1] * spread(rng, 0.08, 0.6) * rng.choice([-1, 1]), 0
            self._reach[1] = rng.normal(0, 0.12) * size[0] * rng.integers(2)
        self._reach[3] = zooms * rng.uniform(0.1, 0.35) * rng.choice([-1, 1])
        self._legs = (1 if rng.random() < 0.5 else rng.uniform(1.5, 3)) / frames
        self._sets_off = rng.uniform(0, 0.4) * frames * rng.integers(2)
        self._shake = shakes * spread(rng, 0.15, 4) * np.array([1, 1, rng.uniform(0, 0.8), 0.001])
        self._tremors = (
            spread(rng, 0.4, 3) * rng.uniform(0.4, 1.6, (3, 4)),
            rng.uniform(0, 7, (3, 4)),
        )
        self._shutter = rng.uniform(0, 0.6)

    def homography(self, time: float) -> NDArray:
        """From the world's pixels to the frame's."""
        travel = 1 - 2 * abs(1 - max(time - self._sets_off, 0) * self._legs % 2)
        tremor = np.sin(self._tremors[0] * time + self._tremors[1]).sum(0)
        x, y, roll, zoom = self._reach * travel + self._shake * tremor
        turn, _ = cv2.Rodrigues(
            np.array([y / self._focal, x / self._focal, 2 * roll / self.size[1]])
        )
        frame, world = (
            np.array([[focal, 0, (width - 1) / 2], [0, focal, (height - 1) / 2], [0, 0, 1]])
            for focal, (height, width) in (
                (self._focal * math.exp(zoom), self.size),
                (self._focal, self.world),
            )
        )
        return frame @ turn @ np.linalg.inv(world)

    def view(self, picture: Field, cover: Field, time: float) -> tuple[Field, Field]:
        """The frame, blurred by the camera's own motion, and its cover."""
        if not self.moves:
            return picture, cover
        matrix = self.homography(time)
        picture, cover = (
            cv2.warpPerspective(image, matrix, self.size[::-1], borderMode=cv2.BORDER_REFLECT)
            for image in (picture, cover)
        )
        centre = np.array([[self.world[::-1]]]) / 2
        now, before = (
            cv2.perspectiveTransform(centre, m) for m in (matrix, self.homography(time - 1))
        )
        smear = 1 + 2 * (self._shutter * np.abs(now - before)[0, 0] / 2).round().clip(0, 3).astype(
            int
        )
        return cv2.blur(picture, smear.tolist()) if smear.max() > 1 else picture, cover


class Sensor:
    """Focus, line jitter, noise of about `sigma` levels, sharpening and compression."""

    def __init__(self, rng: Generator, size: Size, sigma: float, grey: bool = False) -> None:
        self._rng, wide = rng, widened(size)
        self._flicker = spread(rng, 0.0005, 0.012)
        self._jitter = spread(rng, 0.05, 0.4) * (rng.random() < 0.15)
        self._focus = rng.uniform(-0.8, 0.8) if rng.random() < 0.9 else rng.uniform(0.8, 1.6)
        self._quality = int(rng.uniform(15, 45) if rng.random() < 0.12 else rng.uniform(45, 135))
        grain = 1 if rng.random() < 0.6 else spread(rng, 1.2, 3)
        chroma, mottle = (not grey) * min(rng.uniform(0, 1.3), 1), rng.choice([grain, 3])
        shared = math.sqrt(1 - chroma**2) * noise(rng, wide, grain)
        planes = [shared + chroma * noise(rng, wide, mottle) for _ in range(3)]
        self._noise = cv2.merge(planes) * (sigma / float(planes[0].std()))

    def film(self, picture: Field) -> Picture:
        rng = self._rng
        if self._jitter:  # Each line of analogue video starts a little early or late.
            lag = self._jitter * rng.standard_normal((len(picture), 1, 1), np.float32)
            picture = picture + lag * cv2.Sobel(picture, -1, 1, 0, ksize=1, scale=0.5)
        grain, gain = window(self._noise, rng.integers(SLACK, size=2)), rng.normal(1, self._flicker)
        sign = 1 if rng.random() < 0.5 else -1
        frame = cv2.addWeighted(
            blurred(picture, self._focus), gain, grain, sign, 0, dtype=cv2.CV_8U
        )
        if self._focus < -0.3:  # Sharpened, with haloes.
            frame = cv2.addWeighted(frame, 1 - self._focus, blurred(frame, 0.7), self._focus, 0)
        quality = self._quality - int(rng.integers(6))
        return compressed(frame, quality) if self._quality < 100 else frame


def compressed(image: NDArray, quality: int) -> NDArray:
    _, jpeg = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, quality])
    return np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR))

"""Random colours and textures. Pictures here are float32 [h, w, 3] in BGR, and may exceed 255."""

import math

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from neurobgs.arrays import Size

Field = NDArray[np.floating]
SLACK = 48
"""How much larger than a picture the noise is that each frame takes a window of."""


def spread(rng: Generator, low: float, high: float) -> float:
    """A number whose logarithm is uniform."""
    return float(low * (high / low) ** rng.random())


def noise(rng: Generator, size: Size, grain: float, stretch: float = 1.0) -> Field:
    """Noise [h, w] of spread near 1, in lumps `grain` high and `stretch` times as wide."""
    shape = int(size[0] / grain) + 2, int(size[1] / (grain * stretch)) + 2
    coarse = rng.standard_normal(shape, np.float32)
    return np.asarray(cv2.resize(coarse, size[::-1], interpolation=cv2.INTER_CUBIC), np.float32)


def fractal(rng: Generator, size: Size, grain: float, stretch: float = 1.0) -> Field:
    """Noise with lumps of `grain`, and ragged edges from two finer scales."""
    finer = noise(rng, size, max(grain / 3, 1), stretch) + noise(rng, size, max(grain / 9, 1)) / 2
    return noise(rng, size, grain, stretch) + 0.4 * finer


def mixed(under: Field, over: Field, share: Field) -> Field:
    """`share` [h, w] of `over`, a picture or a colour, laid on `under`."""
    if over.ndim == 1:
        over = tinted(np.ones_like(share), over)
    return cv2.blendLinear(under, over, 1 - share, share)


def tinted(plane: Field, tint: NDArray, plus: NDArray | float = 0.0) -> Field:
    """`plane[..., None] * tint + plus`, several times faster."""
    offsets = np.broadcast_to(plus, 3).tolist()
    return cv2.merge([plane * gain + add for gain, add in zip(tint.tolist(), offsets, strict=True)])


def blurred(picture: NDArray, sigma: float) -> NDArray:
    if sigma < 0.3:
        return picture
    return cv2.GaussianBlur(picture, (2 * round(2 * sigma) + 1,) * 2, sigma)


def colour(rng: Generator) -> Field:
    """Mostly dull, as real things are, and often nearly black or white."""
    level = rng.uniform(*((8, 60), (40, 210), (40, 210), (190, 270))[rng.integers(4)])
    vividness = (0.02, 0.05, 0.08, 0.18, 0.45)[rng.integers(5)]
    return (level * np.exp(vividness * rng.standard_normal(3))).clip(0, 280).astype(np.float32)


def material(rng: Generator, size: Size, base: Field, roughness: float = 1.0) -> Field:
    """A surface of the colour `base`: plain, grainy, mottled, striped or checked."""
    light = 1 + rng.uniform(0, 0.1) * noise(rng, size, spread(rng, 10, 90))
    kind = rng.integers(7)
    if kind >= 1:
        grain = noise(rng, size, spread(rng, 1, 5), spread(rng, 0.7, 3))
        light += roughness * spread(rng, 0.015, 0.25) * grain
    if kind < 5:
        return tinted(light, base)
    if kind == 5:
        pattern = fractal(rng, size, spread(rng, 3, 30), spread(rng, 0.5, 4)) - rng.uniform(0, 1.2)
    else:
        pattern = np.maximum(_stripes(rng, size), _stripes(rng, size) - int(rng.integers(2)))
    share = np.clip(0.5 + spread(rng, 1, 6) * pattern, 0, 1)
    contrast = (colour(rng) - base) * min(1.0, roughness * spread(rng, 0.1, 1.2))
    return tinted(light, base) + tinted(light * share, contrast)


def greenery(rng: Generator) -> Field:
    """The colour of leaves or grass, fresh or dry."""
    hue = np.array([rng.uniform(0.35, 0.8), 1, rng.uniform(0.65, 1.12)], np.float32)
    return hue * spread(rng, 35, 170)


def foliage(rng: Generator, size: Size) -> Field:
    """Leaves in sun and shade, with gaps of sky."""
    grain = spread(rng, 1.2, 4)
    fine = noise(rng, size, grain)
    light = np.exp(rng.uniform(0.2, 0.55) * (fine + 0.7 * noise(rng, size, 5 * grain)))
    gaps = np.clip(2 * (fine + noise(rng, size, 25) - rng.uniform(1, 5)), 0, 1)
    return mixed(tinted(light, 0.8 * greenery(rng)), np.full(3, rng.uniform(170, 290)), gaps)


class Churn:
    """Noise that keeps changing: it is new after 1 / `rate` frames, and flows meanwhile.

    It fades between windows of one `bank`, which is `SLACK` larger than the result.
    """

    def __init__(self, rng: Generator, bank: Field, rate: float) -> None:
        self._bank, self._rate = bank, rate
        self._corners = rng.uniform(SLACK / 4, 3 * SLACK / 4, (61, 2))
        self._flow = rng.uniform(-1, 1, 2) * (SLACK / 12, SLACK / 4)

    def at(self, time: float) -> Field:
        key, part = divmod(time * self._rate, 1)
        old, new = (
            window(self._bank, self._corners[int(key + ahead) % 61] + self._flow * (part - ahead))
            for ahead in (0, 1)
        )
        # The squares of these weights add to one, so the strength stays the same.
        angle, sign = part * math.pi / 2, (-1) ** int(key)
        return cv2.addWeighted(old, sign * math.cos(angle), new, -sign * math.sin(angle), 0)


def widened(size: Size) -> Size:
    return size[0] + SLACK, size[1] + SLACK


def window(bank: Field, corner: NDArray) -> Field:
    """The part of a widened `bank` whose top left is at `corner`, under `SLACK` each way."""
    top, left = int(corner[0]), int(corner[1])
    return bank[top : top - SLACK, left : left - SLACK]


def corners(points: NDArray | list) -> NDArray[np.int32]:
    """Points written as x + iy, as the [..., 2] that OpenCV draws."""
    pairs = np.ascontiguousarray(points, np.complex128)[..., None].view(np.float64)
    return pairs.round().astype(np.int32)


def _stripes(rng: Generator, size: Size) -> Field:
    angle = rng.choice([0, np.pi / 2, rng.uniform(0, np.pi)]) + rng.normal(0, 0.04)
    rows, columns = (np.arange(side, dtype=np.float32) for side in size)
    phase = rows[:, None] * float(np.cos(angle)) + columns * float(np.sin(angle))
    return np.sin(phase * spread(rng, 0.12, 1.6) + rng.uniform(0, 7)) - rng.uniform(0, 0.9)

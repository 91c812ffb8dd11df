"""Light and weather over any frames, generated or real. None of it is foreground."""

import math
from collections.abc import Callable, Collection

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from neurobgs.arrays import Size
from neurobgs.datasets.scenes.materials import (
    SLACK,
    Churn,
    Field,
    blurred,
    corners,
    fractal,
    mixed,
    noise,
    spread,
    tinted,
    widened,
    window,
)

Effect = Callable[[Field, float], Field]
"""From a picture and its time in frames to a new picture."""
WARM = np.array([-1, 0, 0.7])
"""From skylight towards sunlight, in BGR."""


class Conditions:
    """The `EFFECTS` that are in `names`, each at a random strength, unfolding over `frames`."""

    def __init__(self, rng: Generator, size: Size, frames: int, names: Collection[str]) -> None:
        self._effects = [make(rng, size, frames) for name, make in EFFECTS.items() if name in names]

    def apply(self, picture: Field, time: float) -> Field:
        """`picture` is float32 BGR and is left as it is. The result may exceed 255."""
        for effect in self._effects:
            picture = effect(picture, time)
        return picture


def _onset(rng: Generator, frames: int, takes: float, already: float = 0.0) -> Callable:
    """From 0 to 1 within the share `takes` of the frames; or, by the chance `already`, always 1."""
    start = -math.inf if rng.random() < already else rng.uniform(0.15, 0.6) * (1 - takes) * frames
    return lambda time: min(max((time - start) / (takes * frames), 0.0), 1.0)


def _faded_in(gain: Field, onset: Callable, fades_out: bool) -> Effect:
    def effect(picture: Field, time: float) -> Field:
        share = abs(fades_out - onset(time))
        return cv2.addWeighted(picture, 1 - share, picture * gain, share, 0)

    return effect


def _drifting(gain: Field, size: Size, start: NDArray, velocity: NDArray) -> Effect:
    """Multiply by `gain`, which is at half size, mirrored without end, and slides."""

    def effect(picture: Field, time: float) -> Field:
        matrix, half = np.c_[np.eye(2), (start + velocity * time) / 2], gain.shape[1::-1]
        moved = cv2.warpAffine(gain, matrix, half, borderMode=cv2.BORDER_REFLECT)
        return picture * cv2.resize(moved[: size[0] // 2, : size[1] // 2], size[::-1])

    return effect


def _clouds(rng: Generator, size: Size, frames: int) -> Effect:
    sky = fractal(
        rng, (size[0] // 2 + 24, size[1] // 2 + 24), spread(rng, 20, 90), spread(rng, 1, 3)
    )
    sunny = np.clip(0.5 + spread(rng, 0.3, 5) * (sky + rng.normal(0, 0.3)), 0, 1)
    depth = rng.uniform(0.2, 0.65) * (1 + rng.uniform(0, 0.2) * WARM)
    level = spread(rng, 0.95, 1.4)
    velocity = rng.normal(0, (1, 0.5)) * spread(rng, 1, 6) * size[1] / (2 * frames)
    return _drifting(tinted(sunny, level * depth, level * (1 - depth)), size, np.zeros(2), velocity)


def _sun(rng: Generator, size: Size, frames: int) -> Effect:
    """It comes out or goes in, with the hard shadows of trees, buildings and posts."""
    trees = noise(rng, size, spread(rng, 2, 8), 2) / 2 + noise(rng, size, 50, 2) - rng.uniform(0, 2)
    lit, along = np.clip(0.5 - 3 * trees, 0, 1), 1j ** rng.normal(0, 0.5)
    for _ in range(rng.integers(7)):
        foot = complex(*rng.random(2) * size[::-1])
        long, wide = (
            along * spread(rng, 30, 250),
            along * 1j ** rng.normal(1, 0.3) * spread(rng, 2, 90),
        )
        cv2.fillConvexPoly(lit, corners(foot + np.array([0, long, long + wide, wide])), 0)
    lit = blurred(lit, spread(rng, 0.5, 2)) * (1 + 0.15 * noise(rng, size, 40))
    sunlight = spread(rng, 0.2, 1.1) * (1 + rng.uniform(0, 0.3) * WARM)
    gain = tinted(lit, sunlight, rng.uniform(0.65, 1.05))
    return _faded_in(gain, _onset(rng, frames, spread(rng, 0.03, 0.6)), rng.random() < 0.35)


def _lamp(rng: Generator, size: Size, frames: int) -> Effect:
    """A light is switched on or off, over part of the view."""
    pool = np.clip(0.5 + spread(rng, 0.2, 1) * noise(rng, size, spread(rng, 50, 200)), 0, 1)
    gain = tinted(pool, spread(rng, 0.35, 2.2) * np.exp(rng.normal(0, 0.08) * WARM) - 1, 1)
    return _faded_in(gain, _onset(rng, frames, 0.01), False)


def _dapple(rng: Generator, size: Size, frames: int) -> Effect:
    """The shadows of leaves in the wind."""
    grain = spread(rng, 3, 14)
    leaves = Churn(rng, noise(rng, widened(size), grain, 2), spread(rng, 0.08, 0.7))
    still = noise(rng, size, grain, 2) + 2 * noise(rng, size, 70) - rng.uniform(0, 2)
    wind, depth = rng.uniform(0.2, 0.8), rng.uniform(0.2, 0.6) * (1 + 0.1 * WARM)
    return lambda picture, time: (
        picture * tinted(np.clip(still + wind * leaves.at(time), 0, 1), -depth, 1)
    )


def _beam(rng: Generator, size: Size, frames: int) -> Effect:
    """Headlamps or a torch sweep to and fro, with some glare."""
    rows, columns = np.mgrid[: size[0] : 4, : size[1] : 4]
    grid, radius = columns + 1j * rows, spread(rng, 0.08, 0.35) * min(size)
    centre, sweep = complex(*rng.random(2) * size[::-1]), size[1] * 1j ** rng.normal(0, 0.6) / 2
    rate, length, edge = spread(rng, 3, 15) / frames, spread(rng, 1, 4), spread(rng, 1, 4)
    tint = spread(rng, 0.3, 1.8) * (1 + rng.normal(0.1, 0.15) * WARM)
    glare, turn = spread(rng, 1, 40), rng.uniform(0, 4)

    def effect(picture: Field, time: float) -> Field:
        swing = math.sin(rate * time + 2 * turn)
        away = (grid - centre - sweep * swing) * 1j ** (turn + swing / 2) / radius
        spot = np.exp(-(((away.real / length) ** 2 + away.imag**2) ** edge).clip(0, 20))
        gain = cv2.resize(tinted(spot.astype(np.float32), tint), size[::-1])
        return picture + gain * (picture + glare)

    return effect


def _flicker(rng: Generator, size: Size, frames: int) -> Effect:
    """Mains light, over the whole frame or in the bands of a rolling shutter."""
    bands = spread(rng, 0.5, 8) * (rng.random() < 0.6)
    phase = np.linspace(0, 2 * np.pi * bands, size[0], dtype=np.float32)[:, None, None]
    depth, rate = spread(rng, 0.03, 0.3), spread(rng, 0.2, 3)
    return lambda picture, time: picture * (1 + depth * np.sin(phase + rate * float(time)))


def _falling(rng: Generator, size: Size, count: float, length: float, radius: float) -> Effect:
    """`count` specks to 10,000 pixels, about `length` long and `radius` thick, new each frame."""
    wide, fall = widened(size), 1j ** rng.normal(1, 0.25)
    total, layers = count * wide[0] * wide[1] / 20_000, []
    for _ in range(6):
        layer = np.zeros(wide, np.float32)
        for nearness in (0.6, 1, 1.8):
            shape = rng.poisson(total / (3 * nearness**2)), 1
            starts = rng.uniform(0, wide[1], shape) + 1j * rng.uniform(0, wide[0], shape)
            ways = fall * 1j ** rng.normal(0, 0.06 if length > 5 * radius else 1, shape)
            lines = corners(
                starts + ways * length * nearness * rng.uniform(0.4, 1.3, shape) * [0, 1]
            )
            width = max(round(radius * nearness), 1)
            cv2.polylines(layer, list(lines), False, rng.uniform(0.6, 1), width)
        layers.append(blurred(layer, 0.25 + radius / 4))
    opacity = rng.uniform(0.3 if length > 5 * radius else 0.6, 1)
    tone = np.full((*size, 3), rng.uniform(190, 290) if rng.random() < 0.9 else 25, np.float32)

    def effect(picture: Field, time: float) -> Field:
        one, other = (
            window(layers[n], rng.integers(SLACK, size=2)) for n in rng.permutation(6)[:2]
        )
        return mixed(picture, tone, opacity * np.maximum(one, other))

    return effect


def _rain(rng: Generator, size: Size, frames: int) -> Effect:
    return _falling(rng, size, spread(rng, 6, 150), spread(rng, 6, 24), rng.uniform(0.6, 1.1))


def _snow(rng: Generator, size: Size, frames: int) -> Effect:
    return _falling(rng, size, spread(rng, 6, 120), spread(rng, 0.5, 4), spread(rng, 1, 2.6))


def _insects(rng: Generator, size: Size, frames: int) -> Effect:
    return _falling(rng, size, spread(rng, 0.4, 3), spread(rng, 2, 10), spread(rng, 2, 4))


def _fog(rng: Generator, size: Size, frames: int) -> Effect:
    """Down to a tenth of the contrast, and thinner near the camera."""
    nearness = np.linspace(0, rng.uniform(0, 1), size[0], dtype=np.float32)[:, None]
    clear = spread(rng, 0.1, 0.55) * np.exp(nearness + 0.1 * noise(rng, size, 80))
    air = tinted(
        np.ones(size, np.float32), rng.uniform(110, 220) * (1 + rng.normal(0, 0.02) * WARM)
    )
    onset, thickness = _onset(rng, frames, rng.uniform(0.4, 0.9), 0.6), 1 - clear.clip(0, 1)
    return lambda picture, time: mixed(picture, air, onset(time) * thickness)


def _graded(colours: NDArray, onset: Callable) -> Effect:
    """Move towards the [3, 3] mix of channels `colours`."""
    same = np.eye(3)
    return lambda picture, time: cv2.transform(picture, same + onset(time) * (colours - same))


def _dusk(rng: Generator, size: Size, frames: int) -> Effect:
    """Down to a tenth of the light, with paler colours."""
    pale, tint = rng.uniform(0, 0.6), np.exp(rng.normal(0, 0.1) * WARM)[:, None]
    colours = spread(rng, 0.1, 0.5) * tint * ((1 - pale) * np.eye(3) + pale / 3)
    return _graded(colours, _onset(rng, frames, rng.uniform(0.4, 0.9), 0.55))


def _exposure(rng: Generator, size: Size, frames: int) -> Effect:
    """The camera changes its gain and white balance, at once or slowly."""
    gains = spread(rng, 0.55, 1.7) * np.exp(rng.normal(0, spread(rng, 0.01, 0.15), 3))
    return _graded(np.diag(gains), _onset(rng, frames, spread(rng, 0.01, 0.5)))


def _grey(rng: Generator, size: Size, frames: int) -> Effect:
    return _graded(np.tile([0.114, 0.587, 0.299], (3, 1)), lambda time: 1)


def _infrared(rng: Generator, size: Size, frames: int) -> Effect:
    """Grey, with leaves bright and a lamp by the lens. Some cameras switch to it or from it."""
    weights = np.array([[0, 0, 1]]) + rng.uniform(0, 1) * np.array([-1.2, 2, -0.8])
    rows, columns = (np.linspace(-1, 1, side, dtype=np.float32) for side in size)
    lamp = spread(rng, 0.7, 1.4) * np.exp(-rng.uniform(0, 0.8) * (rows[:, None] ** 2 + columns**2))
    onset = _onset(rng, frames, 1e-6, 0.6)
    leaves = onset(0) < 1 and rng.random() < 0.3

    def effect(picture: Field, time: float) -> Field:
        if (onset(time) == 1) == leaves:
            return picture
        return cv2.merge([lamp * cv2.transform(picture, weights).clip(0)] * 3)

    return effect


EFFECTS: dict[str, Callable[[Generator, Size, int], Effect]] = {
    make.__name__[1:]: make
    for stage in (
        (_clouds, _sun, _lamp, _dapple, _beam, _flicker),
        (_rain, _snow, _insects, _fog),
        (_dusk, _exposure, _grey, _infrared),
    )
    for make in stage
}
"""By name, in the order that light meets them: on the ground, in the air and in the camera."""

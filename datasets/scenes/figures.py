"""Things that come and go, painted and shaded as cut-outs."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from neurobgs.arrays import Size
from neurobgs.datasets.scenes import shapes
from neurobgs.datasets.scenes.materials import (
    Field,
    blurred,
    colour,
    corners,
    material,
    noise,
    spread,
)
from neurobgs.datasets.scenes.shapes import Paint, Patch

Kind = Callable[[Generator, float], list[Patch]]
ANYTHING: tuple[Kind, ...] = (
    *[shapes.person, shapes.vehicle] * 3,
    *(shapes.animal, shapes.critter, shapes.boat, shapes.oddity),
)
MARGIN = 2
"""Clear pixels around a cut-out."""


@dataclass(frozen=True)
class Figure:
    pixels: Field
    """[h, w, 4]: BGR already multiplied by the opacity, then the opacity."""
    upright: bool = False
    """It stands on its feet, so its shadow falls from them and does not lie beneath it."""
    footprint: NDArray | None = None
    """The corners, as x + iy, of the ground under a vehicle."""


def figure(rng: Generator, length: float, surroundings: Field, person: bool = False) -> Figure:
    """A random figure `length` pixels long. Some parts take the colour `surroundings`, nearly."""
    kind = shapes.person if person else ANYTHING[rng.integers(len(ANYTHING))]
    walk = poses(rng, kind, length, surroundings, rng.uniform(-np.pi, np.pi))
    return walk[rng.integers(len(walk))]


def poses(
    rng: Generator, kind: Kind, length: float, surroundings: Field, heading: float, smear: int = 1
) -> list[Figure]:
    """One figure through a stride. It faces the angle `heading`, blurred over `smear` pixels."""
    patches = kind(rng, heading)
    upright = kind in (shapes.person, shapes.animal)
    count = max(len(np.atleast_2d(patch.points)) for patch in patches)
    points = np.hstack([patch.points + np.zeros((count, 1)) for patch in patches])
    facing = -1 if np.cos(heading) < 0 and (upright or kind is shapes.boat) else 1
    points = facing * spread(rng, 0.85, 1.2) * points.real + 1j * points.imag
    points *= np.exp(1j * rng.normal(0, 0.25 if rng.random() < 0.15 else 0.04))
    if upright:  # A foot is on the ground in every pose, so that the shadow touches it.
        points -= 1j * points.imag.max(1, keepdims=True)
    points -= complex(points.real.min(), points.imag.min())
    points *= length / max(points.real.max(), points.imag.max())
    pad = complex(MARGIN + smear // 2, MARGIN)
    size = round(points.imag.max() + 2 * pad.imag), round(points.real.max() + 2 * pad.real)

    # The poses lie one under another, drawn large and then shrunk, for smooth edges.
    fine = 4 if length < 24 else 2 if length < 110 else 1
    points += pad + 1j * size[0] * np.arange(count)[:, None]
    drawn, palette = corners(points * fine - 0.5 - 0.5j), _palette(rng, surroundings)
    sheet = np.zeros((count * size[0] * fine, size[1] * fine, 4), np.float32)
    start, footprint = 0, None
    for patch in patches:
        span = np.s_[start : (start := start + patch.points.shape[-1])]
        if patch.paint == Paint.FOOTPRINT:
            footprint = points[0, span]
            continue
        ink = [0] * 4 if patch.paint == Paint.HOLE else [*palette[patch.paint] * patch.light, 1]
        cv2.fillPoly(sheet, list(drawn[:, span].copy()), ink)
    sheet = cv2.resize(sheet, (size[1], count * size[0]), interpolation=cv2.INTER_AREA)
    if length > 8:
        sheet = _shaded(rng, sheet, size, float(length))
    sheet = blurred(cv2.blur(sheet, (smear, 1)), rng.uniform(0.2, 0.7))
    return [Figure(pixels, upright, footprint) for pixels in np.split(sheet, count)]


def _shaded(rng: Generator, sheet: Field, size: Size, length: float) -> Field:
    """Add cloth, fur or dirt, folds, and light from one side."""
    cloth = material(rng, size, np.full(3, 128, np.float32), roughness=0.5) / 128
    folds = noise(rng, size, max(1.5, length * spread(rng, 0.04, 0.3)), spread(rng, 0.3, 3))
    opacity = cv2.extractChannel(sheet, 3)
    rounded = cv2.blur(opacity, (int(length / 16) * 2 + 3,) * 2)
    side = cv2.Sobel(rounded, -1, 1, 0, ksize=1, scale=rng.normal(0, 0.2) * (length / 16 + 1))
    count = len(sheet) // size[0]
    light = np.exp(side + np.tile(rng.uniform(0.02, 0.22) * folds, (count, 1)))
    surface = cv2.repeat(cloth, count, 1) * cv2.merge([light] * 3)
    return sheet * cv2.cvtColor(surface, cv2.COLOR_BGR2BGRA)


def _palette(rng: Generator, surroundings: Field) -> dict[Paint, NDArray]:
    main = colour(rng)
    palette = {
        Paint.MAIN: main,
        Paint.SECOND: main * spread(rng, 0.6, 1.3) if rng.random() < 0.3 else colour(rng),
        Paint.TRIM: colour(rng),
        Paint.DARK: rng.uniform(8, 55) + rng.normal(0, 2, 3),
        Paint.SKIN: np.array([120, 145, 195]) * spread(rng, 0.35, 1.25),
        Paint.GLASS: np.array([1.1, 1, 0.9]) * spread(rng, 15, 150),
    }
    camouflage = 0.7 if rng.random() < 0.08 else 0.1
    for paint in (Paint.MAIN, Paint.SECOND, Paint.TRIM, Paint.GLASS):
        if rng.random() < camouflage:
            palette[paint] = surroundings * spread(rng, 0.6, 1.4) + rng.normal(0, 4, 3)
    return {paint: value.clip(0).astype(float) for paint, value in palette.items()}

"""Things that come and go: people, vehicles, animals and odd shapes, as cut-outs."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from neurobgs.datasets.scenes.materials import Field, blurred, colour, material, noise, spread

SIDE = 128
"""Figures are drawn as numbered parts on a square of this side, then scaled and painted."""
PARTS = 6
DARK, SKIN = 4, 5


@dataclass(frozen=True)
class Figure:
    pixels: Field
    """[h, w, 4]: BGR already multiplied by the opacity, then the opacity."""
    upright: bool = False
    """It stands on its feet, so its shadow falls from them and does not lie beneath it."""


def figure(rng: Generator, length: float, surroundings: Field, person: bool = False) -> Figure:
    """A random figure `length` pixels long. Some parts take the colour `surroundings`, nearly."""
    draw = (
        _person
        if person
        else (_person, _person, _vehicle, _vehicle, _animal, _shape)[rng.integers(6)]
    )
    parts = np.zeros((SIDE, SIDE), np.uint8)
    draw(rng, parts)
    tilt = rng.normal(0, 4 if draw is _person else 15)
    turn = cv2.getRotationMatrix2D((SIDE / 2, SIDE / 2), tilt, 1)
    turned = cv2.warpAffine(parts, turn, (SIDE, SIDE), flags=cv2.INTER_NEAREST)
    left, top, width, height = cv2.boundingRect(turned)
    turned = turned[top : top + height, left : left + width]
    scale = length / max(width, height)
    size = max(round(height * scale), 2), max(round(width * scale * spread(rng, 0.8, 1.3)), 2)
    pixels = np.zeros((*size, 4), np.float32)
    outfit = colour(rng)
    for part in range(1, PARTS + 1):
        if not (covered := turned == part).any():
            continue
        method = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
        share = cv2.resize(covered.astype(np.float32), size[::-1], interpolation=method)
        base = _part_colour(rng, part, outfit, surroundings)
        pixels[..., :3] += share[..., None] * material(rng, size, base, roughness=0.5)
        pixels[..., 3] += share
    folds = noise(rng, size, max(1.5, length * spread(rng, 0.04, 0.3)), spread(rng, 0.3, 3))
    pixels[..., :3] *= np.exp(rng.uniform(0.03, 0.25) * folds)[..., None]
    padded = cv2.copyMakeBorder(pixels, 2, 2, 2, 2, cv2.BORDER_CONSTANT)
    if length > 30 and rng.random() < 0.12:  # Smeared by its own speed.
        padded = cv2.blur(padded, (5, 1))
    return Figure(blurred(padded, rng.uniform(0, 0.7)), upright=draw in (_person, _animal))


def _part_colour(rng: Generator, part: int, outfit: Field, surroundings: Field) -> Field:
    chance = rng.random()
    if chance < 0.14:
        return (surroundings * spread(rng, 0.7, 1.4) + rng.normal(0, 5, 3)).astype(np.float32)
    if part == DARK and chance < 0.85:
        return (rng.uniform(8, 60) + rng.normal(0, 3, 3)).astype(np.float32)
    if part == SKIN and chance < 0.7:
        return np.array([120, 145, 195], np.float32) * spread(rng, 0.35, 1.25)
    return outfit * spread(rng, 0.7, 1.3) if chance > 0.65 else colour(rng)


def _point(x: float, y: float) -> tuple[int, int]:
    return round(x), round(y)


def _oval(parts: NDArray, x: float, y: float, across: float, down: float, part: int) -> None:
    cv2.ellipse(parts, _point(x, y), _point(across, down), 0, 0, 360, part, -1)


def _polygon(parts: NDArray, corners: list | NDArray, part: int) -> None:
    cv2.fillPoly(parts, [np.round(corners).astype(np.int32)], int(part))


def _limb(
    rng: Generator,
    parts: NDArray,
    root: tuple[float, float],
    length: float,
    swing: float,
    width: float,
    part: int,
) -> tuple[float, float]:
    """Two jointed segments hanging from `root`. Returns the far end."""
    x, y = root
    for angle, thickness in (
        (swing, width),
        (swing + rng.normal(0, 0.1 + abs(swing) / 2), 0.75 * width),
    ):
        start = _point(x, y)
        x, y = x + length / 2 * np.sin(angle), y + length / 2 * np.cos(angle)
        cv2.line(parts, start, _point(x, y), part, max(round(thickness), 1))
    return x, y


def _person(rng: Generator, parts: NDArray) -> None:
    middle, half = SIDE / 2, rng.uniform(7, 14)
    stride, hem = rng.uniform(0, 0.5) * rng.integers(2), rng.choice([66, 68, 72, 92])
    for side in (-1, 1):
        hip = middle + side * half * 0.45, 66
        foot = _limb(rng, parts, hip, 54, side * stride, rng.uniform(9, 12), 2)
        _oval(parts, *foot, 5, 3, DARK)
        shoulder = middle + side * half, 28
        hand = _limb(rng, parts, shoulder, 38, side * rng.normal(0.15, 0.25), 7, 1)
        _oval(parts, *hand, 3, 4, SKIN)
    shoulders = [(middle - half, 24), (middle, 19), (middle + half, 24)]
    _polygon(parts, [*shoulders, (middle + half, hem), (middle - half, hem)], 1)
    head = middle + rng.normal(0, 1.5)
    _oval(parts, head, 10, 7, 8, DARK)
    _oval(parts, head + rng.normal(0, 2), 14, 5, 7, SKIN)
    for _ in range(rng.integers(3)):  # Bags and prints.
        x, y = middle + rng.normal(0, half), rng.uniform(32, 75)
        _oval(parts, x, y, rng.uniform(3, 10), rng.uniform(3, 10), 3)
    if rng.random() < 0.12:  # A bicycle.
        for side in (-1, 1):
            cv2.circle(parts, _point(middle + side * 32, 104), 19, DARK, 3)
            cv2.line(parts, _point(middle + side * 32, 104), _point(middle + side * 12, 70), 6, 3)


def _vehicle(rng: Generator, parts: NDArray) -> None:
    """A body and a cabin, seen from the side, the end or above."""
    half = rng.uniform(28, 58)
    left, right = SIDE / 2 - half, SIDE / 2 + half
    waist, sill = rng.uniform(45, 68), rng.uniform(80, 96)
    roof, slope = waist - rng.uniform(10, 32), rng.uniform(0, 0.35) * half
    front, back = left + rng.uniform(0, 0.4) * half, right - rng.uniform(0, 0.4) * half
    cabin = np.array([(front, waist), (front + slope, roof), (back - slope, roof), (back, waist)])
    _polygon(parts, cabin, rng.choice([1, 1, 2]))
    body = [(left, waist + 6), (left + 6, waist), (right - 6, waist), (right, waist + 6)]
    _polygon(parts, [*body, (right - 2, sill), (left + 2, sill)], 1)
    glass = cabin.mean(0) + (cabin - cabin.mean(0)) * rng.uniform((0.6, 0.4), (0.92, 0.8))
    _polygon(parts, glass + np.array([0, 2]), rng.choice([DARK, DARK, 3]))
    for x in (left + 0.35 * half, right - 0.35 * half):
        _oval(parts, x, sill, rng.uniform(5, 11), rng.uniform(4, 11), DARK)
    for _ in range(rng.integers(1, 8)):  # Lamps, grilles, pillars and lettering.
        corner = rng.uniform((left + 3, waist - 10), (right - 12, sill - 6))
        far = np.minimum(
            np.add(corner, (spread(rng, 2, 50), spread(rng, 2, 12))), (right - 3, sill)
        )
        cv2.rectangle(parts, _point(*corner), _point(*far), int(rng.choice([2, 3, DARK, 6])), -1)


def _animal(rng: Generator, parts: NDArray) -> None:
    half, depth, facing = rng.uniform(22, 42), rng.uniform(10, 20), rng.choice([-1, 1])
    leg = rng.uniform(10, 50)
    for along in (-0.75, -0.55, 0.55, 0.75):
        _limb(rng, parts, (64 + along * half, 62), leg, rng.normal(0, 0.3), rng.uniform(4, 9), 1)
    _oval(parts, 64, 56, half, depth, 1)
    head = 64 + facing * (half + 8), rng.uniform(25, 60)
    cv2.line(parts, _point(64 + facing * half * 0.7, 54), _point(*head), 1, round(0.8 * depth))
    _oval(parts, *head, 11, 8, 2)


def _shape(rng: Generator, parts: NDArray) -> None:
    """Boxes, boats and anything else."""
    aspect = np.array([1, spread(rng, 0.2, 1)])[:: rng.choice([-1, 1])]
    for part in range(1, rng.integers(2, 6)):
        corners = rng.choice([4, 5, 7, 14])
        angles = np.linspace(0, 2 * np.pi, corners, endpoint=False) + np.pi / 4
        reach = 56 / part**0.7 * rng.uniform(rng.uniform(0.5, 1), 1, (corners, 1))
        centre = 64 + (part > 1) * rng.normal(0, 18, 2) * aspect
        _polygon(parts, centre + np.c_[np.cos(angles), np.sin(angles)] * reach * aspect, part)

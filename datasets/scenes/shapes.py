"""The outlines of people, animals, vehicles, boats and odd things, as lists of polygons.

A point is x + iy, with y downwards. Whatever walks has a row of points for each of its poses.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from neurobgs.datasets.scenes.materials import spread

Paint = IntEnum("Paint", "MAIN SECOND TRIM DARK SKIN GLASS HOLE FOOTPRINT")
Point = complex | NDArray
CIRCLE = np.exp(2j * np.pi * np.arange(14) / 14)
SWING = np.array([[1.0], [0.4], [-0.3], [-1.0]])
"""How far forward a leg is in each pose."""


class Patch(NamedTuple):
    points: NDArray
    paint: Paint
    light: float = 1.0


def _oval(centre: Point, across: float, down: float, paint: Paint) -> Patch:
    return Patch(centre + across * CIRCLE.real + 1j * down * CIRCLE.imag, paint)


def _rod(start: Point, end: Point, width: float, paint: Paint, light: float = 1.0) -> Patch:
    """A line with round ends, which narrows a little."""
    ends = np.where(CIRCLE.real > 0, end, start)
    radius = width * np.where(CIRCLE.real > 0, 0.4, 0.5)
    return Patch(ends + radius * CIRCLE * np.exp(1j * np.angle(end - start)), paint, light)


def _limb(
    root: Point, length: float, angle: Point, bend: Point, width: float, *paints: Paint
) -> list[Patch]:
    """Two jointed rods and a foot or hand, hanging at `angle` from straight down."""
    joint = root + 0.5j * length * np.exp(1j * angle)
    end = joint + 0.5j * length * np.exp(1j * (angle + bend))
    upper, lower, tip = (*paints, *paints, *paints)[:3]
    rods = [_rod(root, joint, width, upper), _rod(joint, end, 0.8 * width, lower, 0.9)]
    return [*rods, _oval(end, 0.5 * width, 0.35 * width, tip)]


def person(rng: Generator, heading: float) -> list[Patch]:
    """Walking, standing, cycling, or seen from the waist up."""
    half, hem = rng.uniform(7, 14), rng.choice([66, 68, 72, 92])
    stride = rng.uniform(0.2, 0.5) * (0.15 + abs(np.cos(heading))) * (rng.random() < 0.85)
    forearm = Paint.SKIN if rng.random() < 0.3 else Paint.MAIN
    shin = Paint.SKIN if rng.random() < 0.15 else Paint.SECOND
    patches, manner = [], rng.random()
    if manner < 0.08:
        for side in (-1, 1):
            hub = side * 32 + 104j
            patches += [_oval(hub, 20, 20, Paint.DARK), _oval(hub, 16, 16, Paint.HOLE)]
            patches += [_rod(hub, side * 14 + 68j, 4, Paint.TRIM), _rod(hub, 95j, 3, Paint.TRIM)]
    for side in (-1, 1):
        swing = side * stride * SWING
        if manner < 0.93:
            leg = rng.uniform(10, 13), Paint.SECOND, shin, Paint.DARK
            patches += _limb(side * half * 0.4 + 66j, 54, swing, stride * rng.random(), *leg)
        raised = side * (rng.uniform(0.5, 2) if rng.random() < 0.08 else 0.1)
        arm = rng.normal(0, 0.5), 7.5, Paint.MAIN, forearm, Paint.SKIN
        patches += _limb(side * half * 0.85 + 28j, 38, -0.7 * swing - raised, *arm)
    trunk = np.array([-1 + 24j, 18j, 1 + 24j, 0.85 + 50j, 1 + hem * 1j, -1 + hem * 1j, -0.9 + 50j])
    patches.append(Patch(trunk.real * half + 1j * trunk.imag, Paint.MAIN))
    head = rng.normal(10, 1) * 1j + rng.normal(0, 1.5)
    patches += [_oval(head, 7, 8, Paint.DARK), _oval(head + rng.normal() + 4j, 5, 7, Paint.SKIN)]
    for _ in range(rng.integers(3)):  # Bags and prints.
        centre = complex(rng.normal(0, 0.8 * half), rng.uniform(32, 70))
        patches.append(_oval(centre, rng.uniform(2, 8), rng.uniform(3, 11), Paint.TRIM))
    return patches


def animal(rng: Generator, heading: float) -> list[Patch]:
    """A beast on four legs, or a bird on two thin ones."""
    bird = rng.random() < 0.3
    half, depth, leg = rng.uniform(18, 40), rng.uniform(10, 20), rng.uniform(15, 55)
    patches, width = [], rng.uniform(1.5, 3) if bird else rng.uniform(5, 11)
    for number, along in enumerate((-0.1, 0.1) if bird else (-0.7, -0.6, 0.6, 0.7)):
        swing = (-1) ** number * 0.35 * SWING
        patches += _limb(along * half + 6j, leg, swing, rng.normal(0, 0.3), width, Paint.MAIN)
    head = complex(half + 8, rng.uniform(-32, 10)) + 1j * SWING
    tail = complex(-half - rng.uniform(3, 30), rng.normal(0, 10)) + 2j * SWING
    patches += [_rod(-0.8 * half, tail, rng.uniform(2, 9), Paint.MAIN)]
    patches += [_oval(0, half, depth, Paint.MAIN), _rod(0.7 * half, head, depth, Paint.MAIN)]
    beak = _rod(head, head + 16 + 5j, 3 if bird else 9, Paint.SECOND)
    return [*patches, _oval(head, 9, 7, Paint.MAIN if rng.random() < 0.7 else Paint.SECOND), beak]


def critter(rng: Generator, heading: float) -> list[Patch]:
    """A spider, beetle, mouse or fish, from above."""
    patches, reach, width = [], rng.uniform(15, 45), rng.uniform(1.5, 4)
    for number, angle in enumerate(np.linspace(-0.9, 0.9, rng.choice([0, 0, 3, 4]))):
        for side in (0, np.pi):
            swing = angle + side + (-1) ** number * 0.2 * SWING
            patches += _limb(8, reach, swing, 0.6 * angle, width, Paint.MAIN)
    if not patches:
        patches.append(_rod(-15, -15 - reach + 8j * SWING, 1.5 * width, Paint.SECOND))
    patches += [_oval(-6, rng.uniform(12, 24), rng.uniform(6, 13), Paint.MAIN)]
    patches += [_oval(12, 9, 6, Paint.MAIN)]
    return [patch._replace(points=patch.points * np.exp(1j * heading)) for patch in patches]


def vehicle(rng: Generator, heading: float) -> list[Patch]:
    """A car, van, lorry or bus: boxes on wheels, seen from anywhere between the side and above."""
    pitch, turn = spread(rng, 0.12, 1.1), np.exp(1j * (heading + rng.normal(0, 0.1)))
    half, tall = (rng.uniform(2, 2.7), 0.0) if rng.random() < 0.75 else (rng.uniform(3, 6), 1.2)
    waist, roof = rng.uniform(1, 1.3), rng.uniform(1.65, 2.1) + tall
    plan = np.array([1 + 1j, -1 + 1j, -1 - 1j, 1 - 1j])

    def seen(ground: NDArray, height: NDArray | float) -> NDArray:
        turned = ground * turn
        return turned.real + 1j * (turned.imag * np.sin(pitch) - height * np.cos(pitch))

    def ring(front: float, back: float, width: float, height: float) -> NDArray:
        return seen(np.where(plan.real > 0, front, back) + 1j * width * plan.imag, height)

    def wheels(side: float) -> list[Patch]:
        rims = ((0.42, Paint.DARK), (0.2, Paint.TRIM))
        return [
            Patch(seen(x * half + side * 1j + size * CIRCLE.real, 0.4 + size * CIRCLE.imag), paint)
            for x in (-0.62, 0.62)
            for size, paint in rims
        ]

    lamps = [(0.04, 0.24, 0.55, 0.85, Paint.TRIM), (0.76, 0.96, 0.55, 0.85, Paint.TRIM)]
    ends = [*lamps, (0.3, 0.7, 0.4, 0.75, Paint.DARK), (0, 1, 0, rng.uniform(0, 0.3), Paint.DARK)]
    sides = [(0, 1, 0.3, rng.uniform(0.3, 0.45), Paint.SECOND)]
    edges = np.linspace(0.03, 1, round(half) + 1)
    panes = [(edges[n], edges[n + 1] - 0.05, 0.1, 0.88, Paint.GLASS) for n in range(round(half))]
    front, back = half * rng.uniform((0.35, -1), (0.6, -0.6)) if not tall else (half, -half)
    slope, near = rng.uniform(0.3, 0.8) * (not tall), np.copysign(1, turn.real)
    body = ring(half, -half, 1, 0.3), ring(0.96 * half, -0.97 * half, 0.97, waist)
    cabin = ring(front, back, 0.95, waist), ring(front - slope, back + slope / 2, 0.8, roof)
    lorry = tall and rng.random() < 0.5
    return [
        Patch(ring(half, -half, 1, 0), Paint.FOOTPRINT),
        *wheels(-near),
        *_box(rng, *body, Paint.MAIN, sides, ends),
        *wheels(near),
        *_box(
            rng,
            *cabin,
            Paint.SECOND if lorry else Paint.MAIN,
            sides + panes[-1:] if lorry else panes,
            [(0.06, 0.94, 0.08, 0.92, Paint.GLASS)],
        ),
    ]


def _box(
    rng: Generator, low: NDArray, high: NDArray, paint: Paint, sides: list, ends: list
) -> list[Patch]:
    """The faces that show. Each has panels: left, right, bottom and top as shares, and a paint."""
    patches = [Patch(high, paint, rng.uniform(1, 1.35))]
    for face in range(4):
        a, b, c, d = low[face - 1], low[face], high[face], high[face - 1]
        if (b - a).real < 0:
            patches.append(Patch(np.array([a, b, c, d]), paint, rng.uniform(0.55, 1.05)))
            for left, right, bottom, top, trim in sides if face % 2 else ends:
                u, v = np.array([[left, right, right, left], [bottom, bottom, top, top]])
                patches.append(Patch((a + u * (b - a)) * (1 - v) + (d + u * (c - d)) * v, trim))
    return patches


def boat(rng: Generator, heading: float) -> list[Patch]:
    """A hull with rowers, a cabin or a sail."""
    half, depth, patches = rng.uniform(35, 70), rng.uniform(7, 16), []
    for x in rng.uniform(-0.7, 0.7, rng.integers(4)) * half:
        shirt = Paint(int(rng.integers(2, 5)))
        patches += [_rod(x, x - 13j, 9, shirt), _oval(x - 20j, 3, 3.5, Paint.SKIN)]
        patches += [_rod(x + 4 - 16j, x + 10 * SWING + 1j * depth, 1.5, Paint.TRIM)]
    if rng.random() < 0.4:
        patches += [Patch(np.array([-22, -20 - 16j, 10 - 16j, 22]), Paint.SECOND)]
        patches += [_rod(-14 - 10j, 8 - 10j, 6, Paint.GLASS)]
    if rng.random() < 0.2:
        patches += [Patch(np.array([-30 - 6j, -85j, 25 - 3j]), Paint.TRIM)]
    keel = [0.8 * half + 1j * depth, -0.9 * half + 1j * depth]
    hull = Patch(np.array([-half - 2j, 0, half - 5j, *keel]), Paint.MAIN)
    return [*patches, hull, _rod(-0.9 * half + 1j, 0.9 * half, 2, Paint.SECOND)]


def oddity(rng: Generator, heading: float) -> list[Patch]:
    """Boxes, bags, frames and anything else."""
    patches, flat = [], spread(rng, 0.3, 3)
    for number in range(1, rng.integers(2, 7)):
        count = rng.choice([4, 4, 5, 7, 14])
        outline = np.exp(2j * np.pi * (np.arange(count) / count + 1 / 8)) / number**0.7
        outline *= rng.uniform(rng.uniform(0.5, 1), 1, count)
        outline += (number > 1) * complex(*rng.normal(0, 0.3, 2))
        paint = Paint.HOLE if number > 2 and rng.random() < 0.3 else Paint(number)
        patches.append(Patch(outline.real + 1j * flat * outline.imag, paint))
    return patches

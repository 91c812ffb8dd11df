"""Who is in a scene, and how they move."""

import math
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from neurobgs.datasets.scenes.figures import ANYTHING, Figure, Kind, poses
from neurobgs.datasets.scenes.materials import spread
from neurobgs.datasets.scenes.pasting import Stage
from neurobgs.datasets.scenes.places import Place
from neurobgs.datasets.scenes.shapes import animal, boat, critter, oddity, person, vehicle

LOCALS: dict[str, tuple[Kind, ...]] = {
    "road": (vehicle, vehicle, vehicle, vehicle, person),
    "park": (person, person, person, animal),
    "room": (person, person, person, person, oddity),
    "shore": (boat, boat, animal, person),
    "arena": (critter, critter, animal),
    "clutter": ANYTHING,
}
"""Who is usual in each kind of place."""


@dataclass
class Actor:
    """A figure that reaches `point` at the time `arrives`, and rests there for `rests` frames."""

    poses: list[Figure]
    point: complex
    velocity: complex
    arrives: float
    rests: float = 0.0
    appears: float = -math.inf
    """Before this it is not drawn, as if indoors. A short scene has no time for slow entrances."""
    fidget: float = 0.0
    unseen: bool = False
    """Only its shadow is in view."""

    def walked(self, time: float) -> float:
        """Frames of travel since it reached `point`; negative on the way there."""
        return time - self.arrives - min(max(time - self.arrives, 0), self.rests)

    def where(self, time: float) -> complex:
        return self.point + self.velocity * self.walked(time)

    def draw(self, stage: Stage, place: Place, time: float) -> None:
        at, (height, width) = self.where(time), self.poses[0].pixels.shape[:2]
        scale = min(place.nearness(at.imag) / place.nearness(self.point.imag), 1.8)
        reach = 1.5 * scale * max(height, width)
        inside = (
            -reach < at.real < place.size[1] + reach and -reach < at.imag < place.size[0] + reach
        )
        if time < self.appears or not inside:
            return
        step = int(10 * self.walked(time) * abs(self.velocity) / height + self.arrives) % 6
        pose = self.poses[min(step, 6 - step) % len(self.poses)]
        sway = self.fidget * (math.sin(0.3 * time + self.arrives) + math.sin(0.73 * time) / 2)
        if self.unseen:
            stage.shade(pose, at.real, at.imag, scale)
        else:
            stage.place(pose, at.real + sway / 3, at.imag, sway, scale)


class Casting:
    """Makes actors that suit one place, at about one size and pace."""

    def __init__(self, rng: Generator, place: Place, side: int, traits: Collection[str]) -> None:
        self._rng, self._place, self._side, self._traits = rng, place, side, traits
        self._length = side * spread(rng, 0.13, 0.3 if "crowd" in traits else 0.65)
        if "tiny" in traits:
            self._length = spread(rng, 3.5, 14)
        self._pace = spread(rng, 0.2, 0.8) if "slow_rate" in traits else spread(rng, 0.02, 0.14)

    def cast(self, frames: int) -> list[Actor]:
        """Passers-by, and those of "crowd", "stay", "ghost" and "huge" that are in the traits."""
        rng, traits = self._rng, self._traits
        if "empty" in traits:
            return []
        count = rng.integers(8, 16) if "crowd" in traits else rng.integers(1, 5)
        actors = [self.passer(rng.uniform(0.25, 1) * frames) for _ in range(count)]
        for actor in actors:
            if rng.random() < 0.9:
                actor.appears = max(actor.arrives - rng.uniform(0.1, 0.5) * frames, 0.15 * frames)
        if "stay" in traits:
            actors.append(
                self._stayer(rng.uniform(0.25, 0.5) * frames, spread(rng, 0.2, 1) * frames)
            )
            actors[-1].appears = 0.15 * frames
        if "ghost" in traits:
            actors += [
                self._stayer(0, rng.uniform(0, 0.6) * frames) for _ in range(rng.integers(1, 3))
            ]
        if "huge" in traits:
            actors.append(self._giant(frames))
        return actors

    def passer(self, arrives: float, variety: float = 1.3, blurs: bool = True) -> Actor:
        """Its length is the usual one here, within a factor of `variety`."""
        rng, place = self._rng, self._place
        kinds = LOCALS[place.kind] if rng.random() < 0.8 else ANYTHING
        kind, (point, way) = kinds[rng.integers(len(kinds))], place.way(rng)
        length = self._length * place.nearness(point.imag) * spread(rng, 1 / variety, variety)
        length = min(max(length * (0.6 if kind is critter else 1), 2.5), 1.2 * self._side)
        speed = (
            max(length, 8) * self._pace * spread(rng, 0.5, 1.5) * (1.5 if kind is vehicle else 0.8)
        )
        shutter = rng.uniform(0, 0.7) * (blurs and rng.random() < 0.4)
        smear = 1 + 2 * round(min(shutter * speed * abs(way.real), length / 4, 9) / 2)
        walk = poses(rng, kind, length, place.colour_at(point), float(np.angle(way)), smear)
        unseen = blurs and kind is person and rng.random() < 0.06
        return Actor(walk, point, way * speed, arrives, unseen=unseen)

    def _stayer(self, arrives: float, rests: float) -> Actor:
        actor = self.passer(arrives, blurs=False)
        actor.rests = rests
        if actor.poses[0].upright:
            actor.fidget = spread(self._rng, 0.003, 0.025) * len(actor.poses[0].pixels)
        return actor

    def _giant(self, frames: int) -> Actor:
        """Something passes so close that it hides most of the view."""
        rng, (height, width) = self._rng, self._place.size
        kind, centre = (vehicle, oddity, person)[rng.integers(3)], complex(width, height) / 2
        length = self._side * rng.uniform(1.3, 2.2)
        walk = poses(rng, kind, length, self._place.colour_at(centre), 0)
        speed = (width + length) / (rng.uniform(0.3, 0.7) * frames) * rng.choice([-1, 1])
        return Actor(walk, centre, speed, 0.5 * frames, rng.uniform(0, 0.3) * frames)

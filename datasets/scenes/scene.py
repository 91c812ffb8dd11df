"""A random place, cast, weather and camera, filmed one frame at a time."""

from collections.abc import Collection

import numpy as np
from numpy.random import Generator

from neurobgs.arrays import Picture, Size
from neurobgs.datasets.scenes.actors import Actor, Casting
from neurobgs.datasets.scenes.camera import Mount, Sensor
from neurobgs.datasets.scenes.conditions import Conditions
from neurobgs.datasets.scenes.materials import mixed, spread
from neurobgs.datasets.scenes.pasting import Lighting, Stage
from neurobgs.datasets.scenes.places import Place

RATES: tuple[dict[str, float], ...] = (
    {"foliage": 0.3},
    {"water": 0.13, "surf": 0.04, "fountain": 0.04},
    {"posts": 0.15},
    {"empty": 0.08, "crowd": 0.1, "huge": 0.05},
    {"tiny": 0.14},
    {"stay": 0.25},
    {"ghost": 0.18},
    {"clouds": 0.09, "sun": 0.06, "lamp": 0.02, "dapple": 0.02, "beam": 0.04, "flicker": 0.04},
    {"rain": 0.05, "snow": 0.035, "insects": 0.015},
    {"dusk": 0.07, "fog": 0.06, "noisy": 0.07},
    {"exposure": 0.1},
    {"grey": 0.12, "infrared": 0.05},
    {"shake": 0.16},
    {"pan": 0.08},
    {"zoom": 0.04},
    {"slow_rate": 0.07, "repeats": 0.05},
)
"""The share of scenes that have each trait. A scene has at most one from each row."""


def random_traits(rng: Generator) -> frozenset[str]:
    drawn = (rng.choice([*row, ""], p=[*row.values(), 1 - sum(row.values())]) for row in RATES)
    return frozenset(str(name) for name in drawn if name)


class Scene:
    """`frames` is about how long it will be watched, so that things happen in that time.

    `traits` are names from `RATES`, and are drawn at those rates if none are given.
    """

    def __init__(
        self, rng: Generator, size: Size, frames: int, traits: Collection[str] | None = None
    ) -> None:
        self._rng = rng
        self.traits = traits = random_traits(rng) if traits is None else frozenset(traits)
        if unknown := traits.difference(*RATES):
            raise ValueError(f"No such traits: {', '.join(sorted(unknown))}.")
        self.mount = Mount(rng, size, frames, traits)
        self._lighting = Lighting.random(rng)
        self._place = Place(rng, self.mount.world, traits, self._lighting)
        self._casting = Casting(rng, self._place, min(size), traits)
        self._actors = self._casting.cast(frames)
        self._extras: list[Actor] | None = None
        self._conditions = Conditions(rng, self.mount.world, frames, traits)
        sigma = spread(rng, 0.4, 3 if "fog" in traits else 5) * (rng.random() < 0.93)
        sigma = rng.uniform(6, 30) if "noisy" in traits else sigma
        self._sensor = Sensor(rng, size, sigma, grey=bool(traits & {"grey", "infrared"}))
        self._repeats = rng.uniform(0.15, 0.7) * ("repeats" in traits)
        self._last: tuple[Picture, Picture] | None = None

    def frame(self, time: int, busy: bool = False) -> tuple[Picture, Picture]:
        """A BGR frame and its 0/1 label. Ask for the times in order.

        `busy` brings in new figures, who move on for as long as the following frames are busy too.
        """
        if busy != (self._extras is not None):
            count = self._rng.choice([0, 1, 1, 2, 2, 3, 5]) * (busy and "empty" not in self.traits)
            extras = [self._casting.passer(time + 1, variety=2.2) for _ in range(count)]
            self._extras, self._last = extras if busy else None, None
        if self._last is None or self._rng.random() >= self._repeats:
            self._last = self._filmed(time)
        return self._last[0].copy(), self._last[1].copy()

    def _filmed(self, time: int) -> tuple[Picture, Picture]:
        empty, posts = self._place.at(time), self._place.posts
        stage = Stage(empty if posts is None else empty.copy(), self._lighting)
        actors = self._actors + (self._extras or [])
        # The lower its feet, the nearer it is.
        for actor in sorted(actors, key=lambda a: a.where(time).imag + len(a.poses[0].pixels) / 2):
            actor.draw(stage, self._place, time)
        picture, cover = stage.picture, stage.cover
        if posts is not None:
            picture, cover = mixed(picture, empty, posts), cover * (1 - posts)
        picture, cover = self.mount.view(self._conditions.apply(picture, time), cover, time)
        return self._sensor.film(picture), (cover > 0.5).view(np.uint8)

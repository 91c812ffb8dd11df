"""Roads, parks, rooms, shores and arenas with nobody in them, and what stirs there."""

from collections.abc import Collection

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from neurobgs.arrays import Size
from neurobgs.datasets.scenes.materials import (
    Churn,
    Field,
    blurred,
    colour,
    corners,
    foliage,
    fractal,
    greenery,
    material,
    mixed,
    noise,
    spread,
    tinted,
    widened,
)
from neurobgs.datasets.scenes.pasting import Lighting, Stage

KINDS = {"road": 0.32, "park": 0.22, "room": 0.22, "arena": 0.08, "clutter": 0.16}


class Place:
    """It has any of "foliage", "water", "surf", "fountain" and "posts" that are in `traits`."""

    _ground: Field

    def __init__(
        self, rng: Generator, size: Size, traits: Collection[str], lighting: Lighting
    ) -> None:
        self._rng, self.size = rng, size
        wet = "water" in traits or "surf" in traits
        self.kind = "shore" if wet else str(rng.choice(list(KINDS), p=list(KINDS.values())))
        self.horizon = size[0] * max(rng.uniform(-0.3, 0.55), 0) * (self.kind != "arena")
        self._rows = np.arange(size[0], dtype=np.float32)[:, None]
        self._vanishing = complex(
            rng.normal(0.5, 1) * size[1], self.horizon - spread(rng, 0.1, 1) * size[0]
        )
        self._middle = complex(rng.uniform(0.3, 0.7) * size[1], (self.horizon + 1.2 * size[0]) / 2)
        self._across = 1j ** np.round(2 / np.pi * np.angle(self._middle - self._vanishing) + 1)
        self._across *= rng.uniform(0.15, 0.45) * size[0]
        self._build()
        if wet:
            self._flood("surf" in traits)
        self._water = self._ripples("surf" in traits) if wet else None
        self._sway = self._plant() if "foliage" in traits else None
        self._spray = self._fountain() if "fountain" in traits else None
        stage = Stage(blurred(self._ground, 0.5), lighting)
        stage.scatter(rng, 0.5 * min(size), rng.choice([0, 0, 0, 1, 3]))  # Parked, so background.
        if rng.random() < 0.4:
            stage.relight(rng)
        self._ground = stage.picture * (spread(rng, 0.6, 1.7) if rng.random() < 0.3 else 1)
        self.posts = self._posts() if "posts" in traits else None
        """How much of each pixel is in front of everything that moves."""

    def at(self, time: float) -> Field:
        """A new picture of it."""
        picture = self._ground.copy()
        for stirring in (self._water, self._spray):
            if stirring:
                strength, churn = stirring
                picture += strength * cv2.cvtColor(churn.at(time), cv2.COLOR_GRAY2BGR)
        if self._sway:
            grid, strength, churn = self._sway
            gust = 1 + 0.5 * float(np.sin(time / 7))
            moved = cv2.scaleAdd(strength * churn.at(time), gust, grid)
            picture = cv2.remap(picture, moved, None, cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT)
        return picture

    def way(self, rng: Generator) -> tuple[complex, complex]:
        """A point that things pass through, and their direction there."""
        if self.kind == "road" and rng.random() < 0.8:
            point = self._on_road(rng.uniform(0.7, 1.25), lane := rng.uniform(-0.9, 0.9))
            along = (point - self._vanishing) * np.sign(lane)
        else:
            top = max(0.8 * self.horizon, 0.05 * self.size[0])
            point = complex(
                *rng.uniform((0.05 * self.size[1], top), 0.95 * np.array(self.size[::-1]))
            )
            along = complex(*rng.normal(0, (1, 1 if self.kind == "arena" else 0.35)))
        return point, along / abs(along)

    def nearness(self, row: float) -> float:
        """How large things look on a row, beside those in the middle of the ground."""
        if self.kind == "arena":
            return 1.0
        return max((row - self._vanishing.imag) / (self._middle - self._vanishing).imag, 0.3)

    def colour_at(self, point: complex) -> Field:
        row, column = np.clip((point.imag, point.real), 0, np.array(self.size) - 1).astype(int)
        return self._ground[row, column].clip(0, 255)

    def _on_road(self, along: float, across: float) -> complex:
        return self._vanishing + along * (self._middle + across * self._across - self._vanishing)

    def _strip(self, left: float, right: float, start: float = 0, end: float = 4) -> list[complex]:
        ends = (start, left), (start, right), (end, right), (end, left)
        return [self._on_road(along, across) for along, across in ends]

    def _cover(self, outline: list | NDArray, base: Field, roughness: float = 1.0) -> None:
        """Fill a polygon with a material."""
        where = cv2.fillPoly(np.zeros(self.size, np.uint8), [corners(outline)], 1)
        left, top, width, height = cv2.boundingRect(where)
        if width:
            area = np.s_[top : top + height, left : left + width]
            surface = material(self._rng, (height, width), base, roughness)
            self._ground[area] = cv2.copyTo(surface, where[area], self._ground[area].copy())

    def _build(self) -> None:
        rng, (height, width) = self._rng, self.size
        outdoors = self.kind in ("road", "park", "shore")
        if outdoors and rng.random() < 0.7:
            grass = fractal(rng, self.size, spread(rng, 3, 12), 2) + noise(rng, self.size, 1.3)
            self._ground = tinted(1 + spread(rng, 0.03, 0.16) * grass, greenery(rng))
        else:
            self._ground = material(rng, self.size, 25 + 0.8 * colour(rng), 0.6)
        if self.kind == "arena":
            rim = complex(width, height) / 2 + 0.55 * height * 1j ** np.arange(
                0, 4, rng.choice([0.1, 1])
            )
            self._cover(rim, spread(rng, 90, 250) * rng.uniform(0.9, 1, 3), 0.2)
        elif self.kind in ("road", "park"):
            self._pave()
        elif self.kind == "room" and rng.random() < 0.5:
            self._tile()
        if self.horizon > 2:
            self._skyline(outdoors)
        self._litter(rng.choice([30, 100, 400] if self.kind == "clutter" else [0, 3, 10, 40]))

    def _pave(self) -> None:
        rng, half = self._rng, 1.0 if self.kind == "road" else self._rng.uniform(0.2, 1.2)
        self._cover(self._strip(-half - rng.uniform(0, 0.5), half + 0.1), colour(rng), 0.6)
        self._cover(
            self._strip(-half, half), spread(rng, 65, 230) * rng.uniform(0.96, 1.04, 3), 0.25
        )
        if self.kind == "park":
            return
        paint, dash, thick = (
            [rng.uniform(170, 280)] * 3,
            spread(rng, 0.04, 0.2),
            spread(rng, 0.004, 0.025),
        )
        lines = [self._strip(side - thick, side + thick) for side in (-0.95, 0.95)]
        for lane in np.linspace(-1, 1, rng.integers(3, 6))[1:-1]:
            for start in 2 / (1 + 2 * dash * np.arange(20)):
                lines.append(
                    self._strip(lane - thick, lane + thick, start, start * (1 + dash * start / 3))
                )
        cv2.fillPoly(self._ground, list(corners(lines)), paint)

    def _tile(self) -> None:
        lines = [self._strip(side, side) for side in np.arange(-6, 6, spread(self._rng, 0.2, 0.8))]
        lines += [
            self._strip(-9, 9, row, row) for row in 3 / np.arange(1, 9, spread(self._rng, 0.1, 0.5))
        ]
        tiled = cv2.polylines(
            self._ground.copy(), list(corners(lines)), False, colour(self._rng).tolist()
        )
        self._ground += self._rng.uniform(0.1, 0.6) * (tiled - self._ground)

    def _skyline(self, outdoors: bool) -> None:
        """Sky and trees or a wall, then buildings or furniture, with windows or shelves."""
        rng, size = self._rng, (int(self.horizon), self.size[1])
        far = material(rng, size, colour(rng), 0.3)
        if outdoors:
            sky = rng.uniform(170, 320) * (1 - rng.uniform(0, 0.35) * np.array([0, 0.4, 1]))
            far = tinted(1 + 0.05 * fractal(rng, size, 20, 3), sky)
            crowns = (
                fractal(rng, size, 25) + 3 * self._rows[: size[0]] / size[0] - rng.uniform(-1, 3)
            )
            far = mixed(far, foliage(rng, size), np.clip(4 * crowns, 0, 1))
        self._ground[: size[0]] = far
        for _ in range(rng.integers(4) if outdoors else rng.integers(2, 9)):
            foot = complex(
                rng.uniform(-20, size[1]), size[0] * rng.uniform(1, 1.1 if outdoors else 1.6)
            )
            wide = spread(rng, 12, 110) * 1j ** rng.normal(0, 0.06)
            tall = -1j * foot.imag * rng.uniform(0.3, 1.1)
            box = np.array([0, wide, wide + tall, tall])
            self._cover(foot + box, colour(rng), 0.5)
            across, up = rng.integers(1, 7), rng.integers(1, 5)
            pane = np.array([0, wide / across, wide / across + tall / up, tall / up]) * rng.uniform(
                0.4, 0.8
            )
            spots = [
                wide * (a + 0.2) / across + tall * (u + 0.2) / up for a, u in np.ndindex(across, up)
            ]
            if rng.random() < 0.6:
                panes = corners(foot + np.array(spots)[:, None] + pane)
                cv2.fillPoly(self._ground, list(panes), colour(rng).tolist())

    def _litter(self, count: int) -> None:
        """Dead leaves: overlapping shapes, small ones far more common, as in natural pictures."""
        rng = self._rng
        centres = rng.normal(rng.random(2) * self.size[::-1], spread(rng, 25, 120), (count, 2))
        radii = np.minimum(spread(rng, 1.5, 5) / np.sqrt(rng.random(count) + 1e-3), 50)
        sides = radii[:, None] * np.exp(rng.normal(0, 0.6, (count, 2)))
        inks = np.array([colour(rng) for _ in range(8)])[rng.integers(8, size=count)]
        inks *= rng.uniform(0.6, 1.2, (count, 1))
        for centre, side, ink, form in zip(
            centres, sides, inks.tolist(), rng.random(count), strict=True
        ):
            box = centre.tolist(), side.tolist(), 0 if form < 0.4 else 900 * form
            if form > 0.75:
                cv2.ellipse(self._ground, box, ink, -1)
            else:
                cv2.fillConvexPoly(self._ground, cv2.boxPoints(box).astype(np.int32), ink)

    def _flood(self, surf: bool) -> None:
        rng, shore = self._rng, int(self.horizon)
        tone = spread(rng, 50, 190) * np.exp(rng.uniform(-0.1, 0.25) * np.array([1, 0.3, -1]))
        water = tinted(1 + 0.08 * noise(rng, self.size, 20, 5), tone)[shore:]
        mirrored = cv2.copyMakeBorder(
            self._ground[: shore + 1], 0, len(water), 0, 0, cv2.BORDER_REFLECT
        )
        gloss = rng.uniform(0, 0.6) * (shore > 8 and not surf)
        self._ground[shore:] = water + gloss * (cv2.blur(mirrored[shore + 1 :], (3, 9)) - water)

    def _ripples(self, surf: bool) -> tuple[Field, Churn]:
        rng, wide = self._rng, widened(self.size)
        if surf:  # Broad bands of ragged foam.
            waves = fractal(rng, wide, spread(rng, 8, 30), spread(rng, 3, 8))
            waves = np.tanh(spread(rng, 0.7, 3) * (waves + 0.25 * noise(rng, wide, 2, 2) - 0.4))
        else:
            grain, stretch = spread(rng, 1, 4), spread(rng, 1.5, 7)
            waves = noise(rng, wide, grain, stretch) + 0.4 * noise(rng, wide, 3 * grain, stretch)
            waves += rng.uniform(-0.2, 0.25) * waves**2  # Glints, or dark troughs.
        where = np.clip((self._rows - self.horizon) / spread(rng, 3, 60), 0, 1)[..., None]
        rate = spread(rng, 0.04, 0.3) if surf else spread(rng, 0.1, 1)
        return spread(rng, 0.1 if surf else 0.04, 0.35) * where * self._ground, Churn(
            rng, waves - waves.mean(), rate
        )

    def _plant(self) -> tuple[Field, Field, Churn]:
        rng, (height, width) = self._rng, self.size
        edge = fractal(rng, self.size, spread(rng, 40, 140)) + 0.2 * noise(rng, self.size, 3)
        where = np.clip(8 * (edge + rng.normal(0.4, 0.6) - 1.5 * self._rows / height), 0, 1)
        if rng.random() < 0.9:  # Otherwise it is a curtain or heat haze.
            self._ground = mixed(self._ground, foliage(rng, self.size), where)
        grain = spread(rng, 5, 40)
        wind = cv2.merge([noise(rng, widened(self.size), grain) for _ in range(2)])
        strength = (
            spread(rng, 0.2, 3) * cv2.blur(where, (7, 7)) * np.exp(0.5 * noise(rng, self.size, 30))
        )
        grid = cv2.merge(np.meshgrid(np.arange(width, dtype=np.float32), self._rows))
        return grid, cv2.merge([strength] * 2), Churn(rng, wind, spread(rng, 0.08, 1))

    def _fountain(self) -> tuple[Field, Churn]:
        rng, jets = self._rng, np.zeros(self.size, np.float32)
        foot, rise, flight = self.way(rng)[0], spread(rng, 20, 90), np.linspace(0, 1, 12)
        for reach in rng.normal(0, rise / 2, rng.integers(2, 9)):
            arc = foot + reach * flight - 4j * rise * flight * (1 - flight)
            cv2.polylines(
                jets, [corners(arc)], False, rng.uniform(0.3, 0.8), int(rng.integers(2, 9))
            )
        jets = blurred(jets, 2)
        self._ground = mixed(self._ground, np.full(3, 235), jets)
        drops = noise(rng, widened(self.size), spread(rng, 2, 6), 0.5)
        return tinted(jets, np.full(3, spread(rng, 20, 70))), Churn(rng, drops, spread(rng, 0.3, 1))

    def _posts(self) -> Field:
        rng, posts = self._rng, np.zeros(self.size, np.float32)
        for _ in range(rng.integers(1, 4)):
            along = 300 * 1j ** rng.normal(rng.random() < 0.75, 0.05)
            line = corners(self.way(rng)[0] + np.array([-along, along]))
            cv2.polylines(posts, [line], False, 1, round(spread(rng, 1, 10)))
        posts = blurred(posts, 0.6)
        self._ground = mixed(self._ground, material(rng, self.size, colour(rng)), posts)
        return posts

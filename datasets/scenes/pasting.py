"""Puts figures into a picture, with the shadows, reflections and light that are not foreground."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from neurobgs.datasets.scenes.figures import Figure, figure
from neurobgs.datasets.scenes.materials import Field, blurred, noise, spread


@dataclass(frozen=True)
class Lighting:
    """How figures mark the ground. Shadows lean `shear` and reach `reach` of a figure's height."""

    shear: float
    reach: float
    shade: Field
    softness: float
    gloss: float

    @classmethod
    def random(cls, rng: Generator) -> "Lighting":
        depth = rng.uniform(*((0.02, 0.3), (0.2, 0.55), (0.5, 0.88))[rng.integers(3)])
        skylight = rng.uniform(-0.06, 0.2) * depth * np.array([1, 0, -0.7])
        return cls(
            shear=rng.normal(0, 0.8),
            reach=rng.choice([-1, 1]) * spread(rng, 0.08, 0.7),
            shade=((1 - depth) * (1 + skylight)).astype(np.float32),
            softness=spread(rng, 0.5, 2 if depth > 0.45 else 6),
            gloss=rng.uniform(0.1, 0.45) * (rng.random() < 0.25),
        )


class Stage:
    """A picture being added to, with how much of each pixel is foreground in `cover`."""

    def __init__(self, picture: Field, lighting: Lighting) -> None:
        self.picture, self.lighting = picture, lighting
        self.cover: Field = np.zeros(picture.shape[:2], np.float32)

    def place(self, subject: Figure, x: float, y: float, lean: float = 0.0) -> None:
        """Centre a figure on `x`, `y`. Its top is `lean` pixels to the right of its feet."""
        light, (height, width) = self.lighting, subject.pixels.shape[:2]
        left, top, feet = x - width / 2, y - height / 2, y + height / 2 - 2
        if subject.upright:
            cast = [[1, -light.shear, left + light.shear * (height - 2)],
                    [0, light.reach, feet - light.reach * (height - 2)]]  # fmt: skip
        else:
            drop = height * (0.03 + 0.25 * abs(light.reach))
            cast = [[1, 0, left + 0.2 * light.shear * height], [0, 0.7, top + 0.3 * height + drop]]
        area, shadow = self._warped(subject.pixels[..., 3], cast, light.softness)
        shadow *= 1 - self.cover[area]
        self.picture[area] *= 1 + shadow[..., None] * (light.shade - 1)
        if light.gloss:
            area, image = self._warped(
                subject.pixels, [[1, 0, left], [0, -1, feet + height - 2]], 1.6
            )
            self._blend(area, image * (light.gloss * (1 - self.cover[area]))[..., None])
        area, image = self._warped(
            subject.pixels, [[1, -lean / height, left + lean], [0, 1, top]], 0
        )
        self._blend(area, image)
        self.cover[area] += image[..., 3] * (1 - self.cover[area])

    def scatter(self, rng: Generator, longest: float, count: int) -> None:
        """Add new figures anywhere, from specks up to `longest` pixels."""
        height, width = self.cover.shape
        for _ in range(count):
            x, y = rng.uniform(0, width), rng.uniform(0, height)
            length = spread(rng, 5, 24) if rng.random() < 0.2 else spread(rng, 18, longest)
            self.place(figure(rng, length, self.picture[int(y), int(x)].clip(0, 255)), x, y)

    def relight(self, rng: Generator) -> None:
        """A cloud, a lamp, glare, or the shadow of something out of view."""
        size, kind = self.cover.shape, rng.integers(4)
        if kind == 3:
            glare = np.clip(noise(rng, size, spread(rng, 20, 60)) - 0.6, 0, 1.5) ** 2
            self.picture += glare[..., None] * (spread(rng, 8, 50) * rng.uniform(0.8, 1.1, 3))
            return
        if kind == 0:
            patch, gain = noise(rng, size, spread(rng, 40, 150)), np.exp(rng.normal(0, 0.12))
        elif kind == 1:
            patch = np.clip(noise(rng, size, spread(rng, 25, 70)) - 0.4, 0, 1)
            gain = spread(rng, 0.55, 1.7) * np.exp(rng.normal(0, 0.03, 3))
        else:
            streaks = noise(rng, size, spread(rng, 6, 30), spread(rng, 1, 8)) - 1.2
            patch, gain = (
                np.clip(streaks * spread(rng, 2, 8), 0, 1),
                np.maximum(self.lighting.shade, 0.45),
            )
        self.picture *= 1 + patch[..., None] * np.asarray(gain - 1, np.float32)

    def _blend(self, area: tuple[slice, slice], image: Field) -> None:
        self.picture[area] = self.picture[area] * (1 - image[..., 3:]) + image[..., :3]

    def _warped(
        self, image: NDArray, rows: list, softness: float
    ) -> tuple[tuple[slice, slice], NDArray]:
        """An affine copy of `image`, drawn only over the part of the stage that it touches."""
        matrix, (height, width) = np.array(rows, float), image.shape[:2]
        corners = matrix @ np.array([[0, width, 0, width], [0, 0, height, height], [1, 1, 1, 1]])
        limit, reach = np.array(self.cover.shape[::-1]), 2 * softness + 1
        low = np.clip(corners.min(1) - reach, 0, limit - 1).astype(int)
        high = np.clip(corners.max(1) + reach, low + 1, limit).astype(int)
        matrix[:, 2] -= low
        warped = cv2.warpAffine(image, matrix, tuple(high - low))
        return np.s_[low[1] : high[1], low[0] : high[0]], blurred(warped, softness)

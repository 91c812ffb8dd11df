"""Puts figures into a picture, with the shadows, reflections and light that are not foreground."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from neurobgs.datasets.scenes.conditions import Conditions
from neurobgs.datasets.scenes.figures import MARGIN, Figure, figure
from neurobgs.datasets.scenes.materials import Field, blurred, corners, spread, tinted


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
        depth = rng.uniform(*((0.03, 0.3), (0.25, 0.6), (0.5, 0.88))[rng.integers(3)])
        skylight = rng.uniform(-0.06, 0.2) * depth * np.array([1, 0, -0.7])
        return cls(
            shear=rng.normal(0, 0.8),
            reach=rng.choice([-1, 1]) * spread(rng, 0.12, 0.8),
            shade=((1 - depth) * (1 + skylight)).astype(np.float32),
            softness=spread(rng, 0.5, 2 if depth > 0.45 else 6),
            gloss=rng.uniform(0.1, 0.45) * (rng.random() < 0.15),
        )


class Stage:
    """A picture being added to, with how much of each pixel is foreground in `cover`."""

    def __init__(self, picture: Field, lighting: Lighting) -> None:
        self.picture, self.lighting = picture, lighting
        self.cover: Field = np.zeros(picture.shape[:2], np.float32)

    def place(
        self, subject: Figure, x: float, y: float, lean: float = 0.0, scale: float = 1.0
    ) -> None:
        """Centre a figure on `x`, `y`. Its top is `lean` pixels to the right of its feet."""
        height, width = scale * subject.pixels.shape[0], scale * subject.pixels.shape[1]
        left, top = x - width / 2, y - height / 2
        self.shade(subject, x, y, scale)
        if gloss := self.lighting.gloss:
            mirror = [[scale, 0, left], [0, -scale, top + 2 * (height - scale * MARGIN)]]
            area, image = self._warped(subject.pixels, mirror, 1.6)
            self._blend(area, image * cv2.merge([gloss * (1 - self.cover[area])] * 4))
        standing = [[scale, -scale * lean / height, left + lean], [0, scale, top]]
        area, image = self._warped(subject.pixels, standing, 0)
        self._blend(area, image)
        self.cover[area] += image[..., 3] * (1 - self.cover[area])

    def shade(self, subject: Figure, x: float, y: float, scale: float = 1.0) -> None:
        """Draw only the shadow of a figure centred on `x`, `y`."""
        light, (height, width) = self.lighting, subject.pixels.shape[:2]
        outline, feet = subject.pixels[..., 3], height - MARGIN
        if subject.upright:
            cast = [
                [1, -light.shear, light.shear * feet],
                [0, light.reach, (1 - light.reach) * feet],
            ]
        elif subject.footprint is None:
            cast = [
                [1, 0, 0.15 * light.shear * height],
                [0, 0.8, (0.2 + abs(light.reach) / 4) * height],
            ]
        else:  # The ground under a vehicle, swept away from the sun.
            away = 0.8 * min(height, width) * complex(light.shear, -light.reach)
            roof = away + (2 * subject.footprint + subject.footprint.mean()) / 3
            swept = corners([*subject.footprint, *subject.footprint + away / 2, *roof])
            low = swept.min(0) - 1
            outline = np.zeros((swept.max(0) + 2 - low)[::-1], np.float32)
            cv2.fillConvexPoly(outline, cv2.convexHull(swept - low), 1)
            cast = [[1, 0, low[0]], [0, 1, low[1]]]
        matrix = scale * (np.array(cast) - [[0, 0, width / 2], [0, 0, height / 2]])
        matrix[:, 2] += x, y
        area, shadow = self._warped(outline, matrix, light.softness)
        self.picture[area] *= tinted(shadow * (1 - self.cover[area]), light.shade - 1, 1)

    def scatter(self, rng: Generator, longest: float, count: int) -> None:
        """Add new figures anywhere, from specks up to `longest` pixels."""
        height, width = self.cover.shape
        for _ in range(count):
            x, y = rng.uniform(0, width), rng.uniform(0, height)
            length = spread(rng, 5, 24) if rng.random() < 0.2 else spread(rng, 18, longest)
            self.place(figure(rng, length, self.picture[int(y), int(x)].clip(0, 255)), x, y)

    def relight(self, rng: Generator) -> None:
        """A cloud, the sun, a lamp, a beam, or the shadows of leaves."""
        name = str(rng.choice(["clouds", "sun", "lamp", "beam", "dapple"]))
        self.picture = Conditions(rng, self.picture.shape[:2], 10, {name}).apply(self.picture, 10)

    def _blend(self, area: tuple[slice, slice], image: Field) -> None:
        under = self.picture[area]
        under *= cv2.cvtColor(1 - image[..., 3], cv2.COLOR_GRAY2BGR)
        under += cv2.cvtColor(image, cv2.COLOR_BGRA2BGR)

    def _warped(
        self, image: NDArray, rows: list | NDArray, softness: float
    ) -> tuple[tuple[slice, slice], NDArray]:
        """An affine copy of `image`, drawn only over the part of the stage that it touches."""
        matrix, (height, width) = np.array(rows, float), image.shape[:2]
        spans, reach = [], 2 * softness + 1
        for (across, down, start), limit in zip(
            matrix.tolist(), self.cover.shape[::-1], strict=True
        ):
            ends = 0, across * width, down * height, across * width + down * height
            low = int(min(max(start + min(ends) - reach, 0), limit - 1))
            spans.append(slice(low, int(min(max(start + max(ends) + reach, low + 1), limit))))
        matrix[:, 2] -= [span.start for span in spans]
        warped = cv2.warpAffine(image, matrix, [span.stop - span.start for span in spans])
        return (spans[1], spans[0]), blurred(warped, softness)

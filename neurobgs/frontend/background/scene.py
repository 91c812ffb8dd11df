"""Whether a frame still shows the scene that was learnt, and under what light."""

import cv2
import numpy as np
from numpy.typing import NDArray

from neurobgs.arrays import Picture
from neurobgs.frontend.background.light import Fit
from neurobgs.frontend.background.pixels import Floats

SAME_SCENE = 0.3
"""The least `likeness` of two pictures of one scene."""
THUMBNAIL = 72, 96
BLANK = 1.0
"""Levels. A picture whose cells differ by less shows nothing."""
FEWEST_TEXTURED = 12


def disturbed(fit: Fit) -> float:
    return fit.disturbed / max(fit.textured, FEWEST_TEXTURED)


def misfit(fit: Fit) -> float:
    """From 0 to 1: how much of the picture has the wrong colour or the wrong texture."""
    return max(1 - fit.near / max(fit.usable, 1), disturbed(fit))


def is_blank(fit: Fit) -> bool:
    """A black or grey frame in place of a scene."""
    return fit.spread < BLANK and fit.known_spread > 4 * BLANK


def is_lost(fit: Fit) -> bool:
    """Whether no part of the scene is left to be seen."""
    if fit.textured < FEWEST_TEXTURED:
        return fit.near <= (0.5 if fit.known_spread < BLANK else 0.1) * fit.usable
    return fit.intact < 0.04 * fit.textured and misfit(fit) > 0.6


def is_relit(fit: Fit) -> bool:
    """Whether the texture is in place, but under a light too uneven to follow."""
    in_place = fit.proven > 0.5 * max(fit.textured, FEWEST_TEXTURED)
    return fit.near < 0.5 * fit.usable and in_place and fit.mislit > 0.2 * fit.proven


def lost_or_gained_colour(fit: Fit) -> bool:
    """As when a camera turns to infrared, or back."""
    lost = fit.colour < 0.03 and fit.known_colour > 0.4
    gained = fit.known_colour < 0.03 and fit.colour > 0.6
    return (lost or gained) and min(fit.spread, fit.known_spread) > 4 * BLANK


def same_layout(now: Floats, was: Floats) -> bool:
    """Whether the cells [3, cells] are light and dark in the same places."""
    one, other = (green - green.sum() / max(len(green), 1) for green in (now[1], was[1]))
    return bool(one @ other > 0.6 * np.sqrt((one @ one) * (other @ other)))


def overall_light(now: Floats, was: Floats) -> tuple[Floats, Floats] | None:
    """Each colour's gain and offset, if one line takes most cells from `was` to `now`."""
    if now.shape[1] < 16:
        return None
    inside = np.ones(now.shape[1], bool)
    for _ in range(4):
        x, y = was[:, inside], now[:, inside]
        middle_x, middle_y = x.mean(axis=1, keepdims=True), y.mean(axis=1, keepdims=True)
        x, y = x - middle_x, y - middle_y
        shared, spread = (x * y).mean(axis=1), (y * y).mean(axis=1)
        slopes = shared / ((x * x).mean(axis=1) + 1e-3)
        offsets = middle_y[:, 0] - slopes * middle_x[:, 0]
        errors = np.abs(now - slopes[:, None] * was - offsets[:, None]).max(axis=0)
        inside = errors <= np.partition(errors, len(errors) * 3 // 4)[len(errors) * 3 // 4]
    explained = (slopes * shared).sum() / (spread.sum() + 1e-3)
    return (slopes, offsets) if explained > 0.95 and slopes.min() > 0.03 else None


def thumbnail(picture: Picture) -> Picture:
    """Of green, with its contrast stretched so that dusk and fog keep their edges."""
    small = cv2.resize(picture[1], THUMBNAIL[::-1], interpolation=cv2.INTER_AREA)
    mean, spread = (float(value[0, 0]) for value in cv2.meanStdDev(small))
    gain = min(max(30 / max(spread, BLANK), 1), 8) if spread > BLANK else 1
    return cv2.addWeighted(small, gain, small, 0, (128 - gain * mean) * (gain > 1))


def likeness(one: Picture, other: Picture) -> float | None:
    """Up to 1: how far two thumbnails have the same edges, whatever the light or a small shift.

    None if either is too blank to tell.
    """
    patterns: list[NDArray] = []
    for small in (one, other):
        edges = cv2.morphologyEx(small, cv2.MORPH_GRADIENT, np.ones((3, 3)))
        if np.count_nonzero(edges > 4) < edges.size / 50:
            return None
        strength = np.sqrt(edges, dtype=np.float32)
        patterns.append(strength - cv2.blur(strength, (13, 13)))
    return float(
        cv2.matchTemplate(patterns[0], patterns[1][5:-5, 5:-5], cv2.TM_CCOEFF_NORMED).max()
    )

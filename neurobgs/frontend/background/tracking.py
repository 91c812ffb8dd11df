"""How the picture has moved: small patches are tracked, and one homography is fitted to them.

The patches come from the background, not from the frame before, so traffic is not in them: a patch
that something covers finds no match and has no say.
"""

import numpy as np
from numpy import float32 as f32
from numpy import uint8 as u8
from numpy.typing import NDArray

from neurobgs.arrays import Picture
from neurobgs.compiling import kernel
from neurobgs.frontend.background.canvas import Homography, eights, place
from neurobgs.frontend.operations import Tally, spend

PATCH = 8
"""Pixels along a side, so that a row is one of `eights`."""
ACROSS, DOWN = 10, 8
ALIKE = 0.85
"""The correlation at which a patch is found."""
CLOSE, UNMOVED = 0.35, 0.2
"""Pixels within which a patch agrees with a motion, and with none."""
X, Y, NEW_X, NEW_Y, XX, XY, YY, FIELDS = range(8)
"""A match: where the patch was and is, and how firmly it is held in each direction."""
Matches = NDArray[np.float64]


@kernel(fastmath={"reassoc"})
def track(
    known: Picture, frame: Picture, guess: Homography, faint: float, matches: Matches, tally: Tally
) -> tuple[int, int]:
    """Lucas-Kanade from `guess`, whatever the patch's gain and offset.

    Gives the number of patches that had texture, and of those found, which `matches` lists.
    """
    height, width = known.shape
    area = PATCH * min(PATCH, height)  # Loops of a constant length are unrolled, not vectorised.
    patch, slope_x, slope_y = np.empty(area, f32), np.empty(area, f32), np.empty(area, f32)
    seen, middle = np.empty(area, f32), (PATCH - 1) / 2
    across, down = min(ACROSS, (width - 4) // 7), min(DOWN, (height - 4) // 7)
    source, target, words = eights(known), eights(frame), np.empty((3, PATCH + 2), np.uint64)
    lefts, above, rights = words[0].view(u8), words[1].view(u8), words[2].view(u8)
    before, own, after, below = lefts[PATCH:], above[PATCH:], rights[PATCH:], above[2 * PATCH :]
    tried = found = steps = 0
    for number in range(across * down):
        left = 2 + (number % across) * (width - PATCH - 4) // (across - 1)
        top = 2 + (number // across) * (height - PATCH - 4) // (down - 1)
        _cut(source, left - 1, top - 1, width, 2, words)
        for i in range(len(patch)):
            patch[i] = own[i]
            slope_x[i], slope_y[i] = f32(after[i]) - f32(before[i]), f32(below[i]) - f32(above[i])
        _centre(patch)
        _centre(slope_x)
        _centre(slope_y)
        xx, xy, yy = _dot(slope_x, slope_x), _dot(slope_x, slope_y), _dot(slope_y, slope_y)
        energy, firm = _dot(patch, patch), xx + yy
        if firm < area * faint * faint or energy <= 0:
            continue
        x, y = place(guess, left + middle, top + middle)
        x, y = x - middle, y - middle
        if not (0 <= x < width - PATCH and 0 <= y < height - PATCH):
            continue
        tried += 1
        own_x, own_y = _dot(slope_x, patch), _dot(slope_y, patch)
        # Damping keeps a patch on a straight edge from sliding along it.
        a, d = xx + 0.02 * firm, yy + 0.02 * firm
        scale = 2 / (a * d - xy * xy)
        for _ in range(6):
            steps += 1
            _cut(target, int(x), int(y), width, 1, words)
            right, lower = f32(x - int(x)), f32(y - int(y))
            both = right * lower
            first, second, third = f32(1) - right - lower + both, right - both, lower - both
            for i in range(len(seen)):
                upper = first * f32(lefts[i]) + second * f32(above[i])
                seen[i] = upper + third * f32(before[i]) + both * f32(own[i])
            _centre(seen)
            gain = np.sqrt(energy / (_dot(seen, seen) + 1e-3))
            pull_x, pull_y = own_x - gain * _dot(slope_x, seen), own_y - gain * _dot(slope_y, seen)
            dx, dy = scale * (d * pull_x - xy * pull_y), scale * (a * pull_y - xy * pull_x)
            x, y = x + dx, y + dy
            if not (0 <= x < width - PATCH and 0 <= y < height - PATCH):
                break
            if xx * dx * dx + 2 * xy * dx * dy + yy * dy * dy < 0.02 * firm:
                if gain * _dot(patch, seen) > ALIKE * energy:
                    match = matches[found]
                    match[X], match[Y] = left + middle, top + middle
                    match[NEW_X], match[NEW_Y] = x + middle, y + middle
                    match[XX], match[XY], match[YY] = xx / firm, xy / firm, yy / firm
                    found += 1
                break
    spend(tally, across * down * area, 12, 4, 2)
    spend(tally, tried * area, 3, 3, 0)
    spend(tally, steps * area, 8, 7, 1)
    return tried, found


@kernel(fastmath={"reassoc"}, _nrt=False)
def _dot(one: NDArray[np.float32], other: NDArray[np.float32]) -> np.float32:
    total = f32(0)
    for i in range(len(one)):
        total += one[i] * other[i]
    return total


@kernel(fastmath={"reassoc"}, _nrt=False)
def _centre(values: NDArray[np.float32]) -> None:
    total = f32(0)
    for i in range(len(values)):
        total += values[i]
    total /= f32(PATCH * PATCH)
    for i in range(len(values)):
        values[i] -= total


@kernel(_nrt=False)
def _cut(picture: NDArray, left: int, top: int, width: int, more: int, words: NDArray) -> None:
    """A patch with `more` rows, and that many copies of it, each from one pixel further right."""
    for shift in range(more + 1):
        for row in range(PATCH + more):
            words[shift, row] = picture[np.uint64((top + row) * width + left + shift)]


@kernel(inline="always")
def _misfit(match: Matches, motion: Homography) -> float:
    """The squared distance from where a motion puts the patch, across its edges only."""
    x, y = place(motion, match[X], match[Y])
    x, y = x - match[NEW_X], y - match[NEW_Y]
    return match[XX] * x * x + 2 * match[XY] * x * y + match[YY] * y * y


@kernel
def votes(matches: Matches, motion: Homography, height: int, tally: Tally) -> tuple[int, int, int]:
    """How many matches agree with a motion, how many have not moved, and how many only that.

    Captions stay put whatever the camera does, so the top and bottom patches are never against.
    """
    agreeing = unmoved = against = 0
    for k in range(len(matches)):
        match = matches[k]
        x, y = match[X] - match[NEW_X], match[Y] - match[NEW_Y]
        moved = match[XX] * x * x + 2 * match[XY] * x * y + match[YY] * y * y
        misfit = _misfit(match, motion)
        agreeing += misfit < CLOSE**2
        unmoved += moved < UNMOVED**2
        inner = PATCH < match[Y] < height - PATCH
        against += inner and moved < UNMOVED**2 < misfit - moved
    spend(tally, len(matches), 22, 25, 56)
    return agreeing, unmoved, against


@kernel
def fit(
    matches: Matches, guess: Homography, radius: float, rigid: bool, tally: Tally
) -> Homography:
    """The homography that most matches agree on, by least squares with ever stricter weights.

    Places are taken about the middle, in units of `radius`. A prior holds back perspective and
    stretch: a weak one, or a strong one if `rigid`.
    """
    motion, system, rows = guess.copy(), np.empty((8, 9)), np.zeros((2, 9))
    for reach in (4.0, 1.5, 0.7, 0.35, 0.25):
        system[:] = 0
        for k in range(len(matches)):
            match = matches[k]
            weight = 1 / (1 + _misfit(match, motion) / (reach * reach)) ** 2
            x, y = match[X] / radius - 1, match[Y] / radius - 1
            u, v = match[NEW_X] / radius - 1, match[NEW_Y] / radius - 1
            # Shift, zoom, turn, two stretches and two tilts; then what they must explain.
            across = 1.0, 0.0, x, -y, x, y, -u * x, -u * y, u - x
            down = 0.0, 1.0, y, x, -y, x, -v * x, -v * y, v - y
            xx, xy, yy = weight * match[XX], weight * match[XY], weight * match[YY]
            for j in range(9):
                rows[0, j] = xx * across[j] + xy * down[j]
                rows[1, j] = xy * across[j] + yy * down[j]
            for i in range(8):
                for j in range(i, 9):
                    system[i, j] += across[i] * rows[0, j] + down[i] * rows[1, j]
        for i in range(8):
            system[i, i] += 1e-3 if i < 2 else 0.03 if i < 4 else 100 if rigid else 0.2
        p = _solve(system)
        a, b, d, e = 1 + p[2] + p[4], p[5] - p[3], p[5] + p[3], 1 + p[2] - p[4]
        last = 1 - p[6] - p[7]
        motion[0, 0], motion[0, 1] = a + p[6], b + p[7]
        motion[1, 0], motion[1, 1] = d + p[6], e + p[7]
        motion[0, 2] = radius * (p[0] - a - b + last)
        motion[1, 2] = radius * (p[1] - d - e + last)
        motion[2, 0], motion[2, 1], motion[2, 2] = p[6] / radius, p[7] / radius, last
    spend(tally, 5 * len(matches), 124, 156, 56)
    return motion


@kernel
def _solve(system: NDArray[np.float64]) -> NDArray[np.float64]:
    """Gaussian elimination on the upper half of a symmetric positive system and its last column."""
    size = len(system)
    for i in range(size):
        for k in range(i + 1, size):
            factor = system[i, k] / system[i, i]
            for j in range(k, size + 1):
                system[k, j] -= factor * system[i, j]
    solution = np.empty(size)
    for i in range(size - 1, -1, -1):
        total = system[i, size]
        for j in range(i + 1, size):
            total -= system[i, j] * solution[j]
        solution[i] = total / system[i, i]
    return solution

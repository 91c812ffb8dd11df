"""The canvas, where the camera's view lies on it, and the older canvases that the view has left.

A fixed camera's canvas is just its view. When the view slides off the canvas or is stretched on
it, a new canvas with a border is laid square with the view, and filled from those before it.
"""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from neurobgs.arrays import Picture, Planes, Size
from neurobgs.frontend.background import learning, projection
from neurobgs.frontend.background.camera import (
    DOUBLE,
    HALF,
    STILL,
    corners,
    distance,
    inverse,
    shift,
)
from neurobgs.frontend.background.canvas import (
    COUNT,
    ESTABLISHED,
    FRACTION,
    OBSERVATIONS_TO_KNOW,
    PENDING,
    Canvas,
    Homography,
    unpack,
    warp,
)
from neurobgs.frontend.background.cells import USUAL
from neurobgs.frontend.background.light import Light
from neurobgs.frontend.background.pixels import RIM, UNKNOWN, UNMADE, UNSEEN, Floats, Packed
from neurobgs.frontend.operations import Tally, spend

MOST_OLDER = 12
MOST_ZOOM = 1.2


class Panorama:
    def __init__(self, canvas: Canvas, size: Size, tally: Tally) -> None:
        self.canvas, self.size, self._tally = canvas, size, tally
        self.older: list[tuple[Packed, Homography]] = []
        """The newest first, each with the way to it from the canvas."""
        self.view = np.empty(size, np.uint32)
        self.place(STILL)

    def place(self, pose: Homography) -> None:
        """Set the way from the view to the canvas, and fetch the view."""
        self.pose, self.to_view = pose, inverse(pose)
        left, top = round(pose.item(2) / 2) * 2, round(pose.item(5) / 2) * 2
        (rows, columns), (height, width) = self.canvas.packed.shape, self.size
        square = pose.tolist() == [[1, 0, left], [0, 1, top], [0, 0, 1]]
        inside = 0 <= top <= rows - height and 0 <= left <= columns - width
        self.origin = (top, left) if square and inside else None
        """The view's corner, if its pixels and blocks are the canvas's own."""
        self.fetch(0, self.size[0])

    def fetch(self, first: int, last: int) -> None:
        """Bring at least these rows of the view up to date."""
        if self.origin:
            (top, left), width = self.origin, self.size[1]
            self.view[first:last] = self.canvas.packed[
                top + first : top + last, left : left + width
            ]
        else:
            warp(self.canvas.packed, self.pose, self.view, self._tally)

    def move(self, motion: Homography) -> None:
        if self.canvas.packed.shape != canvas_size(self.size):
            self._renew(remember=False)
        pose = self.pose @ inverse(motion)
        self.pose = pose / pose[2, 2]
        if self.holds_view():
            self.place(self.pose)
        else:
            self._renew()

    def holds_view(self) -> bool:
        """Whether the view is wholly on the canvas, and hardly stretched."""
        points, (rows, columns) = corners(self.pose, self.size), self.canvas.packed.shape
        sides = ((0, 1, 1), (2, 3, 1), (0, 2, 0), (1, 3, 0))
        zooms = (math.dist(points[a], points[b]) / self.size[axis] for a, b, axis in sides)
        return all(1 / MOST_ZOOM < zoom < MOST_ZOOM for zoom in zooms) and all(
            0 <= x < columns - 1 and 0 <= y < rows - 1 for x, y in points
        )

    def settle(self) -> None:
        """Make the view's pixels the canvas's own again, now that the camera is still."""
        square = shift(*np.rint(self.pose[:2, 2] / 2) * 2)
        if distance(self.to_view @ square, self.size) < 0.5:
            self.place(square)
        if not self.origin:
            self._renew()

    def relight(self, slopes: Floats, offsets: Floats, noise: float) -> None:
        self.canvas.relight(slopes, offsets, noise)
        table = np.arange(256)[:, None] * np.append(slopes, 1) + np.append(offsets, 0)
        for packed, _ in self.older:
            _bytes(packed)[:] = cv2.LUT(
                _bytes(packed), table.clip(0, 255).round().astype("u1")[None]
            )
        spend(self._tally, self.canvas.packed.size, 23, 4, 28)
        self.fetch(0, self.size[0])

    def blend(self, frame: Picture, light: Light, share: float) -> None:
        """Move every pixel of a square view `share` of the way to the frame."""
        assert self.origin
        (top, left), (height, width) = self.origin, self.size
        mean = self.canvas.mean[:3, top : top + height, left : left + width]
        change = frame - light.expected[:3].astype(np.float32)
        mean[:] = (mean + change * (share * 2**FRACTION)).clip(0, 255 << FRACTION).round()
        spend(self._tally, mean.size, 6, 1, 8)
        self.canvas.repack()
        self.fetch(0, height)
        light.stale[:] = UNMADE

    def learn(
        self,
        frame: Picture,
        surprise: Planes,
        light: Light,
        band: tuple[int, int],
        part: tuple[int, int],
        seconds: float,
        slowest: float,
    ) -> None:
        """Watch one band of rows, and learn one part of it. Each is a number, and out of how many.

        A `slowest` rate of 0 only keeps time.
        """
        expected, stale, usual = light.expected, light.stale, 0.0
        canvas, (height, width) = self.canvas, self.size
        if self.origin:
            origin, sources = self.origin, (frame, expected, surprise)
            rows = _band(0, height, *band)
        else:
            xs, ys = zip(*corners(self.pose, self.size), strict=True)
            left, top = (int(max(min(places), 0)) & ~1 for places in (xs, ys))
            first, last = _band(top, min((int(max(ys)) & ~1) + 2, len(canvas.packed)), *band)
            right = min((int(max(xs)) & ~1) + 2, canvas.packed.shape[1])
            origin, rows, width = (first, left), (0, last - first), right - left
            usual = float(np.sort(light.cells[USUAL, ::3, ::3], None)[light.flags.size // 27])
            piece = np.empty((8, max(rows[1], 0), max(width, 0)), np.uint8)
            projection.project(frame, expected, surprise, self.to_view, origin, piece, self._tally)
            sources = piece[:3], piece[3:7], piece[7].view(np.int8)
        if rows[1] <= rows[0] or width <= 0:
            return
        rows = learning.learn_band(
            *sources, origin, rows, _band(*rows, *part), frame, light.gains, self.to_view, seconds,
            slowest, light.floor, usual, 0.25 if self.origin else RIM + 0.5,
            canvas.mean, canvas.marks, canvas.clocks, canvas.packed, self._tally,
        )  # fmt: skip
        if self.origin:
            self.fetch(*rows)
            strips = len(stale) - 1
            stale[(2 * rows[0] * strips + height) // (2 * height) :
                  (2 * rows[1] * strips + height) // (2 * height) + 1] = UNMADE  # fmt: skip

    def _renew(self, remember: bool = True) -> None:
        """Lay a new canvas square with the view."""
        old, new, width = self.canvas, Canvas(canvas_size(self.size)), self.size[1]
        top, left = _border(self.size)
        back = self.pose @ shift(-left, -top)
        rows, columns = old.marks.shape[1:]
        numbers = np.arange(rows * columns, dtype=np.float32).reshape(rows, columns)
        nearest = _in_blocks(numbers, back, new.packed.shape).astype(np.intp)
        new.marks[:] = old.marks.reshape(len(old.marks), -1).take(nearest, axis=1)
        new.clocks[:] = old.clocks.reshape(len(old.clocks), -1).take(nearest, axis=1)
        unseen = ~self._recall(old.packed, back, new, np.ones(nearest.shape, bool))
        new.marks[:, unseen] = new.clocks[:, unseen] = 0
        new.marks[PENDING][unseen] = OBSERVATIONS_TO_KNOW
        self.older = [(packed, way @ back) for packed, way in self.older]
        for packed, way in self.older:
            if _overlaps(way, packed.shape):
                found = self._recall(packed, way, new, unseen)
                new.marks[COUNT][found], new.marks[PENDING][found] = ESTABLISHED // 2, 0
                unseen &= ~found
        if remember:
            apart = [
                (packed, way)
                for packed, way in self.older
                if distance(way @ inverse(back), self.size) > 0.15 * width
            ]
            self.older = [(old.packed, back), *apart][:MOST_OLDER]
        new.repack()
        self.canvas = new
        self.place(shift(left, top))

    def _recall(self, packed: Packed, way: Homography, new: Canvas, wanted: NDArray) -> NDArray:
        """Copy in the `wanted` blocks that another canvas has seen, and say which those are."""
        seen = (packed[::2, ::2] < UNSEEN << 24).view(np.uint8)
        inner = cv2.erode(seen, np.ones((3, 3)), borderType=cv2.BORDER_CONSTANT, borderValue=0)
        found = wanted & (_in_blocks(inner, way, new.packed.shape) > 0)
        spend(self._tally, found.size, 12, 9, 2)
        if not found.any():
            return found
        left, top, width, height = (2 * side for side in cv2.boundingRect(found.view(np.uint8)))
        layers = _bytes(packed & ~np.uint32(UNKNOWN << 24))
        flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
        warped = cv2.warpPerspective(layers, way @ shift(left, top), (width, height), flags=flags)
        unpack(warped, top, left, found, new.mean)
        spend(self._tally, width * height, 70, 75, 16)
        return found


def _border(size: Size) -> Size:
    return size[0] // 16 * 2 + 2, size[1] // 8 * 2 + 2


def canvas_size(size: Size) -> Size:
    """For a camera that has moved."""
    top, left = _border(size)
    return size[0] + size[0] % 2 + 2 * top, size[1] + size[1] % 2 + 2 * left


def _band(top: int, bottom: int, number: int, count: int) -> tuple[int, int]:
    blocks = (bottom - top + 1) // 2
    first, last = blocks * number // count, blocks * (number + 1) // count
    return top + 2 * first, min(top + 2 * last, bottom)


def _bytes(packed: Packed) -> Picture:
    return packed.view(np.uint8).reshape(*packed.shape, 4)


def _in_blocks(blocks: NDArray, way: Homography, size: tuple[int, ...]) -> NDArray:
    """For each block of a canvas of `size`, the nearest of another's that `way` leads to, or 0."""
    flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
    return cv2.warpPerspective(
        blocks, HALF @ way @ DOUBLE, (size[1] // 2, size[0] // 2), flags=flags
    )


def _overlaps(way: Homography, size: tuple[int, ...]) -> bool:
    """Whether two canvases of this size share some of the scene, at much the same zoom."""
    points = np.array(corners(way, (size[0], size[1])))
    zoom = math.dist(points[0], points[3]) / math.hypot(*size)
    beside = (points.max(axis=0) < 0) | (points.min(axis=0) > size[::-1])
    return not beside.any() and 0.6 < zoom < 1.7

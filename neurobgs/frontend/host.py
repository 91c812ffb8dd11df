"""The host step that every back end shares: frame to planes, and log-odds to mask."""

from collections.abc import Mapping
from typing import Protocol

import cv2
import numpy as np
from numpy.typing import NDArray

from neurobgs.arrays import Picture, Planes, Size
from neurobgs.compiling import kernel
from neurobgs.errors import UserError
from neurobgs.frontend import retina
from neurobgs.frontend.background import estimator, snapshot
from neurobgs.frontend.background.estimator import Background
from neurobgs.frontend.background.trouble import WRONG_STATE
from neurobgs.frontend.operations import Operations, new_tally, spend

COLOURS = ("blue", "green", "red")
PLANES = (*COLOURS, "grey", *estimator.PLANES)
"""The dense planes. A model reads any of these, or else the retina's."""
LARGEST_SIDE = 16384


class Input(Protocol):
    """What a model asks of the host."""

    @property
    def planes(self) -> tuple[str, ...]: ...

    @property
    def size(self) -> int | Size: ...

    @property
    def gate(self) -> int: ...

    def working_size(self, frame: Size) -> Size: ...


class Host:
    """`state` is the background to start from, and `fps` turns its seconds into frames.

    `fps` and `hold_seconds` may be set at any time. `moving_camera` says that the model has learnt
    cameras that travel, so that one is no cause for a warning.
    """

    def __init__(
        self,
        preprocessing: Input,
        state: Mapping[str, NDArray] | None = None,
        fps: float | None = None,
        hold_seconds: float | None = None,
        moving_camera: bool = False,
    ) -> None:
        self._spiking = tuple(preprocessing.planes) == retina.PLANES
        self._names = retina.SOURCES if self._spiking else preprocessing.planes
        if unknown := [name for name in self._names if name not in PLANES]:
            raise UserError(
                f"There is no plane {unknown[0]!r}. Choose from {', '.join(PLANES)}; "
                f"or name just the retina's: {', '.join(retina.PLANES)}."
            )
        self.preprocessing, self.state, self.fps = preprocessing, state or {}, fps
        self.hold_seconds, self.moving_camera = hold_seconds, moving_camera
        self.uses_background = any(name in estimator.PLANES for name in self._names)
        self._tally = new_tally()
        self.reset()

    @property
    def operations(self) -> Operations:
        """All the work of `planes` so far, from the frame at the working size on."""
        return Operations(*self._tally.tolist())

    def reset(self) -> None:
        self.background: Background | None = None
        self.frame_size: Size | None = None

    def snapshot(self) -> dict[str, NDArray]:
        """A copy of all that has been learnt, from which `restore` carries on exactly."""
        if not (self.background and self.background.started):
            return {}
        return {"frame_size": np.array(self.frame_size, np.int64), **snapshot.take(self.background)}

    def restore(self, arrays: Mapping[str, NDArray]) -> None:
        """Carry on from a snapshot. A damaged one is refused, and nothing changes."""
        if not arrays:
            self.reset()
            return
        height, width = snapshot.checked(arrays, "frame_size", np.int64, (2,), 1, LARGEST_SIDE)
        frame_size = int(height), int(width)
        size = self.preprocessing.working_size(frame_size)
        snapshot.check_size(arrays, size if self.uses_background else None)
        background = self._new_background(size)
        snapshot.restore(background, arrays)
        self._start(frame_size, background)

    def working_frame(self, frame: Picture) -> Picture:
        """Planar BGR [3, h, w] at the working size. The buffer is reused."""
        frame = _checked(frame)
        if frame.shape[:2] != self.frame_size:
            unused_snapshot = self.background and self.background.resumed_scene is not None
            self._start(frame.shape[:2])
            if unused_snapshot and self.background:
                self.background.trouble = WRONG_STATE
        frame = _resized(frame, self._frame.shape[1:])
        if frame.ndim == 2:
            self._frame[:] = frame
        else:
            cv2.split(frame if frame.shape[2] == 3 else frame[..., :3], self._channels)
        return self._frame

    def planes(self, frame: Picture, learning_rate: float = -1) -> Planes:
        """The network's input. This advances the background, and the buffer is reused."""
        working = self.working_frame(frame)
        if background := self.background:
            background.fps, background.hold_seconds = self.fps, self.hold_seconds
            background.observe(working, learning_rate)
        _fill_colours(working, self._dense, self._colour_slots, self._tally)
        if not self._spiking:
            return self._dense
        blocks = retina.fire(self._dense, self._spikes, self.preprocessing.gate)
        size = working.shape[1:]
        spend(self._tally, 1, retina.operations(size, blocks), 0, 5 * working[0].size + 48 * blocks)
        return self._spikes

    def mask(self, margin: NDArray, size: Size, level: float = 0.0) -> Picture:
        """255 where the log-odds, enlarged to `size` so that edges are smooth, exceed `level`."""
        level = float(np.float32(level))  # So that whole and float32 logits tie alike.
        if margin.shape == size != (1, 1):  # OpenCV would take one pixel for a scalar.
            return cv2.compare(margin, level, cv2.CMP_GT)
        mask = np.empty(size, np.uint8)
        widened = cv2.resize(margin.astype(np.float32, copy=False), (size[1], len(margin)))
        _blend_rows_above(widened, np.float32(level), mask)
        return mask

    def _new_background(self, size: Size) -> Background:
        settings = self.fps, self.state, self.hold_seconds, self._names, self.moving_camera
        return Background(size, *settings, self._tally)

    def _start(self, frame_size: Size, background: Background | None = None) -> None:
        """As in OpenCV, a frame of another size starts afresh."""
        size, names = self.preprocessing.working_size(frame_size), self._names
        if self.uses_background:
            self.background = background or self._new_background(size)
            self._dense = self.background.planes
        else:
            self._dense = np.empty((len(names), *size), np.int8)
        self.frame_size = frame_size
        self._frame = np.empty((3, *size), np.uint8)
        self._channels = list(self._frame)
        self._spikes = np.empty((len(retina.PLANES) * self._spiking, *size), np.int8)
        self._colour_slots = np.array([names.index(n) if n in names else -1 for n in PLANES[:4]])


@kernel
def _fill_colours(frame: Picture, planes: Planes, slots: NDArray, tally: NDArray) -> None:
    """Blue, green, red and grey, less 128, each into the plane that its slot numbers, if any."""
    colours, out = frame.reshape(3, -1), planes.reshape(len(planes), -1)
    for c in range(3):
        if slots[c] >= 0:
            source, plane = colours[c], out[slots[c]]
            for i in range(len(plane)):
                plane[i] = source[i] ^ 128
            spend(tally, len(plane), 0, 0, 2)
    if slots[3] >= 0:
        blue, green, red, plane = colours[0], colours[1], colours[2], out[slots[3]]
        for i in range(len(plane)):
            plane[i] = _mean(_mean(blue[i], red[i]), green[i]) ^ 128
        spend(tally, len(plane), 4, 0, 4)


@kernel(inline="always")
def _mean(one: np.uint8, other: np.uint8) -> np.uint8:
    """A half goes to the even side."""
    total = np.int16(np.int16(one) + np.int16(other))
    return np.uint8(np.int16(total + ((total >> 1) & 1)) >> 1)


@kernel
def _blend_rows_above(rows: NDArray[np.float32], level: np.float32, mask: Picture) -> None:
    """The second half of a bilinear resize, thresholded at once: the floats are never stored."""
    for y in range(len(mask)):
        place = min(max((y + 0.5) * len(rows) / len(mask) - 0.5, 0.0), len(rows) - 1.0)
        upper, lower, out = rows[int(place)], rows[min(int(place) + 1, len(rows) - 1)], mask[y]
        share = np.float32(place - int(place))
        for x in range(len(out)):
            out[x] = 255 if upper[x] * (np.float32(1) - share) + lower[x] * share > level else 0


def _checked(frame: Picture) -> Picture:
    if not isinstance(frame, np.ndarray):
        raise UserError(f"A frame must be an array, not {type(frame).__name__}. Did reading fail?")
    if frame.dtype != np.uint8 or frame.shape[2:] not in ((), (1,), (3,), (4,)) or frame.ndim < 2:
        raise UserError(
            f"A frame must be uint8, height × width, grey or BGR; not {frame.dtype} {frame.shape}."
        )
    if not 0 < min(frame.shape[:2]) <= max(frame.shape[:2]) <= LARGEST_SIDE:
        raise UserError(f"A frame must be 1 to {LARGEST_SIDE} pixels a side, not {frame.shape}.")
    return frame[..., 0] if frame.shape[2:] == (1,) else frame


def _resized(frame: Picture, size: Size) -> Picture:
    """Halving by area is fast and removes the aliasing that one bilinear step would leave."""
    while frame.shape[0] >= 2 * size[0] and frame.shape[1] >= 2 * size[1]:
        frame = cv2.resize(frame, (frame.shape[1] // 2, frame.shape[0] // 2))
    return frame if frame.shape[:2] == size else cv2.resize(frame, size[::-1])

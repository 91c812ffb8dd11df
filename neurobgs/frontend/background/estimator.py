"""The causal estimate of the empty scene, and the planes that networks read from it.

For each frame it follows the camera, fits the light, compares the frame with the picture that it
then expects, and learns a little. It never sees a network's output, so training and inference get
the same planes.
"""

from collections.abc import Mapping, Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from neurobgs.arrays import DEFAULT_FPS, Picture, Planes, Size
from neurobgs.frontend.background import scene
from neurobgs.frontend.background.canvas import ESTABLISHED, Canvas
from neurobgs.frontend.background.learning import SURPRISING
from neurobgs.frontend.background.panorama import Panorama
from neurobgs.frontend.background.pixels import DEVIATION
from neurobgs.frontend.background.scene_model import SceneModel
from neurobgs.frontend.background.stored import State, stored_canvas
from neurobgs.frontend.background.trouble import (
    MOVING_CAMERA,
    WRONG_SCENE,
    WRONG_STATE,
    Recognition,
    Travel,
)
from neurobgs.frontend.operations import Tally, new_tally

CHANGES = "blue_change", "green_change", "red_change"
PLANES = (*CHANGES, "deviation", "surprise", "brightness", "contrast", "earlier", "unknown")
STATE_BYTES_PER_PIXEL = 25
"""What a fixed camera keeps from frame to frame: 16 of canvas, 4 of view and 5 of expected."""
HOLD_SECONDS = 120.0


class Background:
    """`trouble` becomes a sentence for the user once the footage proves not to suit the model."""

    def __init__(
        self,
        size: Size,
        fps: float | None = None,
        state: Mapping[str, NDArray] | None = None,
        hold_seconds: float | None = None,
        planes: Sequence[str] = PLANES,
        moving_camera: bool = False,
        tally: Tally | None = None,
    ) -> None:
        """`planes` names the planes to give, in order. Those not in PLANES are the caller's."""
        self.fps, self.hold_seconds = fps, hold_seconds
        self.trouble: str | None = None
        self.model = model = SceneModel(size, new_tally() if tally is None else tally)
        self.started = bool(state)
        names = [*planes, *(name for name in PLANES if name not in planes)]
        self._all = np.zeros((len(names), *size), np.int8)
        self.planes, self.surprise = self._all[: len(planes)], self._all[names.index("surprise")]
        self._slots = np.array([names.index(name) for name in PLANES])
        for number, name in enumerate(PLANES):
            if name not in (*planes, *CHANGES, "surprise"):
                self._slots[number] = -1
        self.stored_scene: Recognition | None = None
        self.resumed_scene: Recognition | None = None
        """Of a stored or resumed background, until the footage is known to show it or not."""
        fixed = not moving_camera and np.all((state or {}).get("fixed", True))
        self._travel = Travel(model.follower) if fixed else None
        if state:
            model.take(Panorama(stored_canvas(state, size), size, model.tally))
            if fixed:
                self.stored_scene = Recognition(scene.thumbnail(self.state()["image"]))

    def observe(self, frame: Picture, learning_rate: float = -1) -> Planes:
        """The planes of a planar BGR frame, in a buffer that the next call overwrites.

        As in OpenCV, a negative `learning_rate` is automatic, 0 learns nothing, 1 starts again from
        this frame, and one between blends that much of the frame in everywhere.
        """
        model, fps = self.model, self.fps or DEFAULT_FPS
        seconds = 1 / fps
        if not self.started or learning_rate >= 1:
            model.start(frame, trusted=learning_rate >= 1)
            self.started, self.stored_scene = True, None
        fit = model.explain(frame, seconds, may_restart=learning_rate < 0)
        if scene.is_blank(fit):
            model.light.show_nothing(self._all, self._slots)
            return self.planes
        if (self.stored_scene or self.resumed_scene) and learning_rate < 0:
            self._recognise(frame, seconds)
        if self._travel and self._travel.travelling(frame, fit, model.light.floor, seconds):
            self.trouble, self._travel = self.trouble or MOVING_CAMERA, None
        view, moving = model.panorama.view, not model.panorama.origin
        model.light.show(frame, view, moving, self._all, self._slots)
        if learning_rate < 0:
            hold = HOLD_SECONDS if self.hold_seconds is None else self.hold_seconds
            model.learn(frame, self.surprise, fps, hold)
        elif 0 < learning_rate < 1:
            self._blend(frame, learning_rate)
        return self.planes

    def state(self) -> State:
        """The background under the present light, as a model stores it."""
        expected = self.model.light.picture(self.model.panorama.view)
        return {"image": expected[:3], "deviation": expected[DEVIATION]}

    def image(self) -> Picture:
        return np.ascontiguousarray(self.state()["image"].transpose(1, 2, 0))

    def blobs(self) -> NDArray:
        """1 where most of a pixel's neighbours were surprising in the last frame."""
        return cv2.medianBlur((self.surprise >= SURPRISING).view(np.uint8), 3)

    def _recognise(self, frame: Picture, seconds: float) -> None:
        """A pan may start anywhere, so a camera that moves is not asked to show the same view."""
        if self.stored_scene and (same := self.stored_scene.verdict(frame, seconds)) is not None:
            self.stored_scene = None
            if not (same or self.model.follower.moving):
                self.trouble = WRONG_SCENE
                self.model.start(frame)
        if self.resumed_scene and (same := self.resumed_scene.verdict(frame, seconds)) is not None:
            self.resumed_scene, self.trouble = None, self.trouble if same else WRONG_STATE

    def _blend(self, frame: Picture, share: float) -> None:
        model = self.model
        if not model.panorama.origin:
            state = self.state()
            canvas = Canvas.of(state["image"], state["deviation"], ESTABLISHED)
            model.take(Panorama(canvas, model.size, model.tally))
        model.panorama.blend(frame, model.light, share)

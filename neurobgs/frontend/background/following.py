"""When to look for the camera's motion, and what to do with it.

A still camera is tracked only when the picture's texture stops fitting. A moving one is tracked in
every frame, until it has stayed put for SETTLE_SECONDS.
"""

from neurobgs.arrays import Picture, Size
from neurobgs.frontend.background.camera import STILL, Motion, Tracker, distance
from neurobgs.frontend.background.panorama import Panorama
from neurobgs.frontend.operations import Tally

SETTLE_SECONDS = 1.0
SUSPICIOUS = 0.15
"""A share of the textured cells."""
LEAST_MOVE, LEAST_DRIFT = 0.4, 0.8
"""Pixels: to count as moving, and to go on counting so."""


class Follower:
    def __init__(self, size: Size, tally: Tally) -> None:
        self._size, self.tracker = size, Tracker(size, tally)
        self.reset()

    def reset(self) -> None:
        self.still = SETTLE_SECONDS
        """Seconds since the camera moved."""
        self.excused = 0.0
        """The share of disturbed cells that is known not to come from the camera."""
        self.last = self.guess = self.drift = STILL
        """The last frame's motion, the next one's if it is steady, and all of it over `still`."""

    @property
    def moving(self) -> bool:
        return self.still < SETTLE_SECONDS

    def suspects(self, disturbed: float, due: bool) -> bool:
        """Whether to track a still camera: at once if more is disturbed, else when it is `due`."""
        suspect = disturbed > (0 if due else self.excused) + SUSPICIOUS
        self.excused = disturbed if suspect else min(self.excused + 0.01, disturbed)
        return suspect

    def follow(
        self, panorama: Panorama, known: Picture, frame: Picture, floor: float, seconds: float
    ) -> bool:
        """Move the view by how the green of `frame` lies on `known`. False if it stays as it is."""
        # A stretch could pass off a river between still banks as the camera's motion.
        motion = self.tracker.motion(known, frame, self.guess, floor, rigid=not self.moving)
        moved = distance(motion.homography, self._size)
        if not (self.moving or (motion.is_clear and moved > LEAST_MOVE)):
            return False
        if motion.is_found:
            if motion.unmoved >= 0.8 * motion.agreeing and moved > LEAST_MOVE:
                # The fit has bent to a few patches, where most say that nothing moved.
                motion, moved = motion._replace(homography=STILL), 0.0
            self._note(motion, moved, seconds)
            panorama.move(motion.homography)
        else:
            self.still, self.guess = self.still + seconds / 2, STILL
            panorama.fetch(0, self._size[0])
        if not self.moving:
            self.reset()
            panorama.settle()
        return True

    def _note(self, motion: Motion, moved: float, seconds: float) -> None:
        step = motion.homography
        self.drift = step @ self.drift
        if not self.moving or distance(self.drift, self._size) > LEAST_DRIFT:
            self.drift, self.still = STILL, 0.0
        else:
            self.still += seconds
        steady = sum(abs(step.item(at) - self.last.item(at)) for at in (2, 5)) < moved + 1
        self.last, self.guess = step, step if steady else STILL

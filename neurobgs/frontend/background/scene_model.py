"""The background model: what has been learnt of the empty scene, and how each frame changes it."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from neurobgs.arrays import Picture, Planes, Size
from neurobgs.frontend.background import ghosts, scene
from neurobgs.frontend.background.canvas import ESTABLISHED, TRUSTED, Canvas
from neurobgs.frontend.background.cells import USUAL
from neurobgs.frontend.background.following import Follower
from neurobgs.frontend.background.light import Fit, Light
from neurobgs.frontend.background.panorama import Panorama
from neurobgs.frontend.background.pixels import FLOOR, UNMADE
from neurobgs.frontend.operations import Tally, spend

CYCLE_SECONDS = 0.2
"""Each frame watches one band of rows, and all have had their turn in this time."""
SETTLED_SECONDS, PARTS = 3.0, 3
"""After this long a still camera's band is learnt in parts, one at each of its turns."""
MEMORY_SECONDS = 6.0
NOISE_SECONDS = 0.3
WARM_UP_FRAMES = 12
"""After a start, this many frames are learnt from whole."""
FROZEN_SECONDS = 0.5
GRACE_SECONDS = 1.0


@dataclass
class Progress:
    """The numbers that carry over from frame to frame. Times are in seconds."""

    frames: int = 0
    """Learnt from since the last start."""
    band: int = 0
    checksum: int = 0
    frozen: float = 0.0
    """How long the checksum has been the same."""
    misfit: float = 0.0
    lost: float = 0.0
    """How long the scene has been lost, or lit too unevenly."""
    grace: float = 0.0
    """Time left for the noise to settle after a change of the overall light."""


class SceneModel:
    def __init__(self, size: Size, tally: Tally) -> None:
        self.size, self.tally = size, tally
        self.light, self.follower = Light(size, tally), Follower(size, tally)
        self.progress = Progress()
        self.panorama = Panorama(Canvas(size), size, tally)
        self.former: Panorama | None = None
        """The background from before the last restart."""

    def start(self, frame: Picture, trusted: bool = False) -> None:
        """Begin afresh from a frame. Its fine texture is taken for what may flicker or sway."""
        rough = cv2.blur(cv2.absdiff(frame[1], cv2.medianBlur(frame[1], 5)), (7, 7))
        spread = float(cv2.meanStdDev(frame[1])[1][0, 0])
        deviation = cv2.convertScaleAbs(rough, alpha=4, beta=min(max(spread / 5, 2), FLOOR))
        canvas = Canvas.of(frame, deviation, 2 * ESTABLISHED if trusted else 1)
        canvas.marks[TRUSTED] = trusted
        spend(self.tally, rough.size, 240, 3, 30)
        self.take(Panorama(canvas, self.size, self.tally), 0)
        self.light.survey(frame, self.panorama.view)

    def take(self, panorama: Panorama, frames: int = WARM_UP_FRAMES) -> None:
        self.panorama, self.progress = panorama, Progress(frames)
        if not panorama.origin:
            panorama.settle()
        self.follower.reset()
        self.light.reset(panorama.view)

    def explain(self, frame: Picture, seconds: float, may_restart: bool) -> Fit:
        """Fit the camera and the light to a frame."""
        progress, light, was_moving = self.progress, self.light, self.follower.moving
        fit = self._locate(frame, seconds)
        progress.frozen = progress.frozen + seconds if fit.checksum == progress.checksum else 0.0
        progress.checksum = fit.checksum
        if scene.is_blank(fit):
            return fit
        if fit.missed > 0.03 * fit.usable or progress.band == 0:
            fit = light.follow(self.panorama.view, fit)
        misfit = scene.misfit(fit)
        sudden = misfit > progress.misfit + 0.35 and not was_moving
        progress.grace = max(progress.grace - seconds, 0.0)
        progress.misfit = 0.0 if progress.grace else misfit
        if scene.lost_or_gained_colour(fit):
            if may_restart and not self._go_back(frame, 0.7):
                self._restart(frame, fit)
        elif misfit > 0.5:
            self._recover(frame, fit, sudden, seconds, may_restart)
        else:
            progress.lost = 0.0
        return fit

    def learn(self, frame: Picture, surprise: Planes, fps: float, hold_seconds: float) -> None:
        """From the frame just explained. A frozen stream only passes the time."""
        progress, light, panorama = self.progress, self.light, self.panorama
        bands = max(round(CYCLE_SECONDS * fps), 1) if progress.frames >= WARM_UP_FRAMES else 1
        seconds, band, slowest = bands / fps, progress.band % bands, 0.0
        settled = progress.frames >= SETTLED_SECONDS * fps and panorama.origin
        parts = PARTS if settled and bands > 1 else 1
        if progress.frames and progress.frozen <= FROZEN_SECONDS:
            light.measure_noise(frame, panorama.view, min(1 / (NOISE_SECONDS * fps), 0.7))
            slowest = min(parts * seconds / MEMORY_SECONDS, 0.25)
        part = progress.frames // bands % parts, parts
        panorama.learn(frame, surprise, light, (band, bands), part, seconds, slowest)
        progress.frames += 1
        progress.band = (band + 1) % bands
        if progress.band == 0:
            marks, clocks = panorama.canvas.marks, panorama.canvas.clocks
            ghosts.heal(marks, clocks, seconds, float(hold_seconds), light.floor, self.tally)
            if not 0.5 < light.overall < 2:
                slopes = light.gains.mean(axis=(1, 2))
                local = light.gains / slopes[:, None, None]
                self._relight(slopes, np.zeros(3), light.noise)
                light.gains[:] = local.clip(1 / 32, 15)

    def _locate(self, frame: Picture, seconds: float) -> Fit:
        light, follower, panorama, fit = self.light, self.follower, self.panorama, None
        if not follower.moving:
            fit = light.survey(frame, panorama.view)
            if not follower.suspects(scene.disturbed(fit), self.progress.band == 0):
                return fit
            light.relight(frame, panorama.view)
        if follower.follow(panorama, light.expected[1], frame[1], light.floor, seconds) or not fit:
            light.stale[:] = UNMADE
            return light.survey(frame, panorama.view)
        return fit

    def _recover(
        self, frame: Picture, fit: Fit, sudden: bool, seconds: float, may_restart: bool
    ) -> None:
        """Most of the frame is wrong: try another light, then the former background, then a start.

        What comes over the picture gradually is an object, and stays one while any scene shows.
        """
        progress, light = self.progress, self.light
        if may_restart and progress.frames < WARM_UP_FRAMES and fit.near < 0.25 * fit.usable:
            self.start(frame)
            return
        if progress.grace:
            return
        due = sudden or progress.band == 0
        if due and fit.near < 0.75 * fit.usable:
            spend(self.tally, light.gains.size, 50, 20, 32)
            if line := scene.overall_light(*light.colours()):
                # The camera's noise does not dim with the scene.
                quiet = float(np.quantile(light.cells[USUAL], 0.25)) * max(1 - line[0][1], 0)
                self._relight(*line, light.noise + quiet)
                light.follow(self.panorama.view, light.survey(frame, self.panorama.view))
                progress.grace = GRACE_SECONDS
        if progress.grace or not may_restart:
            return
        if due and self._go_back(frame, min(0.5, progress.misfit - 0.2)):
            return
        lost, relit = scene.is_lost(fit), scene.is_relit(fit)
        progress.lost = progress.lost + seconds if lost or relit else 0.0
        unsure = relit or progress.frames < WARM_UP_FRAMES or self.follower.moving
        patience = 0.3 if unsure else 3.0 if fit.near < 0.05 * fit.usable else np.inf
        if lost and sudden and scene.same_layout(*light.colours()):
            progress.grace = GRACE_SECONDS  # More noise, perhaps: look again later.
        elif (lost and sudden) or progress.lost >= patience:
            self._restart(frame, fit)

    def _restart(self, frame: Picture, fit: Fit) -> None:
        if self.progress.frames >= WARM_UP_FRAMES and fit.known_spread > scene.BLANK:
            self.former = self.panorama
        self.start(frame)

    def _go_back(self, frame: Picture, most_misfit: float) -> bool:
        """Change places with the former background, if it fits the frame."""
        if not self.former:
            return False
        trial, view = Light(self.size, self.tally), self.former.view
        trial.reset(view)
        fit = trial.follow(view, trial.survey(frame, view))
        if scene.misfit(fit) > most_misfit or scene.lost_or_gained_colour(fit):
            return False
        former, self.former = self.former, self.panorama
        self.take(former)
        self.light.follow(former.view, self.light.survey(frame, former.view))
        return True

    def _relight(self, slopes: NDArray, offsets: NDArray, noise: float) -> None:
        """Make a change of the overall light part of the background."""
        self.panorama.relight(slopes, offsets, noise)
        self.light.reset(self.panorama.view)

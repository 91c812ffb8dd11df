"""What a model has to beat: OpenCV's subtractors, cleaned up, and copying a training mask."""

from bisect import bisect_left
from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from neurobgs.datasets.clip import Clip

BASELINES = {"MOG2": cv2.createBackgroundSubtractorMOG2, "KNN": cv2.createBackgroundSubtractorKNN}
_CLEANING_SIDE = 5


class Baseline:
    """One of `BASELINES` at OpenCV's defaults; then no shadows, a median filter and a closing."""

    def __init__(self, name: str) -> None:
        self._subtractor = BASELINES[name]()
        self._disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (_CLEANING_SIDE,) * 2)

    def apply(self, image: NDArray[np.uint8]) -> NDArray:
        """A 0/255 mask. Make a new baseline for each clip."""
        _, foreground = cv2.threshold(self._subtractor.apply(image), 254, 255, cv2.THRESH_BINARY)
        smooth = cv2.medianBlur(foreground, _CLEANING_SIDE)
        return cv2.morphologyEx(smooth, cv2.MORPH_CLOSE, self._disc)


def nearest_training_mask(clip: Clip, trained: Sequence[int], index: int) -> NDArray[np.bool_]:
    """The control for a random split: the label of the closest frame of `trained`, in order."""
    after = bisect_left(trained, index)
    neighbours = trained[max(after - 1, 0) : after + 1]
    return clip.label(min(neighbours, key=lambda other: abs(other - index))) == 1

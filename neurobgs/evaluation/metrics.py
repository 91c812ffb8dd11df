"""Pixel counts, and the ratios made from them. A ratio of nothing to nothing is `None`."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

METRICS = {
    "recall": "Recall",
    "specificity": "Specificity",
    "fpr": "FPR",
    "fnr": "FNR",
    "pwc": "PWC",
    "precision": "Precision",
    "f_measure": "F-measure",
    "foreground_iou": "Fg IoU",
    "background_iou": "Bg IoU",
}
"""The ratios of `Counts`, with their headings. The first seven are CDnet's."""


def _ratio(part: int, whole: int) -> float | None:
    return part / whole if whole else None


def mean(values: Iterable[float | None]) -> float | None:
    """The mean of the values that are defined."""
    defined = [value for value in values if value is not None]
    return sum(defined) / len(defined) if defined else None


@dataclass(frozen=True)
class Counts:
    tp: int = 0
    fp: int = 0
    fn: int = 0
    tn: int = 0

    @classmethod
    def of(cls, mask: NDArray, label: NDArray) -> "Counts":
        """`mask` is foreground where it is not 0; `label` counts only where it is 0 or 1."""
        found, foreground, background = mask != 0, label == 1, label == 0
        tp, fp, positives, negatives = (
            int(np.count_nonzero(pixels))
            for pixels in (found & foreground, found & background, foreground, background)
        )
        return cls(tp, fp, positives - tp, negatives - fp)

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(
            self.tp + other.tp, self.fp + other.fp, self.fn + other.fn, self.tn + other.tn
        )

    @property
    def recall(self) -> float | None:
        return _ratio(self.tp, self.tp + self.fn)

    @property
    def specificity(self) -> float | None:
        return _ratio(self.tn, self.tn + self.fp)

    @property
    def fpr(self) -> float | None:
        return _ratio(self.fp, self.tn + self.fp)

    @property
    def fnr(self) -> float | None:
        return _ratio(self.fn, self.tp + self.fn)

    @property
    def pwc(self) -> float | None:
        """The percentage of wrong classifications."""
        return _ratio(100 * (self.fp + self.fn), self.tp + self.fp + self.fn + self.tn)

    @property
    def precision(self) -> float | None:
        return _ratio(self.tp, self.tp + self.fp)

    @property
    def f_measure(self) -> float | None:
        """2PR / (P + R), in the form that gives 0 for finding nothing of what is there."""
        return _ratio(2 * self.tp, 2 * self.tp + self.fp + self.fn)

    @property
    def foreground_iou(self) -> float | None:
        return _ratio(self.tp, self.tp + self.fp + self.fn)

    @property
    def background_iou(self) -> float | None:
        return _ratio(self.tn, self.tn + self.fp + self.fn)

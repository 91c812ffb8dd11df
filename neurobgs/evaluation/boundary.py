"""DAVIS's boundary F-measure."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

TOLERANCE = 0.008
"""Of the frame's diagonal."""


def boundary_f(mask: NDArray[np.bool_], truth: NDArray[np.bool_]) -> float:
    found, wanted = _boundary(mask), _boundary(truth)
    if not found.any() or not wanted.any():
        return float(found.any() == wanted.any())
    radius = math.ceil(TOLERANCE * math.hypot(*mask.shape))
    precision, recall = _share_near(found, wanted, radius), _share_near(wanted, found, radius)
    return 2 * precision * recall / (precision + recall) if precision + recall else 0.0


def _boundary(region: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Pixels that differ from the one to their right, below, or both."""
    padded = np.pad(region, ((0, 1), (0, 1)), mode="edge")
    return (region ^ padded[:-1, 1:]) | (region ^ padded[1:, :-1]) | (region ^ padded[1:, 1:])


def _share_near(points: NDArray[np.bool_], others: NDArray[np.bool_], radius: int) -> float:
    offsets = np.arange(-radius, radius + 1) ** 2
    disc = (offsets[:, None] + offsets <= radius**2).astype(np.uint8)
    return float(cv2.dilate(others.view(np.uint8), disc)[points].mean())

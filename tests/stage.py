"""Simple footage whose truth is known, for the tests of the background and the built-in model."""

import cv2
import numpy as np

HEIGHT, WIDTH = 120, 160


def room(seed=0, size=(HEIGHT, WIDTH)):
    """A grainy wall with boxes on it, as float BGR."""
    rng = np.random.default_rng(seed)
    picture = np.full((*size, 3), rng.uniform(110, 150, 3), np.float32)
    scale = size[0] / HEIGHT
    for _ in range(40):
        corner = rng.uniform(-0.1, 1, 2) * size[::-1]
        far = corner + rng.uniform(4, 30, 2) * scale
        paint = rng.uniform(80, 180) + rng.normal(0, 12, 3)
        cv2.rectangle(picture, corner.astype(int), far.astype(int), paint.tolist(), -1)
    return cv2.GaussianBlur(picture + rng.normal(0, 6, (*size, 1)).astype(np.float32), (3, 3), 0)


def with_person(picture, x, y=60, height=56):
    """The picture with a figure centred on (x, y), and the figure's mask."""
    parts, unit = np.zeros(picture.shape[:2], np.uint8), height / 14

    def at(across, down):
        return round(x + across * unit), round(y + down * unit)

    cv2.rectangle(parts, at(-1.6, 1), at(1.6, 7), 1, -1)
    cv2.rectangle(parts, at(-2.2, -4.6), at(2.2, 1), 2, -1)
    cv2.circle(parts, at(0, -5.7), round(1.3 * unit), 3, -1)
    clothes = np.array([(0, 0, 0), (70, 35, 25), (40, 45, 215), (30, 40, 55)], np.float32)
    painted, mask = picture.copy(), parts > 0
    painted[mask] = clothes[parts[mask]]
    return painted, mask


def filmed(picture, time):
    """A uint8 frame with sensor noise."""
    noise = np.random.default_rng(time).standard_normal(picture.shape, np.float32)
    return np.clip(picture + 1.5 * noise, 0, 255).round().astype(np.uint8)


def moved(picture, dx=0.0, dy=0.0, degrees=0.0, zoom=1.0):
    """As seen after the camera has moved."""
    height, width = picture.shape[:2]
    matrix = cv2.getRotationMatrix2D((width / 2, height / 2), degrees, zoom)
    matrix[:, 2] += dx, dy
    return cv2.warpAffine(picture, matrix, (width, height), borderMode=cv2.BORDER_REFLECT)


def infrared(picture):
    """Grey, with other things bright than in daylight, and lit from the camera."""
    height, width = picture.shape[:2]
    grey = picture @ np.array([-0.8, 0.3, 1.4], np.float32)
    beam = np.outer(np.hanning(height + 80)[40:-40], np.hanning(width + 80)[40:-40])
    return np.dstack([grey * (0.3 + beam)] * 3).astype(np.float32)


def planar(frame):
    return np.ascontiguousarray(frame.transpose(2, 0, 1))

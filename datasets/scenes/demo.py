"""A small labelled street scene, written in CDnet's layout."""

import os
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

FRAMES, HEIGHT, WIDTH = 200, 120, 160
HORIZON = 52
SHADOW_LABEL = 50


def write_demo_clip(folder: str | os.PathLike[str], seed: int = 0) -> Path:
    """People and cars with shadows pass swaying trees while the light changes."""
    root, rng = Path(folder), np.random.default_rng(seed)
    for part in ("input", "groundtruth"):
        (root / part).mkdir(parents=True, exist_ok=True)
    street = _street(rng)
    rows, columns = np.mgrid[:HEIGHT, :WIDTH].astype(np.float32)
    reach = np.clip((HORIZON - rows) / 12, 0, 2)
    lanes = np.linspace(HORIZON + 14, HEIGHT - 6, 5)
    starts, speeds = rng.uniform(0, 260, 5), rng.uniform(1.2, 2.8, 5) * [1, -1, 1, -1, 1]
    colours = rng.integers(0, 256, (5, 8, 2, 3))
    for index in range(FRAMES):
        sway = reach * np.sin(index / 3 + columns / 17)
        image = cv2.remap(street, columns + sway, rows, cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT)
        label = np.zeros((HEIGHT, WIDTH), np.uint8)
        for lane, ground in enumerate(lanes):
            lap, x = divmod(starts[lane] + speeds[lane] * index, 260)
            parts = (_car if lane % 2 else _person)(index).astype(np.float32)
            _draw(image, label, parts, colours[lane, int(lap) % 8], x - 60, ground)
        light = 1 + 0.15 * np.sin(index / 35)
        noisy = image * light + rng.normal(0, 2, image.shape)
        cv2.imwrite(str(root / f"input/in{index + 1:06d}.jpg"), noisy.clip(0, 255).astype(np.uint8))
        cv2.imwrite(str(root / f"groundtruth/gt{index + 1:06d}.png"), label)
    cv2.imwrite(str(root / "ROI.bmp"), np.full((HEIGHT, WIDTH), 255, np.uint8))
    (root / "temporalROI.txt").write_text(f"1 {FRAMES}\n")
    return root


def _street(rng: np.random.Generator) -> NDArray[np.float32]:
    def grain(cell: int) -> NDArray:
        coarse = rng.normal(0, 1, (HEIGHT // cell, WIDTH // cell))
        return cv2.resize(coarse, (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC)[..., None]

    image = np.array([128.0, 130, 134]) + 4 * grain(2) + 6 * grain(20)
    trees = np.array([55.0, 115, 70]) * (1 + 0.25 * grain(3))
    image[:HORIZON] = np.where(grain(14) > 0.7, [215, 190, 160], trees)[:HORIZON]
    for x in range(4, WIDTH, 28):
        image[88:90, x : x + 14] = 205
    return image.astype(np.float32)


def _person(index: int) -> NDArray[np.uint8]:
    """Which of two colours each pixel has, 0 for none."""
    parts = np.zeros((36, 24), np.uint8)
    stride = round(7 * np.sin(index / 2.5))
    for foot in (12 - stride, 12 + stride):
        cv2.line(parts, (12, 20), (foot, 34), 2, 3)
    cv2.ellipse(parts, (12, 15), (5, 8), 0, 0, 360, 1, -1)
    cv2.circle(parts, (12, 4), 3, 2, -1)
    return parts


def _car(index: int) -> NDArray[np.uint8]:
    parts = np.zeros((22, 48), np.uint8)
    cv2.fillPoly(parts, [np.array([(9, 8), (15, 0), (33, 0), (40, 8)])], 2)
    parts[8:18] = 1
    for wheel in (10, 37):
        cv2.circle(parts, (wheel, 17), 4, 2, -1)
    return parts


def _draw(
    image: NDArray, label: NDArray, parts: NDArray, colours: NDArray, x: float, ground: float
) -> None:
    def placed(shear: float, squash: float) -> NDArray:
        tall = len(parts)
        matrix = np.array([[1, -shear, x + shear * tall], [0, squash, ground - squash * tall]])
        return cv2.warpAffine(parts, matrix, (WIDTH, HEIGHT), flags=cv2.INTER_NEAREST)

    shadow, body = (placed(0.7, -0.3) > 0) & (label == 0), placed(0, 1).astype(int)
    image[shadow] *= 0.6
    label[shadow] = SHADOW_LABEL
    image[body > 0] = colours[body[body > 0] - 1]
    label[body > 0] = 255

"""Batches of crops, drawn toward the foreground and the places the network gets wrong."""

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from neurobgs.datasets.clip import IGNORE
from neurobgs.training.examples import Examples
from neurobgs.training.recipe import Section

CELL = 16


class Batches(Section, frozen=True, kw_only=True):
    size: int = 8
    crop: int = 0
    """A crop's side; 0 for whole frames."""
    foreground: float = 0.0
    """The share of crops that are placed on an object's outline."""
    hard: float = 0.0
    """The share placed where the network was last wrong."""
    flip: bool = False
    zoom: float = 1.0
    """Half the crops are enlarged or reduced, by up to this factor."""
    contrast: float = 1.0
    """Each crop's planes are multiplied or divided by up to this factor."""

    def __post_init__(self) -> None:
        self.require(1, 4096, "size")
        self.require(0, 4096, "crop")
        self.require(0, 1, "foreground")
        self.require(0, 1 - self.foreground + 1e-9, "hard")
        self.require(1, 4, "zoom", "contrast")


class Crops(nn.Module):
    """A module so that `mistakes`, the wrong pixels last seen in each cell, is checkpointed."""

    mistakes: Tensor

    def __init__(self, examples: Examples, batches: Batches, multiple: int) -> None:
        super().__init__()
        self.examples, self.batches = examples, batches
        sizes = np.array([label.shape for label in examples.labels])
        self.sizes = sizes
        size = np.minimum(sizes.max(0), batches.crop or np.inf).astype(int)
        self.size = size + -size % multiple
        self.grid = (len(examples), *(-(-sizes.max(0) // CELL)))
        scored, outline = np.zeros((2, *self.grid), np.float32)
        for index, label in enumerate(examples.labels):
            scored[index] = self._cells(label != IGNORE) > 0
            share = self._cells(label == 1)
            outline[index] = np.where(share == 1, 0.25, share > 0)
        self.scored, self.outline = np.cumsum(scored, dtype=float), np.cumsum(outline, dtype=float)
        self.register_buffer("mistakes", torch.zeros(self.grid))
        self.places: list[tuple[int, np.ndarray, np.ndarray]] = []

    def _cells(self, pixels: np.ndarray) -> np.ndarray:
        _, rows, columns = self.grid
        padded = np.zeros((rows * CELL, columns * CELL), np.float32)
        padded[: pixels.shape[0], : pixels.shape[1]] = pixels
        return cv2.resize(padded, (columns, rows), interpolation=cv2.INTER_AREA)

    def draw(self, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        """Float planes [N, C, H, W] and labels [N, H, W]."""
        batches, (height, width) = self.batches, self.size
        planes = np.zeros((batches.size, len(self.examples.planes[0]), height, width), np.int8)
        labels = np.full((batches.size, height, width), IGNORE, np.uint8)
        self.places = []
        for slot, (index, *cell) in enumerate(self._cells_to_visit(rng)):
            zoom = batches.zoom ** rng.uniform(-1, 1) if rng.random() < 0.5 else 1.0
            spot = (np.array(cell) + rng.random(2)) * CELL
            corner = spot - rng.uniform(0.2, 0.8, 2) * self.size / zoom
            corner = np.clip(corner, 0, np.maximum(self.sizes[index] - self.size / zoom, 0)).round()
            rows, columns = (
                lines[lines < limit]
                for start, length, limit in zip(corner, self.size, self.sizes[index], strict=True)
                for lines in [(start + (np.arange(length) + 0.5) / zoom).astype(int)]
            )
            if batches.flip and rng.random() < 0.5:
                columns = columns[::-1]
            filled = np.s_[: len(rows), : len(columns)]
            planes[slot, :, *filled] = self.examples.planes[index].take(rows, 1).take(columns, 2)
            labels[slot, *filled] = self.examples.labels[index].take(rows, 0).take(columns, 1)
            self.places.append((index, rows, columns))
        device = self.mistakes.device
        inputs = torch.from_numpy(planes).to(
            device, torch.float32, memory_format=torch.channels_last
        )
        if batches.contrast > 1:
            gains = batches.contrast ** rng.uniform(-1, 1, (batches.size, 1, 1, 1))
            inputs.mul_(torch.from_numpy(gains).to(inputs)).round_().clamp_(-128, 127)
        return inputs, torch.from_numpy(labels).to(device)

    def _cells_to_visit(self, rng: np.random.Generator) -> np.ndarray:
        batches = self.batches
        mistakes = self.mistakes.view(-1)
        wrong = mistakes.nonzero().view(-1)
        kinds = rng.choice(3, batches.size, p=_shares(batches.foreground, batches.hard))
        cells = _sample(self.scored, rng, batches.size)
        if self.outline[-1]:
            cells[kinds == 0] = _sample(self.outline, rng, batches.size)[kinds == 0]
        if len(wrong):
            picks = _sample(mistakes[wrong].sqrt().cumsum(0).cpu().numpy(), rng, batches.size)
            cells[kinds == 1] = wrong.cpu().numpy()[picks][kinds == 1]
        return np.transpose(np.unravel_index(cells, self.grid))

    def review(self, margin: Tensor, labels: Tensor) -> None:
        """Note where the last batch's log-odds [N, H, W] were wrong."""
        if not self.batches.hard:
            return
        wrong = ((margin > 0) != labels) & (labels != IGNORE)
        for crop, (index, rows, columns) in zip(wrong.cpu().numpy(), self.places, strict=True):
            top, left = rows.min() // CELL, columns.min() // CELL
            seen = np.zeros(
                (rows.max() // CELL + 1 - top, columns.max() // CELL + 1 - left), np.float32
            )
            y, x = np.divmod(np.flatnonzero(crop), crop.shape[1])
            np.add.at(seen, (rows[y] // CELL - top, columns[x] // CELL - left), 1)
            self.mistakes[index, top : top + len(seen), left : left + seen.shape[1]] = (
                torch.from_numpy(seen)
            )


def _shares(foreground: float, hard: float) -> list[float]:
    return [foreground, hard, max(0.0, 1 - foreground - hard)]


def _sample(cumulative: np.ndarray, rng: np.random.Generator, count: int) -> np.ndarray:
    return np.searchsorted(cumulative, (1 - rng.random(count)) * cumulative[-1])

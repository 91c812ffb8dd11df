"""Batches of crops, drawn toward the foreground and the places the network gets wrong."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from neurobgs.arrays import Planes
from neurobgs.compiling import kernel
from neurobgs.datasets.clip import IGNORE
from neurobgs.frontend import retina
from neurobgs.frontend.host import COLOURS
from neurobgs.sections import Section
from neurobgs.training.disturbances import Crop
from neurobgs.training.examples import Examples

CELL = 16
DISTURBED_SHARE = 0.2
FORGETTING_SHARE = 0.1
MOST_STREAKS = 0.006
"""For each pixel."""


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
    """Each crop's colours and changes are multiplied or divided by up to this factor."""
    noise: float = 0.0
    """A fifth of the crops get Gaussian noise, with a deviation of up to this many levels."""
    stale: float = 0.0
    """The share whose change is taken from the background of another moment of the video."""
    ghosts: float = 0.0
    """The share whose background has another crop's objects in it."""
    daylight: float = 1.0
    """A fifth of the crops are dimmed by up to this factor, or brightened by up to its root."""
    rain: float = 0.0
    """The share that get streaks or specks, as of rain, snow or insects."""

    def __post_init__(self) -> None:
        self.require(1, 4096, "size")
        self.require(0, 4096, "crop")
        self.require(0, 1, "foreground", "stale", "ghosts", "rain")
        self.require(0, 128, "noise")
        self.require(0, 1 - self.foreground + 1e-9, "hard")
        self.require(1, 4, "zoom", "contrast", "daylight")


class _Place(NamedTuple):
    """Where a crop of `height` by `width` comes from."""

    example: int
    top: int
    left: int
    height: int
    width: int
    zoom: float
    flip: bool

    @property
    def rows(self) -> NDArray:
        return self.top + (np.arange(self.height) / self.zoom).astype(int)

    @property
    def columns(self) -> NDArray:
        columns = self.left + (np.arange(self.width) / self.zoom).astype(int)
        return columns[::-1] if self.flip else columns

    def cut(self, image: NDArray) -> NDArray:
        planes = np.ascontiguousarray(image).view(np.int8).reshape(-1, *image.shape[-2:])
        crop = _sampled(planes, self.top, self.left, self.height, self.width, self.zoom, self.flip)
        return crop.view(image.dtype).reshape(*image.shape[:-2], self.height, self.width)


@kernel
def _sampled(
    planes: Planes, top: int, left: int, height: int, width: int, zoom: float, flip: bool
) -> Planes:
    crop = np.empty((len(planes), height, width), np.int8)
    columns = (left + np.arange(width) / zoom).astype(np.uint32)
    columns = columns[::-1].copy() if flip else columns
    for plane, y in np.ndindex(len(planes), height):
        row, out = planes[plane, top + int(y / zoom)], crop[plane, y]
        if zoom != 1:
            for x in range(width):
                out[x] = row[columns[x]]
        elif flip:  # These two are quicker, as they are vectorised.
            for x in range(width):
                out[x] = row[np.uint64(left + width - 1 - x)]
        else:
            for x in range(width):
                out[x] = row[np.uint64(left + x)]
    return crop


class Crops(nn.Module):
    """A module so that `mistakes`, the wrong pixels last seen in each cell, is checkpointed."""

    mistakes: Tensor

    def __init__(
        self, examples: Examples, batches: Batches, multiple: int, planes: Sequence[str] = COLOURS
    ) -> None:
        super().__init__()
        self.examples, self.batches = examples, batches
        self.names = list(retina.SOURCES if examples.for_retina else planes)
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
        self.places: list[_Place] = []

    def _cells(self, pixels: NDArray) -> NDArray:
        _, rows, columns = self.grid
        padded = np.zeros((rows * CELL, columns * CELL), np.float32)
        padded[: pixels.shape[0], : pixels.shape[1]] = pixels
        return cv2.resize(padded, (columns, rows), interpolation=cv2.INTER_AREA)

    def draw(self, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        """Planes [N, C, H, W], as floats or the retina's int8, and labels [N, H, W]."""
        count = self.batches.size
        planes = np.zeros((count, len(self.examples.planes[0]), *self.size), np.int8)
        labels = np.full((count, *self.size), IGNORE, np.uint8)
        self.places = self._choose_places(rng)
        for slot, place in enumerate(self.places):
            label = place.cut(self.examples.labels[place.example])
            filled = np.s_[: label.shape[0], : label.shape[1]]
            labels[slot, *filled] = label
            planes[slot, :, *filled] = place.cut(self.examples.planes[place.example])
            self._disturb(planes[slot, :, *filled], place, rng)
            if slot and rng.random() < self.batches.ghosts:
                other, objects = planes[slot - 1, :, *filled], labels[slot - 1, *filled] == 1
                Crop(planes[slot, :, *filled], self.names, rng).add_ghost(other, objects)
        device = self.mistakes.device
        if (gate := self.examples.gate) is not None:
            inputs = torch.from_numpy(np.stack([retina.spikes_of(crop, gate) for crop in planes]))
        else:
            inputs = torch.from_numpy(planes).to(torch.float32, memory_format=torch.channels_last)
        return inputs.to(device), torch.from_numpy(labels).to(device)

    def _disturb(self, planes: Planes, place: _Place, rng: np.random.Generator) -> None:
        batches, crop = self.batches, Crop(planes, self.names, rng)
        stale, lit, rainy, noisy, forgets = rng.random(5)
        if stale < batches.stale:
            video = self.examples.video_of(place.example)
            other = self.examples.planes[rng.integers(video.start, video.stop)]
            if other.shape == self.examples.planes[place.example].shape:
                crop.take_background(place.cut(other))
        if batches.daylight > 1 and lit < DISTURBED_SHARE:
            crop.relight(batches.daylight ** rng.uniform(-1, 0.5))
        if rainy < batches.rain:
            crop.add_streaks(1 + int(planes[0].size * MOST_STREAKS * rng.random() ** 2))
        if batches.noise and noisy < DISTURBED_SHARE:
            crop.add_noise(batches.noise * rng.random() ** 1.5)
        if batches.contrast > 1:
            crop.scale_contrast(batches.contrast ** rng.uniform(-1, 1))
        if forgets < FORGETTING_SHARE:
            crop.forget_earlier()

    def _choose_places(self, rng: np.random.Generator) -> list[_Place]:
        batches, count = self.batches, self.batches.size
        examples, *cell = np.unravel_index(self._choose_cells(rng), self.grid)
        spots = (np.transpose(cell) + rng.random((count, 2))) * CELL
        zooms = batches.zoom ** (rng.uniform(-1, 1, (count, 1)) * (rng.random((count, 1)) < 0.5))
        spans, limits = self.size / zooms, self.sizes[examples]
        corners = spots - rng.uniform(0.2, 0.8, (count, 2)) * spans
        corners = np.clip(corners, 0, np.maximum(limits - spans, 0)).astype(int)
        lengths = np.minimum(self.size, (limits * zooms).astype(int))
        flips = batches.flip & (rng.random(count) < 0.5)
        columns = examples, *corners.T, *lengths.T, zooms[:, 0], flips
        return [_Place(*row) for row in zip(*(column.tolist() for column in columns), strict=True)]

    def _choose_cells(self, rng: np.random.Generator) -> NDArray:
        batches, mistakes = self.batches, self.mistakes.cpu().numpy().ravel()
        kinds, cells = rng.random(batches.size), _sample(self.scored, rng, batches.size)
        if self.outline[-1]:
            on_outline = kinds < batches.foreground + batches.hard
            cells[on_outline] = _sample(self.outline, rng, on_outline.sum())
        if len(wrong := np.flatnonzero(mistakes > 0)):
            hard = kinds < batches.hard
            cells[hard] = wrong[_sample(np.sqrt(mistakes[wrong]).cumsum(), rng, hard.sum())]
        return cells

    def note_mistakes(self, log_odds: Tensor, labels: Tensor) -> None:
        """Note where the last batch's log-odds [N, H, W] were wrong."""
        if not self.batches.hard:
            return
        found, truth = log_odds.cpu().numpy() > 0, labels.cpu().numpy()
        mistakes = self.mistakes.cpu().numpy()
        for wrong, place in zip(truth == ~found, self.places, strict=True):
            rows, columns = place.rows // CELL, place.columns // CELL
            cells = mistakes[place.example]
            cells[rows[0] : rows[-1] + 1, columns.min() : columns.max() + 1] = 0
            y, x = np.divmod(np.flatnonzero(wrong), wrong.shape[1])
            np.add.at(cells, (rows[y], columns[x]), np.float32(1))
        self.mistakes = torch.from_numpy(mistakes).to(self.mistakes.device)


def _sample(cumulative: NDArray, rng: np.random.Generator, count: int) -> NDArray:
    return np.searchsorted(cumulative, (1 - rng.random(count)) * cumulative[-1])

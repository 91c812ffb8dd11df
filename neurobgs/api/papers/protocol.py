"""What a paper's protocol is made of: models to train and measure, and tables of the results."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from neurobgs.evaluation.tables import Cell

Measures = dict[str, Any]
"""What is kept of a finished job, as JSON."""


@dataclass(frozen=True)
class Settings:
    """All that changes the results."""

    per: str | None
    split: str | None
    split_seed: int
    seed: int
    steps: int | None
    crop: int | None
    recipe: dict[str, Any]
    backbone: str | None
    backbone_weights: str | None

    def departures(self) -> list[str]:
        notes = []
        if self.steps:
            notes.append(f"Short budget: {self.steps:,} steps a model, not the recipe's epochs.")
        if self.crop:
            notes.append(
                f"Trained on {self.crop}×{self.crop} crops, half of them on an object's outline, "
                "not on whole frames."
            )
        if self.recipe:
            notes.append(f"The paper's recipe is changed by {self.recipe}.")
        return notes

    @property
    def batches(self) -> dict[str, Any]:
        return {"crop": self.crop, "foreground": 0.5} if self.crop else {}


@dataclass(frozen=True)
class Job:
    name: str
    """Its files' path within the output, less the suffix."""
    training: dict[str, Any]
    """The arguments of `train`."""
    measure: Callable[[Path], Measures]


@dataclass(frozen=True)
class Table:
    name: str
    title: str
    header: list[str]
    rows: list[list[Cell]]


class Paper(Protocol):
    title: str
    jobs: list[Job]
    notes: list[str]
    """How the run differs from the paper's, and how to read the tables."""

    def tables(self, finished: Mapping[str, Measures]) -> list[Table]: ...

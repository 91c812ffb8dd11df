"""Recipes: a preset's TOML file with the user's changes laid over it."""

import tomllib
from pathlib import Path
from typing import Literal

from neurobgs.errors import UserError
from neurobgs.model import KINDS
from neurobgs.sections import RecipeLike, Section, Table

PRESETS = Path(__file__).with_name("recipes")
MOST_VIDEOS = 20


class Phase(Section, frozen=True, kw_only=True):
    """A stretch of training with one optimiser. Its `length` adds up the first three keys."""

    steps: int = 0
    epochs: int = 0
    steps_per_video: int = 0
    """Added for each video after the first, up to MOST_VIDEOS."""
    optimiser: Literal["adamw", "adam", "muon", "rmsprop", "sgd"] = "adamw"
    learning_rate: float = 1e-3
    momentum: float = 0.9
    weight_decay: float = 0.0
    schedule: Literal["one_cycle", "constant", "step", "multistep", "plateau"] = "one_cycle"
    decay: float = 0.1
    """What the last three schedules multiply the learning rate by."""
    decay_epochs: tuple[int, ...] = (30,)
    """The period of `step`, the milestones of `multistep`, or the patience of `plateau`."""
    bfloat16: bool = False
    """Compute in bfloat16 on hardware that has it."""

    def __post_init__(self) -> None:
        self.require(0, 1e9, "steps", "epochs", "steps_per_video", "learning_rate", "weight_decay")
        self.require(0, 0.9999, "momentum", "decay")
        if not (self.steps or self.epochs):
            raise UserError("a phase needs `steps` or `epochs`")
        if min(self.decay_epochs, default=0) < 1:
            raise UserError("`decay_epochs` needs one or more positive numbers")

    def length(self, steps_per_epoch: int, videos: int = 1) -> int:
        further = min(videos, MOST_VIDEOS) - 1
        return self.steps + self.epochs * steps_per_epoch + further * self.steps_per_video


class Loss(Section, frozen=True, kw_only=True):
    """The weight of each term."""

    cross_entropy: float = 0.0
    dice: float = 0.0
    focal: float = 0.0
    focal_foreground: float = 0.75
    focal_gamma: float = 1.0

    def __post_init__(self) -> None:
        self.require(0, 1e3, "cross_entropy", "dice", "focal", "focal_gamma")
        self.require(0, 1, "focal_foreground")
        if not (self.cross_entropy or self.dice or self.focal):
            raise UserError("the loss needs `cross_entropy`, `dice` or `focal`")


def preset_table(arch: str, preset: str) -> Table:
    """A kind has its family's recipe, but for what its own file changes."""
    own = PRESETS / f"{arch}_{preset}.toml"
    base = PRESETS / f"{KINDS[arch].family}_{preset}.toml"
    if not base.is_file():
        names = sorted(path.stem.split("_")[1] for path in PRESETS.glob(f"{KINDS[arch].family}_*"))
        raise UserError(f"There is no preset {preset!r} for {arch!r}. Use {' or '.join(names)}.")
    return overlaid(read_table(base), read_table(own) if own.is_file() else {})


def read_table(recipe: RecipeLike) -> Table:
    if recipe is None or isinstance(recipe, dict):
        return recipe or {}
    try:
        return tomllib.loads(Path(recipe).read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UserError(f"Cannot read the recipe {recipe}: {error.strerror}.") from error
    except ValueError as error:
        raise UserError(f"{recipe} is not a TOML file in UTF-8: {error}.") from error


def overlaid(base: Table, changes: Table) -> Table:
    """Tables are merged key by key; anything else, lists too, is replaced."""
    return base | {
        key: overlaid(base[key], value)
        if isinstance(value, dict) and isinstance(base.get(key), dict)
        else value
        for key, value in changes.items()
    }

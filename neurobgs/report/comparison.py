"""What a comparison holds."""

from dataclasses import dataclass
from typing import Literal

from neurobgs.energy.results import CAVEAT, Energies, EnergyReport
from neurobgs.model import Kind


@dataclass(frozen=True)
class Method:
    """A figure is `None` where it does not apply, or there are no labels to score against."""

    name: str
    kind: Kind | Literal["masks", "opencv", "control"]
    f_measure: float | None = None
    foreground_iou: float | None = None
    parameters: int | None = None
    ms_per_frame: float | None = None
    """The median, from frame to mask on one thread."""
    avrs: float | None = None
    energy_pj: Energies | None = None


@dataclass(frozen=True)
class Comparison:
    source: str
    frames: int
    scored_frames: int
    """Labelled, and in no model's training."""
    methods: list[Method]
    energy: dict[str, EnergyReport]
    """Each model's, by its name."""
    caveat: str = CAVEAT

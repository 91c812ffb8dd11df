"""A trained model as plain data: all that is needed to run, export, score and train further."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

import numpy as np
from msgspec import Struct, structs
from numpy.typing import NDArray

from neurobgs.arrays import Planes, Size
from neurobgs.errors import UserError
from neurobgs.graph.graph import WEIGHT_BITS, Graph, inputs_of
from neurobgs.graph.neuron import ACTIVATION_BITS
from neurobgs.graph.topology import Topology

MIN_SIDE, MAX_SIDE = 8, 8192
_NEURON_KEYS = "initial_membrane", "reset", "decay", "saturating", "eta", "alpha", "energy_budget"
_SPARSITY_KEYS = (
    *("silent", "accumulates", "spikes"),
    *("foreground_price", "many_scenes_price", "free_start"),
)

Kind = Literal["saen", "aen", "sparse", "mbs"]
Family = Literal["saen", "mbs"]
Arrays = dict[str, NDArray]


def checked_size(size: int | Size) -> int | Size:
    """A caller's working size, which may be a list or hold NumPy's numbers."""
    sides = np.ravel(size).astype(int).tolist()
    if len(sides) not in (1, 2):
        raise UserError(f"The working size is one number, or a height and a width; not {size}.")
    if not all(MIN_SIDE <= side <= MAX_SIDE for side in sides):
        raise UserError(f"The working size must be {MIN_SIDE} to {MAX_SIDE} pixels a side")
    return sides[0] if len(sides) == 1 else (sides[0], sides[1])


class Preprocessing(Struct, frozen=True, forbid_unknown_fields=True):
    """Which planes a network reads, and at what working size.

    `size` is an exact height and width, or one number: the most that the shorter side may be,
    with the aspect ratio kept. `gate` is the retina's: the mean `surprise` above which a cell
    opens, or −1 to keep every cell open.
    """

    planes: tuple[str, ...]
    size: int | Size
    gate: int = 28

    def __post_init__(self) -> None:
        # Not a msgspec constraint: one on this union crashes its garbage collection (0.23).
        checked_size(self.size)
        if not -1 <= self.gate < 127:
            raise UserError(f"The retina's gate must be from −1 to 126, not {self.gate}")

    def at(self, size: int | Size | None) -> "Preprocessing":
        """The same planes at a caller's size."""
        return self if size is None else structs.replace(self, size=checked_size(size))

    def working_size(self, frame: Size) -> Size:
        if isinstance(self.size, tuple):
            return self.size
        scale = min(1.0, self.size / min(frame))
        return round(frame[0] * scale), round(frame[1] * scale)


class Split(Struct, frozen=True):
    """How the training frames were chosen: as `--split` and `--split-seed` would say it."""

    rule: str
    seed: int


@dataclass(frozen=True, eq=False, kw_only=True)
class Model:
    """What every kind of model has. `KINDS` lists the kinds."""

    kind: ClassVar[Kind]
    family: ClassVar[Family]
    """The network that it is a form of. Kinds of one family share recipes and weights."""
    unused_keys: ClassVar[tuple[str, ...]] = ()
    """Those of its family's recipes that have no effect on it."""

    preprocessing: Preprocessing
    recipe: dict[str, Any]
    seed: int
    parameters: int
    weights: Arrays
    """The float network's state, for training further."""
    background: Arrays = field(default_factory=dict)
    """The estimator's starting state; empty unless the model is for one scene."""
    trained_on: Arrays = field(default_factory=dict)
    """Fingerprints of the training frames."""
    split: Split | None = None

    @property
    def applied_recipe(self) -> dict[str, Any]:
        """Its recipe, less what had no effect. The rest is kept for making it a spiking model."""

        def applied(value: Any) -> Any:
            if isinstance(value, dict):
                # What is switched off stays, or a preset's default would take its place.
                kept = (key for key in value if key not in self.unused_keys or value[key] is False)
                return {key: applied(value[key]) for key in kept}
            return value

        return applied(self.recipe)

    @property
    def usual_size(self) -> Size:
        """The working size for its own scene, or else for a 4:3 camera."""
        scene = self.background["deviation"].shape if self.background else (1080, 1440)
        return self.preprocessing.working_size(scene)

    @property
    def weight_bits(self) -> int:
        return WEIGHT_BITS

    @property
    def knows_many_scenes(self) -> bool:
        """Trained on several videos, whose cameras may have travelled."""
        return bool(self.trained_on) and not self.background

    @property
    def logit_scale(self) -> float:
        """Turns a back end's logits into log-odds."""
        return 1.0

    @property
    def steps(self) -> int | None:
        """Time steps a frame, if it spikes."""
        return None

    def inputs(self, planes: Planes) -> NDArray[np.int8]:
        """What its exported network reads: the planes, or the spikes that they name."""
        topology = getattr(self, "topology", None)
        return inputs_of(topology, planes) if topology else planes


@dataclass(frozen=True, eq=False, kw_only=True)
class SpikingModel(Model):
    kind, family = "saen", "saen"
    graph: Graph

    @property
    def topology(self) -> Topology:
        return self.graph.topology

    @property
    def logit_scale(self) -> float:
        return self.graph.logit_scale

    @property
    def steps(self) -> int:
        return self.graph.steps

    @property
    def weight_bits(self) -> int:
        return self.graph.weight_bits


@dataclass(frozen=True, eq=False, kw_only=True)
class AnnModel(Model):
    onnx: bytes
    """What runs: float32 `planes` [N, C, H, W] to `logits`."""


@dataclass(frozen=True, eq=False, kw_only=True)
class TwinModel(AnnModel):
    """The spiking network's layers, with ReLU in place of its neurons."""

    kind: ClassVar[Kind] = "aen"
    family = "saen"
    unused_keys: ClassVar[tuple[str, ...]] = (*_NEURON_KEYS, *_SPARSITY_KEYS, "weight_bits")
    topology: Topology


class SparseModel(TwinModel):
    """The twin with rounded weights and 4-bit activations, trained to keep those at zero."""

    kind, unused_keys = "sparse", _NEURON_KEYS
    activation_bits = ACTIVATION_BITS

    @property
    def weight_bits(self) -> int:
        return self.recipe.get("network", {}).get("weight_bits", WEIGHT_BITS)


class MbsModel(AnnModel):
    kind, family = "mbs", "mbs"


KINDS: dict[str, type[Model]] = {
    each.kind: each for each in (SpikingModel, TwinModel, SparseModel, MbsModel)
}

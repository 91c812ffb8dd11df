"""The autoencoder as a recipe describes it, and as a saved model holds it."""

from msgspec.structs import replace

from neurobgs.errors import UserError
from neurobgs.frontend import retina
from neurobgs.graph.graph import WEIGHT_BITS
from neurobgs.graph.neuron import Neuron, Reset
from neurobgs.graph.topology import LayerSpec, Topology
from neurobgs.model import Kind, Model
from neurobgs.saen.network import Autoencoder, Mode
from neurobgs.saen.rounding import check_decay
from neurobgs.sections import Section, parse
from neurobgs.weights import load_weights

ANN_MODES: dict[Kind, Mode] = {"aen": "relu", "sparse": "sparse"}
"""An ANN keeps to its own mode, whatever a phase says."""


class AutoencoderOptions(Section, frozen=True, kw_only=True):
    steps: int
    initial_membrane: float = 0.0
    reset: Reset = "subtract"
    decay: float = 1.0
    """The share of the membrane that a step keeps."""
    weight_bits: int = WEIGHT_BITS
    saturating: bool = True
    """Whether a tandem step's gradient knows that a neuron can fire only T times."""
    batch_norm: bool = True
    bias: bool = True
    silent: bool = False
    """Keep biases too low to fire a neuron alone, so that the engine can skip quiet regions."""
    shuffle: bool = False
    """The readout is not learned: it gives each pixel the count of one of the last neurons."""
    width: float = 1.0
    """Multiplies the channels of `layers`, but for those that the readout's shape fixes."""
    layers: tuple[LayerSpec, ...]

    def __post_init__(self) -> None:
        self.require(0, 0.99, "initial_membrane")
        self.require(2, WEIGHT_BITS, "weight_bits")
        self.require(0.01, 64, "width")
        _ = self.neuron  # Checks the decay.
        if self.batch_norm and not self.bias:
            raise UserError("batch norm adds a bias, so it needs `bias = true`")
        if self.silent and self.batch_norm:
            raise UserError("batch norm moves the biases, so it needs `silent = false`")

    @property
    def neuron(self) -> Neuron:
        return Neuron(1, self.initial_membrane, self.reset, self.decay)

    def topology(self, planes: tuple[str, ...]) -> Topology:
        levels = retina.LEVELS if planes == retina.PLANES else 0
        fixed = -2 if self.shuffle else -1
        scaled = [
            replace(spec, channels=max(1, round(spec.channels * self.width)))
            for spec in self.layers[:fixed]
        ]
        topology = Topology(planes, (*scaled, *self.layers[fixed:]), self.steps, levels)
        if self.shuffle and not topology.can_shuffle:
            raise UserError(
                "`shuffle` needs a readout of one channel, transposed, whose kernel equals its "
                "stride, after a layer of stride² channels"
            )
        check_decay(topology, self.neuron, self.weight_bits)
        return topology

    def build(self, planes: tuple[str, ...]) -> Autoencoder:
        return Autoencoder(
            self.topology(planes),
            self.neuron,
            self.batch_norm,
            weight_bits=self.weight_bits,
            saturating=self.saturating,
            bias=self.bias,
            shuffle=self.shuffle,
        )


def options_of(model: Model) -> AutoencoderOptions:
    return parse(model.recipe.get("network", {}), AutoencoderOptions)


def autoencoder_of(model: Model) -> Autoencoder:
    """A spiking model or an ANN of its layers, in evaluation mode."""
    options = options_of(model)
    network, mode = options.build(model.preprocessing.planes), ANN_MODES.get(model.kind, "tandem")
    load_weights(network, model.weights)
    return network.set_mode(mode, quantised=mode != "relu").eval()

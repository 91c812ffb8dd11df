"""What SAEN-BGS and its ANN twin bring to the training loop: a recipe, batches and a loss."""

import numpy as np
import torch
from torch import Tensor

from neurobgs.converters.to_graph import to_graph
from neurobgs.errors import UserError
from neurobgs.model import Kind, Model, Preprocessing
from neurobgs.saen.network import Autoencoder, Mode
from neurobgs.topology import INPUT, LayerSpec, Topology
from neurobgs.training import driver
from neurobgs.training.crops import Batches, Crops
from neurobgs.training.examples import Examples
from neurobgs.training.losses import margin, segmentation_loss
from neurobgs.training.recipe import Loss, Phase, Section, as_table, parse, preset_table


class Network(Section, frozen=True, kw_only=True):
    steps: int
    initial_membrane: float = 0.0
    batch_norm: bool = True
    layers: tuple[LayerSpec, ...]

    def __post_init__(self) -> None:
        self.require(0, 0.99, "initial_membrane")


class SpikingLoss(Loss, frozen=True, kw_only=True):
    eta: float = 0.5
    alpha: float = 0.8
    """The spiking path's share of the loss in tandem phases; 1 turns self-distillation off."""
    accumulates: float = 0.0
    """The penalty for one accumulate a pixel."""
    spikes: float = 0.0
    """The penalty for one spike a pixel."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(0, 1, "eta", "alpha", "accumulates", "spikes")


class SpikingPhase(Phase, frozen=True, kw_only=True):
    mode: Mode = "tandem"
    quantised: bool = False


class Recipe(Section, frozen=True, kw_only=True):
    input: Preprocessing
    network: Network
    loss: SpikingLoss
    batches: Batches
    phases: tuple[SpikingPhase, ...]

    def __post_init__(self) -> None:
        _ = self.topology  # Checks the layers before any footage is read.

    @property
    def topology(self) -> Topology:
        return Topology(self.input.planes, self.network.layers, self.network.steps)


def preset_recipe(preset: str, arch: str = "saen") -> Recipe:
    return parse(preset_table(arch, preset), Recipe)


def build_network(recipe: Recipe) -> Autoencoder:
    return Autoencoder(recipe.topology, recipe.network.initial_membrane, recipe.network.batch_norm)


def network_of(model: Model) -> Autoencoder:
    """A saved `saen` or `aen` model as a torch module in evaluation mode."""
    if model.kind == "mbs":
        raise UserError("This is an MBS-Net model, not a SAEN-BGS model or its twin.")
    network = build_network(parse(model.recipe, Recipe))
    driver.load_weights(network, model.weights)
    spiking = model.kind == "saen"
    return network.set_mode("tandem" if spiking else "relu", quantised=spiking).eval()


class Trainee(driver.Trainee):
    """The twin (`aen`) goes through the same phases with ReLU and no penalty."""

    def __init__(self, kind: Kind, recipe: Recipe, examples: Examples, start: Model | None) -> None:
        super().__init__()
        self.kind, self.recipe, self.examples, self.phases = kind, recipe, examples, recipe.phases
        self.steps_per_epoch = -(-len(examples) // recipe.batches.size)
        self.network = build_network(recipe).to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        if start:
            driver.load_weights(self.network, start.weights)
        self.crops = Crops(examples, recipe.batches, recipe.topology.multiple)
        self.fan_outs = _fan_outs(recipe.topology)

    def begin(self, phase: SpikingPhase) -> None:
        if self.kind == "aen":
            self.network.set_mode("relu")
        else:
            self.network.set_mode(phase.mode, phase.quantised)

    def forward(self, rng: np.random.Generator) -> Tensor:
        terms = self.recipe.loss
        planes, labels = self.crops.draw(rng)
        output = self.network.run(planes, terms.eta if terms.alpha < 1 else None)
        self.crops.review(margin(output.logits.detach()), labels)
        loss = segmentation_loss(output.logits, labels, terms)
        if output.second_logits is not None:
            second = segmentation_loss(output.second_logits, labels, terms)
            loss = terms.alpha * loss + (1 - terms.alpha) * second
        if (terms.accumulates or terms.spikes) and self.kind == "saen":
            for name, counts in output.counts.items():
                price = terms.spikes + terms.accumulates * self.fan_outs[name]
                loss = loss + counts.sum().float() * (price / labels.numel())
        return loss

    def to_model(self, seed: int) -> Model:
        network, topology = self.network.eval(), self.recipe.topology
        graph = onnx = None
        if self.kind == "saen":
            graph = to_graph(network)
        else:
            from neurobgs.converters.from_torch import ann_to_onnx

            onnx = ann_to_onnx(network.set_mode("relu"), len(topology.planes), topology.multiple)
        return Model(
            kind=self.kind,
            preprocessing=self.recipe.input,
            recipe=as_table(self.recipe),
            seed=seed,
            parameters=sum(parameter.numel() for parameter in network.parameters()),
            weights=driver.weights_of(network),
            topology=topology,
            graph=graph,
            onnx=onnx,
            background=self.examples.background,
            trained_on=self.examples.trained_on,
        )


def _fan_outs(topology: Topology) -> dict[str, float]:
    """The accumulates that one spike of each layer causes, away from the borders."""
    fan_outs = dict.fromkeys((INPUT, *(layer.name for layer in topology.layers)), 0.0)
    for layer in topology.layers:
        taps = (layer.kernel / (1 if layer.transposed else layer.stride)) ** 2
        for name in layer.inputs:
            fan_outs[name] += taps * layer.channels
    return fan_outs

"""What SAEN-BGS and its ANNs bring to the training loop: a recipe, batches and a loss."""

import logging
from functools import cached_property
from typing import Any

import numpy as np
import torch
from msgspec import structs
from torch import Tensor
from torch.nn import functional

from neurobgs.arrays import Planes
from neurobgs.converters.from_torch import ann_to_onnx
from neurobgs.converters.to_graph import to_graph
from neurobgs.energy.costs import load_costs
from neurobgs.engine.engine import Engine
from neurobgs.errors import UserError
from neurobgs.frontend.background import estimator as background
from neurobgs.graph.graph import WEIGHT_BITS, Graph
from neurobgs.graph.topology import INPUT, Topology
from neurobgs.model import Kind, Model, Preprocessing, SparseModel, SpikingModel, TwinModel
from neurobgs.saen.network import Autoencoder, Mode, Output
from neurobgs.saen.neurons import ROUNDING
from neurobgs.saen.saved import ANN_MODES, AutoencoderOptions
from neurobgs.sections import Section, as_table, parse
from neurobgs.training import driver
from neurobgs.training.crops import Batches, Crops
from neurobgs.training.examples import Examples
from neurobgs.training.losses import batch_log_odds, segmentation_loss
from neurobgs.training.penalty import (
    BUDGET_FRAMES,
    Penalty,
    SpikingLoss,
    fixed_energy,
    front_end_energy,
    spike_energy,
)
from neurobgs.training.recipe import Phase, preset_table
from neurobgs.weights import load_weights, weights_of

log = logging.getLogger(__name__)


class SpikingPhase(Phase, frozen=True, kw_only=True):
    mode: Mode = "tandem"
    quantised: bool = False


class Recipe(Section, frozen=True, kw_only=True):
    input: Preprocessing
    network: AutoencoderOptions
    loss: SpikingLoss
    batches: Batches
    phases: tuple[SpikingPhase, ...]

    def __post_init__(self) -> None:
        _ = self.topology  # Checks the layers before any footage is read.

    @property
    def topology(self) -> Topology:
        return self.network.topology(self.input.planes)


def preset_recipe(preset: str, arch: str = "saen") -> Recipe:
    return parse(preset_table(arch, preset), Recipe)


def build_network(recipe: Recipe) -> Autoencoder:
    return recipe.network.build(recipe.input.planes)


def run_batch(network: Autoencoder, planes: Tensor, eta: float | None) -> Output:
    """On rounded weights the engine fires SpikingJelly's spikes, and on a CPU far sooner."""
    if not (network.mode == "tandem" and network.readout.quantised and planes.is_cpu):
        return network.run(planes, eta)
    counts = Engine(to_graph(network), threads=1).counts(planes.to(torch.int8).numpy())
    return network.run(planes, eta, {name: torch.from_numpy(each) for name, each in counts.items()})


def activation_costs(values: Tensor, multiply: float) -> Tensor:
    """In accumulates, for each synapse that reads it: 0 is free, 1 is one, more is `multiply`.

    The gradient is the saving, level for level, of going down to the next cheaper value.
    """
    above_one = (values.data - 1).clamp_(min=0)
    multiplies = above_one.sign()
    slopes = torch.lerp(values.new_ones(()), (multiply - 1) / above_one.clamp_(min=1), multiplies)
    costs = values * slopes
    costs.data.copy_(values.data.sign().add_(multiplies, alpha=multiply - 1))
    return costs


class Trainee(driver.Trainee):
    """An ANN goes through the same phases in its own mode. Only the twin pays no penalty."""

    recipe_type = Recipe
    recipe: Recipe

    def __init__(self, kind: Kind, recipe: Recipe, examples: Examples, start: Model | None) -> None:
        super().__init__(kind, recipe, examples, start)
        self.kind, self.spiking = kind, kind not in ANN_MODES
        if recipe.loss.energy_budget and kind == "sparse":
            raise UserError("Only a spiking model has an energy budget. Set `energy_budget = 0`.")
        self.steps_per_epoch = -(-len(examples) // recipe.batches.size)
        self.network = build_network(recipe).to(memory_format=torch.channels_last)
        if start:
            load_weights(self.network, start.weights)
        elif recipe.network.silent and not examples.for_retina:
            _start_as_change_detector(self.network)
        self.crops = Crops(examples, recipe.batches, recipe.topology.multiple, recipe.input.planes)
        self.penalty = Penalty(
            recipe.loss, recipe.topology, self.total_steps, len(examples.video_starts)
        )
        if recipe.loss.energy_budget and self.spiking:
            self._check_budget_is_possible()

    def begin(self, phase: SpikingPhase) -> None:
        options = self.recipe.network
        # Few bits cannot be made up for at the end. Batch norm must first learn its statistics.
        coarse = options.weight_bits < WEIGHT_BITS and not options.batch_norm
        quantised = (phase.quantised or coarse) and self.kind != "aen"
        self.network.set_mode(ANN_MODES.get(self.kind, phase.mode), quantised)

    def forward(self, rng: np.random.Generator) -> Tensor:
        terms = self.recipe.loss
        self._keep_silent()
        if self.penalty.wants_steering:
            frames = [self._budgeted[at] for at in rng.integers(len(self._budgeted), size=8)]
            self.penalty.steer(spike_energy(to_graph(self.network), frames), self._fixed_energy)
        planes, labels = self.crops.draw(rng)
        output = run_batch(self.network, planes, terms.eta if terms.alpha < 1 else None)
        self.crops.note_mistakes(batch_log_odds(output.logits.detach()), labels)
        parts = {"segmentation": segmentation_loss(output.logits, labels, terms)}
        if output.second_logits is not None:
            second = segmentation_loss(output.second_logits, labels, terms)
            parts["segmentation"] = terms.alpha * parts["segmentation"]
            parts["self_distillation"] = (1 - terms.alpha) * second
        loss = parts["segmentation"] + parts.get("self_distillation", 0)
        if self.kind == "aen":
            self.note(**parts)
            return loss
        costs = output.counts
        if self.kind == "sparse":
            costs = {name: activation_costs(each, self._multiply) for name, each in costs.items()}
        priced = self.penalty(loss, costs, labels)
        with torch.no_grad():
            rate = sum(float(counts.mean()) for counts in output.counts.values())
            self.note(**parts, penalty=priced - loss, spike_rate=rate / max(len(output.counts), 1))
        return priced

    def logits(self, planes: Tensor) -> Tensor:
        rows, columns = (-side % self.recipe.topology.multiple for side in planes.shape[2:])
        return run_batch(self.network, functional.pad(planes, (0, columns, 0, rows)), None).logits

    def to_model(self, seed: int) -> Model:
        network, topology = self.network.eval(), self.recipe.topology
        self._keep_silent()
        shared: dict[str, Any] = {
            "preprocessing": self._preprocessing,
            "recipe": as_table(structs.replace(self.recipe, input=self._preprocessing)),
            "seed": seed,
            "parameters": sum(each.numel() for each in network.parameters() if each.requires_grad),
            "weights": weights_of(network),
            "background": self.examples.background,
            "trained_on": self.examples.trained_on,
        }
        if self.spiking:
            self._report_budget(graph := to_graph(network))
            return SpikingModel(**shared, graph=graph)
        network.set_mode(ANN_MODES[self.kind], quantised=self.kind == "sparse")
        with torch.no_grad():
            onnx = ann_to_onnx(network, topology.channels[INPUT], topology.multiple)
        ann = TwinModel if self.kind == "aen" else SparseModel
        return ann(**shared, topology=topology, onnx=onnx)

    def _keep_silent(self) -> None:
        network = self.recipe.network
        if network.silent and network.bias and self.kind != "aen":
            neuron = network.neuron if self.spiking else ROUNDING
            limit = 0.8 * neuron.least_current(network.steps)
            for synapses in self.network.synapses[:-1]:
                synapses.conv.get_parameter("bias").data.clamp_(max=limit)

    @cached_property
    def _multiply(self) -> float:
        costs = load_costs(None)
        return (costs.mac_pj or 0) / costs.accumulate_pj

    @cached_property
    def _budgeted(self) -> list[Planes]:
        """The largest frames. A mean would count the small generated scenes of adapting."""
        largest = max(planes.size for planes in self.examples.planes)
        found = [at for at, planes in enumerate(self.examples.planes) if planes.size == largest]
        return [self.examples.inputs(example) for example in found]

    @cached_property
    def _fixed_energy(self) -> float:
        first = fixed_energy(self.recipe.topology, self._budgeted, self.network.neuron.decay)
        clips, state = self.examples.clips, self.examples.background
        return first + front_end_energy(clips, self._preprocessing, state)

    @property
    def _preprocessing(self) -> Preprocessing:
        gate = self.examples.gate if self.examples.for_retina else self.recipe.input.gate
        return structs.replace(self.recipe.input, gate=gate)

    def _check_budget_is_possible(self) -> None:
        if self.recipe.loss.energy_budget <= self._fixed_energy:
            raise UserError(
                f"This network costs {self._fixed_energy:.3g} pJ a frame before a neuron fires. "
                "Raise the energy budget, or use a smaller --size or first layer."
            )

    def _report_budget(self, graph: Graph) -> None:
        if budget := self.recipe.loss.energy_budget:
            frames = self._budgeted[:: -(-len(self._budgeted) // BUDGET_FRAMES)]
            spent = self._fixed_energy + spike_energy(graph, frames)
            level, verdict = (
                (logging.INFO, "within") if spent <= budget else (logging.WARNING, "OVER")
            )
            log.log(
                level, "%.3g pJ a training frame: %s the budget of %.3g.", spent, verdict, budget
            )


@torch.no_grad()
def _start_as_change_detector(network: Autoencoder) -> None:
    """With little weight on the frame itself, still background starts out silent."""
    is_change = torch.tensor([name in background.PLANES for name in network.topology.planes])
    if is_change.any():
        network.synapses[0].conv.weight[:, ~is_change] *= 0.1

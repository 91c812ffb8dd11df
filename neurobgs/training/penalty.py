"""The price of spikes in the loss, and its steering toward an energy budget."""

from collections.abc import Sequence
from math import prod

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from neurobgs.arrays import Planes
from neurobgs.datasets.clip import Clip
from neurobgs.energy.activity import Counter, Recording
from neurobgs.energy.costs import load_costs
from neurobgs.energy.frontend import NAME, front_end_activity, front_end_workloads
from neurobgs.energy.pricing import Pricing
from neurobgs.energy.workload import graph_workloads, workloads
from neurobgs.engine.engine import Engine
from neurobgs.errors import UserError
from neurobgs.frontend.host import Host
from neurobgs.frontend.operations import Operations
from neurobgs.graph.graph import Graph
from neurobgs.graph.topology import Topology
from neurobgs.inference.running import planes_of
from neurobgs.model import Arrays, Preprocessing
from neurobgs.training.recipe import Loss

STEER_STEPS = 20
BUDGET_FRAMES, FRONT_END_FRAMES = 100, 1000
BUDGET_AIM = 0.9
"""Of what the budget leaves for spikes: a margin for the noise of measuring on a few frames."""


class SpikingLoss(Loss, frozen=True, kw_only=True):
    eta: float = 0.5
    alpha: float = 0.8
    """The spiking path's share of the loss in tandem phases; 1 turns self-distillation off."""
    accumulates: float = 0.0
    """The penalty for one accumulate a pixel."""
    spikes: float = 0.0
    """The penalty for one spike a pixel."""
    foreground_price: float = 1.0
    """The share of those that is charged on an object. Crops show far more of them than frames."""
    many_scenes_price: float = 1.0
    """The share charged when training on several videos, whose backgrounds are not learned away."""
    free_start: float = 0.0
    """The share of training that pays no penalty; it then rises over twice as long. Charged from
    the start, the deep layers fall silent before they have learned anything."""
    energy_budget: float = 0.0
    """Counted pJ a frame; the penalty is scaled to meet it. 0 for none."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(0, 1, "eta", "alpha", "accumulates", "foreground_price", "many_scenes_price")
        self.require(0, 100, "spikes")
        self.require(0, 0.3, "free_start")
        self.require(0, 1e15, "energy_budget")
        if self.energy_budget and not (self.accumulates or self.spikes):
            raise UserError("an energy budget needs an `accumulates` or `spikes` penalty to scale")


class Penalty(nn.Module):
    steps_taken: Tensor
    gain: Tensor

    def __init__(
        self, terms: SpikingLoss, topology: Topology, total_steps: int, videos: int
    ) -> None:
        super().__init__()
        self.terms, self.reductions = terms, topology.reductions
        self.free_steps = terms.free_start * total_steps
        self.prices = {
            name: terms.spikes + terms.accumulates * topology.fan_out(name)
            for name in topology.channels
        }
        self.register_buffer("steps_taken", torch.tensor(0))
        self.register_buffer("gain", torch.tensor(terms.many_scenes_price if videos > 1 else 1.0))

    def forward(self, loss: Tensor, counts: dict[str, Tensor], labels: Tensor) -> Tensor:
        """`loss` with the price of a batch's spikes added."""
        self.steps_taken += 1
        rise = (int(self.steps_taken) / self.free_steps - 1) / 2 if self.free_steps else 1.0
        scale = min(rise, 1.0) * float(self.gain)
        if scale <= 0 or not any(self.prices.values()):
            return loss
        objects, shares = (labels == 1).float()[:, None], {}
        for name, spikes in counts.items():
            if self.terms.foreground_price < 1:
                if (by := self.reductions[name]) not in shares:
                    covered = functional.avg_pool2d(objects, by).sign()
                    shares[by] = 1 - (1 - self.terms.foreground_price) * covered
                spikes = spikes.sum(1, keepdim=True) * shares[by]
            loss = loss + spikes.sum().float() * (scale * self.prices[name] / labels.numel())
        return loss

    @property
    def wants_steering(self) -> bool:
        steps = int(self.steps_taken)
        return self.terms.energy_budget > 0 and steps > self.free_steps and steps % STEER_STEPS == 0

    def steer(self, spikes_pj: float, fixed_pj: float) -> None:
        """Raise the penalty if spikes cost more than the budget leaves for them; else ease it."""
        excess = np.clip(spikes_pj / (BUDGET_AIM * (self.terms.energy_budget - fixed_pj)), 0.5, 2)
        self.gain.mul_(float(excess) ** 0.25).clamp_(1e-2, 1e3)


def front_end_energy(clips: Sequence[Clip], preprocessing: Preprocessing, state: Arrays) -> float:
    """Mean counted pJ over the first frames of the largest clip, run in order as at inference."""
    if not clips:
        return 0.0
    clip = max(clips, key=lambda each: prod(preprocessing.working_size(each.footage.size)))
    host = Host(preprocessing, state, clip.fps, moving_camera=not state)
    frames = sum(1 for _ in planes_of(host, clip, FRONT_END_FRAMES))
    layers = front_end_workloads(preprocessing.planes, (0, 0))
    work = front_end_activity(Operations(), host.operations)[NAME]
    pricing = Pricing(layers, load_costs(None))
    return float(sum(pricing.counted(layer, work) for layer in layers)) / frames


def fixed_energy(topology: Topology, frames: Sequence[Planes], decay: float) -> float:
    """Mean counted pJ of the network that no weights can avoid: the first layer's input."""
    return _counted(topology, frames[:: -(-len(frames) // BUDGET_FRAMES)], decay, None)


def spike_energy(graph: Graph, frames: Sequence[Planes]) -> float:
    """Mean counted pJ that the network's own spikes add on these frames."""
    shared = graph.topology, frames, graph.layers[0].neuron.decay
    return _counted(*shared, Engine(graph, 1)) - _counted(*shared, None)


def _counted(
    topology: Topology, frames: Sequence[Planes], decay: float, engine: Engine | None
) -> float:
    """With no engine, no neuron fires."""
    total, costs = 0.0, load_costs(None)
    for size in sorted({(each.shape[1], each.shape[2]) for each in frames}):
        layers = workloads(topology, size, topology.steps, 1, decay=decay)
        if engine:
            layers = graph_workloads(engine.graph, size)
        recording = Recording(layers)
        counter, sizes = Counter(topology, size), topology.sizes(size)
        silence = {
            spec.name: np.zeros((1, *sizes[spec.name]), np.uint32)
            for spec in topology.spiking_layers
        }
        for planes in frames:
            if planes.shape[1:] == size:
                own, _ = counter.spikes(planes, engine.spike_trains(planes) if engine else silence)
                recording.add(own)
        pricing = Pricing(layers, costs)
        total += np.sum([*map(pricing.counted, layers, recording.activities()[0])])
    return float(total) / len(frames)

"""Threshold calibration: an ANN's weights, rescaled so that spike counts stand for its values."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from neurobgs.arrays import Planes
from neurobgs.graph.graph import inputs_of
from neurobgs.saen.network import Autoencoder
from neurobgs.saen.neurons import ROUNDING, steady_counts

SAMPLES_PER_FRAME = 1024
CANDIDATES = 24
SMALLEST_SHARE = 0.25
"""Of the layer's threshold, for one channel: a layer's weights share one 8-bit scale."""


@torch.no_grad()
def spread(network: Autoencoder, trained_steps: int) -> None:
    """Share what is added at every step among the network's own steps, so that the sum is kept."""
    share, first = trained_steps / network.topology.steps, network.synapses[0]
    for synapses in network.synapses:
        if synapses.conv.bias is not None:
            synapses.conv.bias.mul_(share)
    if not network.topology.levels:  # The retina's synapses share their weights by themselves.
        first.conv.weight.mul_(share)


@torch.no_grad()
def calibrate(network: Autoencoder, frames: Sequence[Planes]) -> None:
    """Give each channel the threshold that loses least when its activation is rounded to 0…T.

    Thresholds stay 1: a channel's drive is divided by its threshold, and the weights that read
    it are multiplied, which leaves the twin as it was. `network` is in its ANN's mode.
    """
    topology = network.topology
    network.eval()
    thresholds = {
        name: _best_thresholds(values, topology.steps)
        for name, values in _activations(network, frames).items()
    }
    if network.shuffle:  # The readout is fixed, and so the scale of what it reads.
        thresholds[topology.layers[-2].name].fill_(1)
    for spec, layer in zip(topology.layers, network.synapses, strict=True):
        # A view as [out, in, k, k].
        weight = layer.conv.weight.transpose(0, 1) if spec.transposed else layer.conv.weight
        if spec is not topology.layers[0]:
            weight *= torch.cat([thresholds[name] for name in spec.inputs]).view(-1, 1, 1)
        if spec.name in thresholds:
            last = layer.norm or layer.conv
            gains = last.weight if layer.norm else weight
            gains /= thresholds[spec.name].view(-1, *[1] * (gains.ndim - 1))
            if last.bias is not None:
                last.bias.div_(thresholds[spec.name])


def _activations(network: Autoencoder, frames: Sequence[Planes]) -> dict[str, Tensor]:
    """For each layer, [channels, samples] from places all over the frames."""
    rng, samples = np.random.default_rng(0), defaultdict(list)
    for planes in frames:
        height, width = planes.shape[1:]
        padded_height, padded_width = network.topology.padded((height, width))
        padding = (0, padded_width - width, 0, padded_height - height)
        inputs = torch.tensor(inputs_of(network.topology, planes[None]))
        layers = network.run(functional.pad(inputs.float(), padding)).counts
        for name, values in layers.items():
            cells = values[0].flatten(1)
            samples[name].append(cells[:, rng.integers(cells.shape[1], size=SAMPLES_PER_FRAME)])
    return {name: torch.cat(parts, 1) for name, parts in samples.items()}


def _best_thresholds(values: Tensor, steps: int) -> Tensor:
    largest = values.amax(1).clamp(min=1e-3)
    candidates = torch.logspace(-1.3, 0, CANDIDATES)[:, None] * largest / steps
    errors = [
        (steady_counts(ROUNDING, values / threshold, steps) * threshold - values).square().sum(1)
        for threshold in candidates[..., None]
    ]
    best = candidates.gather(0, torch.stack(errors).argmin(0)[None])[0]
    return best.clamp(min=SMALLEST_SHARE * float(best.mean()))
